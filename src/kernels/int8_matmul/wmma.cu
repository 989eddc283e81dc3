// The matrix instructions of RDNA 3 and 4.
#include "kernels/int8_matmul/tiled.h"

namespace manygpu::int8_matmul {

void run_wmma(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("wmma");
  run_tiled<WmmaTile>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

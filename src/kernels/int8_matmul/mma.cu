// NVIDIA's tensor cores, from sm_80.
#include "kernels/int8_matmul/tiled.h"

namespace manygpu::int8_matmul {

void run_mma(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("mma");
  run_tiled<MmaTile>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

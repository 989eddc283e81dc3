// CDNA's matrix cores.
#include "kernels/int8_matmul/tiled.h"

namespace manygpu::int8_matmul {

void run_mfma(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("mfma");
  run_tiled<MfmaTile>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

#include "kernels/four_bit/matrix_cores.h"

namespace manygpu::four_bit {

template <class T>
__global__ void __launch_bounds__(kThreads)
    four_bit_linear_wmma(const Tiled tiled, const Grid grid) {
  multiply_on_matrix_cores<T>(tiled, grid);
}

void run_wmma(const Queue& queue, const Linear& job) {
  queue.name_variant("wmma");
  run_matrix_cores<arch::capability::wmma, four_bit_linear_wmma<Float16>,
                   four_bit_linear_wmma<BFloat16>>(queue, job);
}

}  // namespace manygpu::four_bit

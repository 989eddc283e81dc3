#include <algorithm>

#include "backends/gpu/queue.h"
#include "kernels/copy/element.h"

namespace manygpu::copy {

constexpr int kThreads = 256;
constexpr int kBlocksPerUnit = 32;

__global__ void __launch_bounds__(kThreads) copy_strided(MANYGPU_IN_PLACE ManygpuCopy job) {
  const int64_t step = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < job.count; i += step) {
    copy_element(job, i);
  }
}

}  // namespace manygpu::copy

ManygpuStatus manygpu_copy(ManygpuCall* call, const ManygpuCopy* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) {
    const int64_t blocks = std::min<int64_t>(ceil_div<int64_t>(job->count, copy::kThreads),
                                             queue.device().compute_units * copy::kBlocksPerUnit);
    queue.launch<copy::copy_strided>({.blocks = blocks, .threads = copy::kThreads}, *job);
  });
}

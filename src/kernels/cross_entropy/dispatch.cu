// Picks a variant for the rows, and reduces over them.
#include "kernels/cross_entropy/launch.h"
#include "kernels/cross_entropy/over_rows.h"

namespace manygpu::cross_entropy {

__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy_count(MANYGPU_IN_PLACE Job job, Terms* divisors) {
  const Terms total = count_divisors(job);
  if (threadIdx.x == 0) *divisors = total;
}

__global__ void __launch_bounds__(kMaxThreads, 1)
    cross_entropy_reduce(MANYGPU_IN_PLACE Job job, const RowResult* results) {
  constexpr int kInFlight = 8;  // a usual batch then waits for memory once
  __shared__ Terms of_wave[2][kMaxWaves];
  RowResult total{};
  for (int64_t first = threadIdx.x; first < job.rows; first += kInFlight * kMaxThreads) {
    RowResult loaded[kInFlight]{};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * kMaxThreads < job.rows) loaded[k] = results[first + k * kMaxThreads];
    }
#pragma unroll
    for (const RowResult& result : loaded) {
      add_to(total.loss, result.loss);
      add_to(total.share, result.share);
    }
  }
  total = {sum_over_block(total.loss, of_wave[0]), sum_over_block(total.share, of_wave[1])};
  if (threadIdx.x == 0) *job.loss = reduced_loss(job, total.loss, total.share);
}

namespace {

Tuning forced_or_tuned(const Queue& queue) {
  Tuning tuning = tuning_for(kTunings, queue.device().family);
  const int most_warps = kMaxRowThreads / queue.device().warp_size;
  for (int* warps : {&tuning.loss_warps, &tuning.gradient_warps, &tuning.float32_warps}) {
    *warps = std::clamp<int>(queue.knob("warps", *warps), 1, most_warps);
  }
  tuning.chunk_kib = std::max<int>(queue.knob("chunk_kib", tuning.chunk_kib), 1);
  tuning.kept_kib = std::max<int>(queue.knob("kept_kib", tuning.kept_kib), 1);
  tuning.cluster_size =
      std::min<int>(queue.knob("cluster_size", tuning.cluster_size), kMaxClusterSize);
  return tuning;
}

void run_rows(const Queue& queue, const Launch& launch) {
  const Tuning tuning = forced_or_tuned(queue);
#if MANYGPU_BUILT_CLUSTER
  if (supports_cluster(queue.device(), launch.job, tuning))
    return run_cluster(queue, launch, tuning);
#endif
  run_streaming(queue, launch, tuning);
}

void run(const Queue& queue, const Job& job) {
  constexpr LaunchShape kOneBlock{.blocks = 1, .threads = kMaxThreads};
  // Up to this, each block counts for itself: a launch would cost more, on both host and GPU.
  constexpr int64_t kFewRows = 1024;
  const bool reduces = job.reduction != MANYGPU_REDUCE_NONE;
  Launch launch{.job = job};
  if (reduces) launch.results = queue.scratch<RowResult>(job.rows + 1);
  if (job.gradient && divisors_need_counting(job) && job.rows > kFewRows) {
    Terms* divisors = &launch.results[job.rows].share;
    queue.launch<cross_entropy_count>(kOneBlock, job, divisors);
    launch.divisors = divisors;
  }
  if (job.rows > 0) run_rows(queue, launch);
  if (reduces) queue.launch<cross_entropy_reduce>(kOneBlock, job, launch.results);
}

}  // namespace
}  // namespace manygpu::cross_entropy

ManygpuStatus manygpu_cross_entropy(ManygpuCall* call, const ManygpuCrossEntropy* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) { cross_entropy::run(queue, *job); });
}

// Picks a variant for the rows, and reduces over them.
#include "kernels/cross_entropy/launch.h"
#include "kernels/cross_entropy/over_rows.h"

namespace manygpu::cross_entropy {

__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy_count(MANYGPU_IN_PLACE Job job, int64_t rows_per_block, Terms* counts) {
  let_next_kernel_start();
  if (is_already_done(job)) return;
  const int64_t begin = blockIdx.x * rows_per_block;
  const Terms total = count_divisors(job, begin, std::min(begin + rows_per_block, job.rows));
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

// Leaves the total in the first.
__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy_add_counts(MANYGPU_IN_PLACE Job job, Terms* counts, int count) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (is_already_done(job)) return;
  __shared__ Terms of_wave[kMaxWaves];
  const Terms total = sum_over_block(threadIdx.x < count ? counts[threadIdx.x] : Terms{}, of_wave);
  if (threadIdx.x == 0) *counts = total;
}

__global__ void __launch_bounds__(kMaxThreads, 1)
    cross_entropy_reduce(MANYGPU_IN_PLACE Job job, const RowResult* results, int64_t count) {
  wait_for_previous_kernel();
  constexpr int kInFlight = 8;  // a usual batch then waits for memory once
  __shared__ Terms of_wave[2][kMaxWaves];
  RowResult total{};
  for (int64_t first = threadIdx.x; first < count; first += kInFlight * kMaxThreads) {
    RowResult loaded[kInFlight]{};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * kMaxThreads < count) loaded[k] = results[first + k * kMaxThreads];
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

void run_long_rows(const Queue& queue, const Launch& launch) {
  const Tuning tuning = forced_or_tuned(queue);
#if MANYGPU_BUILT_CLUSTER
  if (supports_cluster(queue.device(), launch.job, tuning))
    return run_cluster(queue, launch, tuning);
#endif
  run_streaming(queue, launch, tuning);
}

LaunchShape one_block(const Queue& queue) {
  return {.blocks = 1, .threads = kMaxThreads, .starts_early = starts_early(queue)};
}

// One block counts a usual batch: a second launch would cost the host more than it saves the GPU.
int64_t counting_blocks(const Queue& queue, const Job& job) {
  if (job.rows <= queue.knob("counted_rows", 8 * kMaxThreads)) return 1;
  return std::min<int64_t>(ceil_div<int64_t>(job.rows, kMaxThreads), kMaxThreads);
}

void count(const Queue& queue, const Job& job, Terms* counts, int64_t blocks) {
  queue.launch<cross_entropy_count>({.blocks = blocks, .threads = kMaxThreads}, job,
                                    ceil_div(job.rows, blocks), counts);
  if (blocks > 1) queue.launch<cross_entropy_add_counts>(one_block(queue), job, counts, blocks);
}

void run(const Queue& queue, const Job& job) {
  const int short_rows = short_rows_per_block(queue, job);
  const bool reduces = job.loss && job.reduction != MANYGPU_REDUCE_NONE;
  const int64_t results = reduces ? ceil_div<int64_t>(job.rows, std::max(short_rows, 1)) : 0;
  const int64_t counts = counting_blocks(queue, job);
  // Up to this, each block counts for itself: a launch would cost more, on both host and GPU.
  constexpr int64_t kFewRows = 1024;
  const bool counts_first = job.gradient && divisors_need_counting(job) && job.rows > kFewRows;
  RowResult* scratch =
      reduces || counts_first ? queue.scratch<RowResult>(results + counts) : nullptr;
  Launch launch{.job = job, .results = reduces ? scratch : nullptr};
  if (counts_first) {
    Terms* divisors = reinterpret_cast<Terms*>(scratch + results);
    count(queue, job, divisors, counts);
    launch.divisors = divisors;
  }
  if (short_rows > 0) {
    run_short_rows(queue, launch, short_rows);
  } else if (job.rows > 0) {
    run_long_rows(queue, launch);
  }
  if (reduces) queue.launch<cross_entropy_reduce>(one_block(queue), job, launch.results, results);
}

}  // namespace
}  // namespace manygpu::cross_entropy

ManygpuStatus manygpu_cross_entropy(ManygpuCall* call, const ManygpuCrossEntropy* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) { cross_entropy::run(queue, *job); });
}

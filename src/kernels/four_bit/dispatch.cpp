// Picks a variant for the product.
#include "kernels/four_bit/tuning.h"
#include "kernels/four_bit/variants.h"

namespace manygpu::four_bit {
namespace {

using Variant = void (*)(const Queue&, const Linear&);

// Whether each row of x and of the weight is whole, aligned packets. Each then has one scale.
bool is_in_packets(const Linear& job) {
  constexpr int64_t kLongestRow = 1 << 22;  // offsets within a tile have 32 bits
  const auto addresses =
      reinterpret_cast<uintptr_t>(job.x) | reinterpret_cast<uintptr_t>(job.weight.packed);
  return job.k > 0 && job.k <= kLongestRow && job.k % kSmallestBlock == 0 && addresses % 16 == 0;
}

#if MANYGPU_BUILT_WGMMA
// The most tokens at which the kernels for few tokens are ahead, on an H100 and an H200. They gain
// where small blocks just fill the GPU. wgmma gains where it can share out a long K.
int most_tokens_before_wgmma(const Device& device, const Linear& job) {
  const int64_t rows_at_once = 32 * device.compute_units;
  const auto just_fills = [&](int64_t rows) { return job.n <= rows && job.n > rows * 7 / 8; };
  const bool is_short = job.n <= rows_at_once && job.k <= 4096 && job.k < 4 * job.n;
  if (!supports_tma(device, job)) return is_short && supports_mma(device, job) ? 12 : 8;
  if (is_short || job.n < 512 || (just_fills(2 * rows_at_once) && job.k <= 8192)) return 32;
  if (!job.weight.nested_absmax) return 16;
  if (just_fills(rows_at_once)) return 32;
  return job.n > rows_at_once / 2 ? 16 : 8;
}
#endif

Variant variant_for(const Queue& queue, const Linear& job) {
  [[maybe_unused]] const Device& device = queue.device();
  if (!is_in_packets(job)) return run_elements;
  if (job.type == MANYGPU_FLOAT32 || !queue.knob("matrix_cores", 1)) return run_rows;
#if MANYGPU_BUILT_WGMMA
  const bool has_many_tokens = job.m > most_tokens_before_wgmma(device, job);
  if (queue.knob("wgmma", has_many_tokens) && supports_wgmma(device, job)) return run_wgmma;
  if (supports_tma(device, job)) return run_tma;
#endif
#if MANYGPU_BUILT_MMA
  if (supports_mma(device, job)) return run_mma;
#endif
#if MANYGPU_BUILT_MFMA
  if (job.m > 1 && device.has(arch::capability::mfma)) return run_mfma;
#endif
#if MANYGPU_BUILT_WMMA
  if (job.m > 1 && device.has(arch::capability::wmma)) return run_wmma;
#endif
  return run_rows;
}

int64_t most_fused_tokens(const Queue& queue, const Linear& job) {
  const Variant variant = variant_for(queue, job);
  const Tuning tuning = tuning_for(kTunings, queue.device().family);
  if (variant == run_elements) return 1;
  if (variant == run_rows) return tuning.rows_tokens;
#if MANYGPU_BUILT_WGMMA
  // On an H100 the largest weights tie with cuBLAS at 4096 tokens, and small ones lose far sooner.
  if (variant == run_wgmma && beats_dense_product(queue, job)) return 3072;
#endif
  return has_narrow_scales(job) ? tuning.narrow_tokens : tuning.matrix_tokens;
}

}  // namespace
}  // namespace manygpu::four_bit

ManygpuStatus manygpu_linear_4bit(ManygpuCall* call, const ManygpuLinear4bit* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) {
    if (job->m > 0 && job->n > 0) four_bit::variant_for(queue, *job)(queue, *job);
  });
}

ManygpuStatus manygpu_advise_4bit(ManygpuCall* call, const ManygpuAdvise4bit* job) {
  using namespace manygpu;
  return status_of(call, [&] {
    const Queue queue(call);
    const int64_t most =
        queue.knob("fused_tokens", four_bit::most_fused_tokens(queue, *job->linear));
    *job->prefers_dense = job->linear->m > most;
  });
}

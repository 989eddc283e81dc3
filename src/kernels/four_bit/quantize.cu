// Quantising runs once per model, so one kernel serves every type.
#include "device/wave_reduce.h"
#include "kernels/four_bit/encode.h"
#include "kernels/four_bit/launch.h"

namespace manygpu::four_bit {

constexpr int kMeanThreads = 1024;

MANYGPU_DEVICE float wave_absmax(float value) {
  return wave_reduce(value, [](float a, float b) { return larger_magnitude(a, b); });
}

// A wave takes a block at a time.
__global__ void __launch_bounds__(kThreads)
    four_bit_quantize(MANYGPU_IN_PLACE ManygpuQuantize4bit job,
                      MANYGPU_IN_PLACE Boundaries boundaries, float* scales) {
  const Weight& weight = job.weight;
  for (int64_t block = wave_in_grid(); block < block_count(weight); block += waves_in_grid()) {
    const int64_t first = block << weight.block_shift;
    const int count = std::min(int64_t{1} << weight.block_shift, weight.count - first);
    float absmax = 0;
#pragma unroll 1
    for (int i = lane_index(); i < count; i += kWaveSize) {
      absmax = larger_magnitude(absmax, load_value(job.values, job.type, first + i));
    }
    absmax = wave_absmax(absmax);
    if (lane_index() == 0) scales[block] = absmax;
#pragma unroll 1
    for (int i = lane_index(); 2 * i < count; i += kWaveSize) {
      writable<uint8_t>(weight.packed)[first / 2 + i] =
          encode_byte(job, boundaries, inverse_of(absmax), first / 2 + i);
    }
  }
}

// One block, which fixes the order of the sum.
__global__ void __launch_bounds__(kMeanThreads)
    four_bit_nested_offset(MANYGPU_IN_PLACE Weight weight, MANYGPU_IN_PLACE NestedMap map,
                           const float* scales) {
  __shared__ float of_wave[kMeanThreads / kWaveSize];
  const int64_t blocks = block_count(weight);
  float sum = 0;
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < blocks; i += kMeanThreads) sum += scales[i];
  sum = wave_sum(sum);
  if (lane_index() == 0) of_wave[wave_index()] = sum;
  __syncthreads();
  sum = wave_sum(lane_index() < wave_count() ? of_wave[lane_index()] : 0);
  if (threadIdx.x == 0) *writable<float>(weight.nested_offset.data) = blocks ? sum / blocks : 0;
  if (threadIdx.x < MANYGPU_NESTED_CODES) {
    writable<float>(weight.nested_map)[threadIdx.x] = map.of[threadIdx.x];
  }
}

__global__ void __launch_bounds__(kThreads)
    four_bit_nested_scales(MANYGPU_IN_PLACE Weight weight, const float* scales) {
  constexpr int64_t kGroup = MANYGPU_NESTED_BLOCK_SIZE;
  const int64_t blocks = block_count(weight);
  const float offset = nested_offset(weight);
  for (int64_t group = wave_in_grid(); group * kGroup < blocks; group += waves_in_grid()) {
    const int64_t first = group * kGroup + lane_index(),
                  end = std::min(blocks, (group + 1) * kGroup);
    float absmax = 0;
#pragma unroll 1
    for (int64_t i = first; i < end; i += kWaveSize) {
      absmax = larger_magnitude(absmax, scales[i] - offset);
    }
    absmax = wave_absmax(absmax);
    if (lane_index() == 0) writable<float>(weight.nested_absmax)[group] = absmax;
#pragma unroll 1
    for (int64_t i = first; i < end; i += kWaveSize) {
      writable<uint8_t>(weight.absmax)[i] =
          encode_nested(weight.nested_map, (scales[i] - offset) * inverse_of(absmax));
    }
  }
}

static void quantize(const Queue& queue, const ManygpuQuantize4bit& job) {
  const Weight& weight = job.weight;
  const bool nested = weight.nested_map != nullptr;
  const int64_t blocks = block_count(weight), lanes = queue.device().warp_size;
  float* scales = nested ? queue.scratch<float>(blocks) : writable<float>(weight.absmax);
  queue.launch<four_bit_quantize>(grid_for(queue, blocks * lanes), job, boundaries_of(weight),
                                  scales);
  if (!nested) return;
  queue.launch<four_bit_nested_offset>({.blocks = 1, .threads = kMeanThreads}, weight,
                                       dynamic_map(), scales);
  const int64_t groups = ceil_div<int64_t>(blocks, MANYGPU_NESTED_BLOCK_SIZE);
  queue.launch<four_bit_nested_scales>(grid_for(queue, groups * lanes), weight, scales);
}

}  // namespace manygpu::four_bit

ManygpuStatus manygpu_quantize_4bit(ManygpuCall* call, const ManygpuQuantize4bit* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) { four_bit::quantize(queue, *job); });
}

// What the GPU kernels share, and the variants that the host picks from.
#pragma once

#include <algorithm>

#include "backends/gpu/queue.h"
#include "device/packet.h"
#include "device/wave_reduce.h"
#include "kernels/four_bit/format.h"

namespace manygpu::four_bit {

inline constexpr int kThreads = 256;
inline constexpr int kWeightsPerPacket = 2 * sizeof(Packet);

// For kernels that loop over their work in steps of the grid.
inline LaunchShape grid_for(const Queue& queue, int64_t threads) {
  constexpr int kBlocksPerUnit = 64;
  return {.blocks = std::min<int64_t>(ceil_div<int64_t>(threads, kThreads),
                                      queue.device().compute_units * kBlocksPerUnit),
          .threads = kThreads};
}

MANYGPU_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
MANYGPU_DEVICE int64_t threads_in_grid() { return int64_t{gridDim.x} * kThreads; }
MANYGPU_DEVICE int64_t wave_in_grid() { return thread_in_grid() / kWaveSize; }
MANYGPU_DEVICE int64_t waves_in_grid() { return threads_in_grid() / kWaveSize; }

// Sixteen floats lie in sixteen banks, so look-ups never collide.
MANYGPU_DEVICE const float* share_codes(const Codes& codes) {
  __shared__ float shared[kCodes];
  if (threadIdx.x < kCodes) shared[threadIdx.x] = codes.of[threadIdx.x];
  __syncthreads();
  return shared;
}

// Whether each row of x and of the weight is whole, aligned packets. Each then has one scale.
inline bool is_in_packets(const Linear& job) {
  constexpr int64_t kLongestRow = 1 << 22;  // offsets within a tile have 32 bits
  return job.k > 0 && job.k <= kLongestRow && job.k % kWeightsPerPacket == 0 &&
         is_packet_aligned(job.x) && is_packet_aligned(job.weight.packed);
}

// Whether a scale can change in the middle of a row's 64 columns.
inline bool has_narrow_scales(const Linear& job) {
  return job.weight.block_shift == 5 || job.k % 64 != 0;
}

void run_elements(const Queue& queue, const Linear& job);
void run_rows(const Queue& queue, const Linear& job);

bool supports_mma(const Device& device, const Linear& job);
void run_mma(const Queue& queue, const Linear& job);
bool supports_tma(const Device& device, const Linear& job);
void run_tma(const Queue& queue, const Linear& job);
void run_mfma(const Queue& queue, const Linear& job);
void run_wmma(const Queue& queue, const Linear& job);

}  // namespace manygpu::four_bit

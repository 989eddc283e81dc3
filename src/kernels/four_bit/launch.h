// What the GPU kernels share.
#pragma once

#include <algorithm>

#include "device/packet.h"
#include "device/wave_reduce.h"
#include "kernels/four_bit/variants.h"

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

}  // namespace manygpu::four_bit

// What becomes of a warp's sums at the end of a piece.
//
// The block with a tile's first piece writes the tile. It adds the other blocks' sums in the order
// of their steps, so the result never varies. Those pieces come first in their blocks, and wait for
// nothing.
#pragma once

#include <atomic>
#include <random>

#include "kernels/four_bit/wgmma_layout.h"

namespace manygpu::four_bit {

// Scratch memory holds anything, and to clear the flags first would take a launch. So a flag is
// ready when it holds 64 random bits, and its reader clears it for the next replay of a graph.
inline Handover begin_handover(const Queue& queue, const WgmmaPlan& plan) {
  if (plan.whole_tiles == plan.tiles) return {};
  static std::atomic<uint64_t> last = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  const int fours = plan.blocks * plan.rows() * plan.tokens / 4;
  float4* sums = queue.scratch<float4>(fours + plan.blocks * plan.warps() / 2);
  return {sums, reinterpret_cast<uint64_t*>(sums + fours), (last += 0x9e3779b97f4a7c16) | 1};
}

template <int kCount>
MANYGPU_DEVICE float4* slot_of(const Handover& handover, int slot) {
  return handover.sums + slot * (kCount / 4 * kLanes) + lane_index();
}

template <int kCount>
MANYGPU_DEVICE void hand_over(const Handover& handover, int slot, const float (&sums)[kCount]) {
  float4* to = slot_of<kCount>(handover, slot);
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    __stcg(to + i / 4 * kLanes, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }
  __syncwarp();
  if (lane_index() > 0) return;
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(handover.flags + slot),
               "l"(handover.ready)
               : "memory");
}

// The helpers' slots lie `warps` apart, before this one. Each lane watches one of them.
template <int kCount>
MANYGPU_DEVICE void take_over(const Handover& handover, int slot, int warps, int helpers,
                              float (&sums)[kCount]) {
  static_assert(kMaxSplits <= kLanes);
  uint64_t* flag = handover.flags + slot - min(lane_index() + 1, helpers) * warps;
  uint64_t seen;
  do {
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(flag) : "memory");
  } while (__any_sync(~0u, seen != handover.ready));
  __syncwarp();
  if (lane_index() < helpers) *flag = 0;
#pragma unroll(kCount <= 16 ? 4 : 1)
  for (int helper = 1; helper <= helpers; ++helper) {
    const float4* from = slot_of<kCount>(handover, slot - helper * warps);
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const float4 four = __ldcg(from + i / 4 * kLanes);
      sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
    }
  }
}

template <class T, int kCount>
MANYGPU_DEVICE void write_tile(const Linear& job, int tile_token, int row,
                               const float (&sums)[kCount]) {
  if (row >= job.n) return;
  float bias[2] = {};
  if (job.bias.data) {
    for (int h = 0; h < 2; ++h) bias[h] = load_value(job.bias.data, job.bias.type, row + h);
  }
  const int first_token = tile_token + lane_index() % 4 * 2;
  const int tokens = static_cast<int>(job.m) - first_token;
  const uint32_t pitch = job.n * sizeof(T);
  char* first = static_cast<char*>(job.y) + (first_token * job.n + row) * sizeof(T);
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) {
    const int token = i / 2 * 8 + i % 2, at = i / 2 * 4 + i % 2;
    const uint32_t pair = pack_pair<T>(sums[at] + bias[0], sums[at + 2] + bias[1]);
    // As a branch, each store would wait for the last.
    asm volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p st.global.b32 [%0], %1; }" ::"l"(
                     first + uint64_t{pitch} * token),
                 "r"(pair), "r"(token), "r"(tokens)
                 : "memory");
  }
}

}  // namespace manygpu::four_bit

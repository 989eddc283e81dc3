// How a block of either tensor-core kernel begins and ends.
#pragma once

#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

// Each turn, a warp fills the 16 entries that have one high nibble.
MANYGPU_DEVICE void fill_table(const Tiled& tiled, Packet* table, int warps) {
  constexpr int kPacketsPerEntry = kTableEntryBytes / sizeof(Packet);
  constexpr int kStores = kCodes * kPacketsPerEntry / kLanes;
#pragma unroll 1
  for (int high = wave_index(); high < kCodes; high += warps) {
#pragma unroll
    for (int i = 0; i < kStores; ++i) {
      const int low = (i * kLanes + lane_index()) / kPacketsPerEntry;
      const uint32_t pair = tiled.codes[high] | uint32_t{tiled.codes[low]} << 16;
      table[(high * kStores + i) * kLanes + lane_index()] = {pair, pair, pair, pair};
    }
  }
}

// Adds up the warps that lie along K.
MANYGPU_DEVICE void write_sums(const Tiled& tiled, const MmaLayout& layout, const Extent& extent,
                               const float* sums) {
  const int parts = 1 << layout.depth_shift;
  const int row = (wave_index() >> layout.depth_shift) * kWarpRows + lane_index();
  if (row >= extent.rows) return;
#pragma unroll 1
  for (int token = wave_index() & (parts - 1); token < extent.tokens; token += parts) {
    float sum = 0;
#pragma unroll 2
    for (int part = 0; part < parts; ++part) {
      sum += sums[(part * layout.tokens + token) * layout.pitch() + row];
    }
    tiled.write(extent.split, extent.token + token, extent.row + row, sum);
  }
}

}  // namespace manygpu::four_bit

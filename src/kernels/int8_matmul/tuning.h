#pragma once

#include "backends/gpu/tuning.h"

namespace manygpu::int8_matmul {

// Tiles are square, but at most 128 rows high. Only wgmma has the last.
inline constexpr int kTileColumns[] = {64, 128, 256};

struct Tuning {
  arch::Family family;
  int skinny_rows;    // up to this M, no tile is used
  int band_rows;      // tiles are taken down a band of this many rows, so that they share the cache
  int tile_costs[3];  // the time that each tile takes, in any unit
};

using enum arch::Family;

// clang-format off
inline constexpr Tuning kTunings[] = {
    // On an H200. 4096^3 takes 90 us by 256 columns and 99 by 128; 3072^3 takes 52, 47 and, by
    // 64 columns, 84. Bands of 512 to 4096 rows are within 1%.
    {hopper,  4, 2048, {27, 53, 100}},
    // Not measured on any GPU that it serves. The costs are those of mma.sync on an H200.
    {unknown, 4, 1024, {36, 100, 200}},
};
// clang-format on

}  // namespace manygpu::int8_matmul

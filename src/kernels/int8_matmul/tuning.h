#pragma once

#include <manygpu/catalog.h>

namespace manygpu::int8_matmul {

struct Tuning {
  arch::Family family;
  int skinny_rows;  // up to this M, a wave takes a column of B and no tile is used
  int widest_tile;  // in columns: 64, 128 or, for wgmma, 256
  int busy_percent;  // a narrower tile is used where this one would occupy fewer compute units
  int band_rows;    // tiles are taken down a band of this many rows, so that they share the cache
};

using enum arch::Family;

// clang-format off
inline constexpr Tuning kTunings[] = {
    {hopper,  4, 256, 60, 2048},
    {unknown, 4, 128, 60, 1024},
};
// clang-format on

inline Tuning tuning_for(arch::Family family) {
  for (const Tuning& tuning : kTunings) {
    if (tuning.family == family) return tuning;
  }
  return tuning_for(unknown);
}

}  // namespace manygpu::int8_matmul

// How a block of the tensor-core kernel shares out its work and its shared memory.
#pragma once

#include "kernels/four_bit/tiled.h"

namespace manygpu::four_bit {

inline constexpr int kLanes = 32;
inline constexpr int kWarpRows = 32;    // two tiles, which share each fragment of x
inline constexpr int kWarpDepth = 128;  // the columns that a warp takes from a stage
inline constexpr int kTileTokens = 8;
inline constexpr int kMaxStages = 5;

// The sums of more than two tiles need more registers than sixteen warps can have.
MANYGPU_ANYWHERE constexpr int most_warps_for(int tiles) {
  return tiles >= 4 ? 8 : tiles == 3 ? 12 : 16;
}

// Each bank has its own copy of the table from a byte to its two codes, so look-ups never collide.
inline constexpr int kTableEntryBytes = kLanes * sizeof(uint32_t);
inline constexpr int kNestedMapAt = 256 * kTableEntryBytes;
inline constexpr int kNestedMapBytes = MANYGPU_NESTED_CODES * sizeof(float);
inline constexpr int kScaleWarps = 3;  // of Hopper's kernel, each with its own nested map
inline constexpr int kBarriersAt = kNestedMapAt + kScaleWarps * kNestedMapBytes;
inline constexpr int kStageAlignment = 1024;  // the copy engine's swizzle repeats at this
inline constexpr int kStagesAt = kBarriersAt + kStageAlignment;
inline constexpr int kLineBytes = 128;
inline constexpr int kScaleLineBytes = 4 * sizeof(float);  // the least that the copy engine brings

// A stage holds `depth()` columns of the block's rows and tokens: weights, then x, then scales.
struct MmaLayout {
  int row_warps;
  int depth_shift;  // 1 << depth_shift warps lie along K; at least two, to fill a cache line
  int tokens;       // that a stage has room for
  int scale_width;  // columns per stored scale: 32 or 64
  int stages;

  MANYGPU_ANYWHERE int warps() const { return row_warps << depth_shift; }
  MANYGPU_ANYWHERE int rows() const { return row_warps * kWarpRows; }
  MANYGPU_ANYWHERE int depth() const { return kWarpDepth << depth_shift; }
  // Of scales and of sums, in floats. The padding spreads them over the banks.
  MANYGPU_ANYWHERE int pitch() const { return rows() + 4; }

  // Weights and x are boxes of one line per row. Each line has its packets in another order.
  static MANYGPU_ANYWHERE uint32_t in_boxes(uint32_t rows, uint32_t row, uint32_t packet) {
    const uint32_t line = packet / 8 * rows + row;
    return line * kLineBytes + (packet ^ line) % 8 * uint32_t{sizeof(Packet)};
  }
  MANYGPU_ANYWHERE int weight_at(int row, int packet) const {
    return in_boxes(rows(), row, packet);
  }
  MANYGPU_ANYWHERE int weight_bytes() const { return rows() * depth() / 2; }
  MANYGPU_ANYWHERE int x_at(int token, int packet) const {
    return weight_bytes() + in_boxes(tokens, token, packet);
  }
  MANYGPU_ANYWHERE int scales_at() const { return weight_bytes() + tokens * depth() * 2; }
  // Where lanes put a block's scales of rows g, g + 8, g + 16 and g + 24 from `first_row` on.
  MANYGPU_ANYWHERE int four_scales_at(int block, int first_row, int group) const {
    return scales_at() + (block * pitch() + first_row + group * 4) * sizeof(float);
  }
  MANYGPU_ANYWHERE int stage_bytes() const {
    const int scales = depth() >> (scale_width == 32 ? 5 : 6);
    return round_up(scales_at() + scales * pitch() * 4, +kStageAlignment);
  }

  // The warps' sums take the place of the stages at the end.
  int shared_bytes() const {
    return kStagesAt + std::max(stages * stage_bytes(), (tokens << depth_shift) * pitch() * 4);
  }
};

// Where a block's work lies.
struct Extent {
  int64_t token, row;
  int column, split;
  int tokens, rows, depth;  // how many of each exist

  MANYGPU_DEVICE Extent(const Tiled& tiled, const Grid& grid)
      : token(grid.token()), row(grid.row()), split(grid.split()) {
    column = split * tiled.split_depth;
    tokens = std::min<int64_t>(grid.tokens, tiled.job.m - token);
    rows = std::min<int64_t>(grid.rows, tiled.job.n - row);
    depth = std::min<int>(tiled.split_depth, tiled.job.k - column);
  }
};

}  // namespace manygpu::four_bit

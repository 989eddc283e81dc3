// One warp's fetch of the scales that the copy engine cannot bring.
#pragma once

#include "kernels/four_bit/tma_scales.h"

namespace manygpu::four_bit {

// The scales wait in registers for their stage. A lane takes squares of four blocks by four rows, 8
// apart.
class ScaleFetcher {
 public:
  // The first stage waits for this one warp, so all that can be is worked out here, beforehand.
  MANYGPU_DEVICE ScaleFetcher(const Linear& job, const MmaLayout& layout, const Extent& extent)
      : weight_(job.weight),
        layout_(layout),
        boxes_per_row_(job.k / kBoxDepth),
        last_row_(extent.rows - 1),
        last_box_(extent.depth / kBoxDepth - 1) {
    first_box_ = pinned<uint64_t>(extent.row * boxes_per_row_ + extent.column / kBoxDepth);
    const int box_shift = layout.depth_shift - 1, group = lane_index() % 8;
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      Square& square = squares_[i];
      const int index = (i * kLanes + lane_index()) / 8;
      const int first_row = (index >> box_shift) * kWarpRows;
      square.exists = first_row < layout.rows();
      square.box = pinned(index & ((1 << box_shift) - 1));
      square.at = pinned(layout.four_scales_at(square.box * 4, first_row, group));
      square.row = pinned(first_row + group);
    }
  }

  // Plain scales of 64 columns come here only if kNoneIsCopied.
  template <bool kNoneIsCopied>
  MANYGPU_DEVICE void fetch(int column) {
    if (!weight_.nested_absmax) {
      if (kNoneIsCopied && shift() == 0) return fetch_plain<float4>(column, 0);
      return shift() == 1 ? fetch_plain<float2>(column, 1) : fetch_plain<float>(column, shift());
    }
    if (shift() == 0) return fetch_nested<uint32_t>(column, 0);
    if (shift() == 1) return fetch_nested<uint16_t>(column, 1);
    fetch_nested<uint8_t>(column, shift());
  }

  MANYGPU_DEVICE void decode_nested(uint32_t map, float offset) {
#pragma unroll
    for (Square& square : squares_) {
      if (!square.exists) break;
#pragma unroll
      for (float (&line)[4] : square.lines) {
        const uint32_t indices = bit_cast<uint32_t>(line[0]);
        const float absmax = line[1];
#pragma unroll
        for (int block = 0; block < 4; ++block) {
          const uint32_t picker = uint32_t{sizeof(float)} << 8 * (block >> shift());
          const float code = shared_at<float>(__dp4a(indices, picker, map));
          line[block] = nested_scale(code, absmax, offset);
        }
      }
    }
  }

  MANYGPU_DEVICE void store(uint32_t stage) const {
#pragma unroll
    for (const Square& square : squares_) {
      if (!square.exists) break;
      const auto& lines = square.lines;
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        shared_at<float4>(stage + square.at + block * layout_.pitch() * sizeof(float)) = {
            lines[0][block], lines[1][block], lines[2][block], lines[3][block]};
      }
    }
  }

 private:
  static constexpr int kSquares = 2;  // per lane, which is enough for sixteen warps

  struct Square {
    bool exists;
    uint32_t row, box, at;  // the first of each, in a stage
    float lines[4][4];
  };

  // A scale serves 1 << shift() blocks.
  MANYGPU_DEVICE int shift() const { return weight_.block_shift - kScaleBlockShift; }

  // Calls `visit` with each of this lane's lines, and the index of its first scale in the weight.
  template <class Visit>
  MANYGPU_DEVICE void for_each_line(int column, int shift, Visit visit) {
#pragma unroll
    for (Square& square : squares_) {
      if (!square.exists) break;
      const uint32_t box = min(column / uint32_t{kBoxDepth} + square.box, last_box_);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const uint32_t row = min(square.row + 8 * j, last_row_);
        visit(square.lines[j], 4 * (first_box_ + (row * boxes_per_row_ + box)) >> shift);
      }
    }
  }

  // In both of these, one load brings all of a line's own scales.
  template <class Scales>
  MANYGPU_DEVICE void fetch_plain(int column, int shift) {
    constexpr int kCount = sizeof(Scales) / sizeof(float), kServed = 4 / kCount;
    for_each_line(column, shift, [&](float (&line)[4], uint64_t first) {
      const float* from = static_cast<const float*>(weight_.absmax) + first;
      const auto [at] = bit_cast<Floats<kCount>>(__ldca(reinterpret_cast<const Scales*>(from)));
      for (int i = 0; i < kCount; ++i) line[i * kServed] = at[i];
    });
    // Only now, so that every load is under way before the first result is needed.
    for_each_line(column, shift, [](float (&line)[4], uint64_t) {
      for (int block = 0; block < 4; ++block) line[block] = line[block - block % kServed];
    });
  }

  // Leaves a line's indices and their group's absmax in it, for `decode_nested`.
  template <class Indices>
  MANYGPU_DEVICE void fetch_nested(int column, int shift) {
    for_each_line(column, shift, [&](float (&line)[4], uint64_t first) {
      const uint8_t* from = static_cast<const uint8_t*>(weight_.absmax) + first;
      line[0] = bit_cast<float>(uint32_t{__ldca(reinterpret_cast<const Indices*>(from))});
      line[1] = __ldca(weight_.nested_absmax + first / MANYGPU_NESTED_BLOCK_SIZE);
    });
  }

  const Weight& weight_;
  const MmaLayout& layout_;
  const uint32_t boxes_per_row_, last_row_, last_box_;
  uint64_t first_box_;  // of the block, in the weight
  Square squares_[kSquares];
};

}  // namespace manygpu::four_bit

// One warp's fetch of a stage's scales, for blocks of 64. They wait in registers for their stage.
#pragma once

#include "device/shared_access.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kScaleBlockShift = 6;
inline constexpr int kBoxDepth = 2 * kLineBytes;  // four blocks

// A lane takes squares of four blocks by four rows, 8 apart, and stores them transposed.
class ScaleFetcher {
 public:
  MANYGPU_DEVICE ScaleFetcher(const Linear& job, const MmaLayout& layout, const Extent& extent)
      : job_(job), layout_(layout), extent_(extent) {}

  MANYGPU_DEVICE void fetch(int column) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const Square square = square_at(i);
      const int own_column = min(column + square.box * kBoxDepth, extent_.depth - kBoxDepth);
      const uint32_t boxes_per_row = job_.k / kBoxDepth;
      const uint64_t first =
          extent_.row * boxes_per_row + (extent_.column + own_column) / kBoxDepth;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const uint32_t row = min(square.first_row + square.group + 8 * j, extent_.rows - 1);
        if (square.exists) fetch_four(first + row * boxes_per_row, fours_[i][j]);
      }
    }
  }

  MANYGPU_DEVICE void decode_nested(uint32_t map, float offset) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (!square_at(i).exists) break;
#pragma unroll
      for (float (&four)[4] : fours_[i]) {
        const uint32_t indices = bit_cast<uint32_t>(four[0]);
        const float absmax = four[1];
#pragma unroll
        for (int block = 0; block < 4; ++block) {
          const uint32_t code_at = __dp4a(indices, uint32_t{sizeof(float)} << 8 * block, map);
          four[block] = nested_scale(shared_at<float>(code_at), absmax, offset);
        }
      }
    }
  }

  MANYGPU_DEVICE void store(uint32_t stage) const {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const Square square = square_at(i);
      if (!square.exists) break;
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        const int slot =
            (square.box * 4 + block) * layout_.pitch() + square.first_row + square.group * 4;
        shared_at<float4>(stage + layout_.scales_at() + slot * sizeof(float)) = {
            fours_[i][0][block], fours_[i][1][block], fours_[i][2][block], fours_[i][3][block]};
      }
    }
  }

 private:
  static constexpr int kSquares = 2;  // per lane, which is enough for sixteen warps

  struct Square {
    int first_row, group, box;
    bool exists;
  };

  MANYGPU_DEVICE Square square_at(int i) const {
    const int index = i * kLanes + lane_index(), box_shift = layout_.depth_shift - 1;
    const int first_row = (index / 8 >> box_shift) * kWarpRows;
    return {first_row, index % 8, index / 8 & ((1 << box_shift) - 1), first_row < layout_.rows()};
  }

  // Nested, `four` gets their indices and their group's absmax.
  MANYGPU_DEVICE void fetch_four(uint64_t index, float (&four)[4]) const {
    const Weight& weight = job_.weight;
    if (weight.nested_absmax) {
      four[0] = __ldca(static_cast<const float*>(weight.absmax) + index);
      four[1] = __ldca(weight.nested_absmax + index / (MANYGPU_NESTED_BLOCK_SIZE / 4));
    } else {
      const float4 loaded = __ldca(static_cast<const float4*>(weight.absmax) + index);
      four[0] = loaded.x, four[1] = loaded.y, four[2] = loaded.z, four[3] = loaded.w;
    }
  }

  const Linear& job_;
  const MmaLayout& layout_;
  const Extent& extent_;
  float fours_[kSquares][4][4];
};

}  // namespace manygpu::four_bit

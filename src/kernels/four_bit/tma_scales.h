// The scales in a stage of Hopper's kernel. They lie in boxes, which have a line of four for each
// row. A block here is 64 columns.
#pragma once

#include "device/async_copy.h"
#include "device/shared_access.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kScaleBlockShift = 6;
inline constexpr int kBoxDepth = 2 * kLineBytes;  // four blocks

// Loads by the lanes compete with the look-ups, so the copy engine brings the scales where it can.
struct ScaleSource {
  bool is_copied;
  int shift;  // a scale in a stage serves 1 << shift columns: 64 or 128
  int boxes;  // of a stage

  MANYGPU_ANYWHERE int box_at(int column) const { return column >> (shift + 2); }
};

// How a warp reads the scales of its two blocks. The first two ways take half the loads.
enum class Reading { pair, one_for_both, each };

template <Reading kReading>
class ScaleReader {
 public:
  MANYGPU_DEVICE ScaleReader(const MmaLayout& layout, const ScaleSource& source, int first_row,
                             int first_column)
      : shift_(kReading == Reading::each ? source.shift
                                         : kScaleBlockShift + (kReading == Reading::one_for_both)) {
    const int line = source.box_at(first_column) * layout.rows() + first_row + lane_index() / 4;
    // A line of longer scales may span two stages, so the warp's place in it changes.
    const int byte = kReading == Reading::pair ? byte_of(first_column) : 0;
    at_ = pinned<uint32_t>(layout.scales_at() + line * kScaleLineBytes + byte);
  }

  // `column` is the warp's first, in the weight.
  MANYGPU_DEVICE float4 of_block(uint32_t stage, int column, int block) {
    const auto of_row = [&](int j) {
      const uint32_t at = stage + at_ + j * 8 * kScaleLineBytes;
      if (kReading != Reading::each && block > 0) return seconds_[j];
      if (kReading != Reading::pair) {
        return seconds_[j] = shared_at<float>(at + byte_of(column + (block << kScaleBlockShift)));
      }
      const float2 pair = shared_at<float2>(at);
      seconds_[j] = pair.y;
      return pair.x;
    };
    return {of_row(0), of_row(1), of_row(2), of_row(3)};
  }

 private:
  MANYGPU_DEVICE uint32_t byte_of(uint32_t column) const {
    return (column >> shift_) * uint32_t{sizeof(float)} % kScaleLineBytes;
  }

  const int shift_;
  uint32_t at_;
  float seconds_[4];
};

// One warp's fetch of the scales that the copy engine cannot bring. They wait in registers for
// their stage. A lane takes squares of four blocks by four rows, 8 apart.
class ScaleFetcher {
 public:
  MANYGPU_DEVICE ScaleFetcher(const Linear& job, const MmaLayout& layout, const Extent& extent)
      : job_(job), layout_(layout), extent_(extent) {}

  // `map` is where the nested map is being copied to.
  MANYGPU_DEVICE void fetch(int column, uint32_t map, float offset) {
    const int shift = job_.weight.block_shift - kScaleBlockShift;
    if (!job_.weight.nested_absmax) {  // blocks of 64 never come here: they are always copied
      return shift == 1 ? fetch_plain<float2>(column, 1) : fetch_plain<float>(column, shift);
    }
    if (shift == 0) return fetch_nested<uint32_t>(column, 0, map, offset);
    if (shift == 1) return fetch_nested<uint16_t>(column, 1, map, offset);
    fetch_nested<uint8_t>(column, shift, map, offset);
  }

  MANYGPU_DEVICE void store(uint32_t stage) const {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const Square square = square_at(i);
      if (!square.exists) break;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int line = square.box * layout_.rows() + square.first_row + square.group + 8 * j;
        shared_at<float4>(stage + layout_.scales_at() + line * kScaleLineBytes) = lines_[i][j];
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

  // Calls `visit` with the place of each of this lane's lines, and its box in the whole weight.
  template <class Visit>
  MANYGPU_DEVICE void for_each_line(int column, Visit visit) const {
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
        if (square.exists) visit(i, j, first + row * boxes_per_row);
      }
    }
  }

  // In both of these, one load brings all of a box's own scales, and every load is under way before
  // the first result is needed.
  template <class Scales>
  MANYGPU_DEVICE void fetch_plain(int column, int shift) {
    const auto* all = static_cast<const float*>(job_.weight.absmax);
    Scales loaded[kSquares][4] = {};
    for_each_line(column, [&](int i, int j, uint64_t box) {
      loaded[i][j] = __ldca(reinterpret_cast<const Scales*>(all + (4 * box >> shift)));
    });
#pragma unroll
    for (int line = 0; line < kSquares * 4; ++line) {
      constexpr int kCount = sizeof(Scales) / sizeof(float);
      const auto [at] = bit_cast<Floats<kCount>>(loaded[line / 4][line % 4]);
      lines_[line / 4][line % 4] = {at[0], at[0], at[kCount - 1], at[kCount - 1]};
    }
  }

  template <class Indices>
  MANYGPU_DEVICE void fetch_nested(int column, int shift, uint32_t map, float offset) {
    const Weight& weight = job_.weight;
    const auto* all = static_cast<const uint8_t*>(weight.absmax);
    uint32_t indices[kSquares][4] = {};
    float absmax[kSquares][4] = {};
    for_each_line(column, [&](int i, int j, uint64_t box) {
      const uint64_t first = 4 * box >> shift;
      indices[i][j] = __ldca(reinterpret_cast<const Indices*>(all + first));
      absmax[i][j] = __ldca(weight.nested_absmax + first / MANYGPU_NESTED_BLOCK_SIZE);
    });
    wait_for_copies<0>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (!square_at(i).exists) break;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const auto decode = [&](int block) {
          const int byte = block * sizeof(Indices) / 4;
          const uint32_t code_at = __dp4a(indices[i][j], uint32_t{sizeof(float)} << 8 * byte, map);
          return nested_scale(shared_at<float>(code_at), absmax[i][j], offset);
        };
        lines_[i][j] = {decode(0), decode(1), decode(2), decode(3)};
      }
    }
  }

  const Linear& job_;
  const MmaLayout& layout_;
  const Extent& extent_;
  float4 lines_[kSquares][4];
};

}  // namespace manygpu::four_bit

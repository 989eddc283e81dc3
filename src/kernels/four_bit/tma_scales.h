// The scales in a stage of Hopper's kernel. The copy engine leaves boxes, with a line of four for
// each row. Warps that fetch them put a lane's four rows side by side. A block here is 64 columns.
#pragma once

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

// How a warp reads the scales of its two blocks. Of the ways for boxes, `each` takes most loads.
enum class Reading { fetched, pair, one_for_both, each };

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

// Of rows g, g + 8, g + 16 and g + 24 from `first_row` on, for one of a stage's blocks.
MANYGPU_DEVICE int fetched_at(const MmaLayout& layout, int block, int first_row, int group) {
  return layout.scales_at() + (block * layout.pitch() + first_row + group * 4) * sizeof(float);
}

template <>
class ScaleReader<Reading::fetched> {
 public:
  MANYGPU_DEVICE ScaleReader(const MmaLayout& layout, const ScaleSource&, int first_row,
                             int first_column)
      : layout_(layout),
        at_(pinned<uint32_t>(
            fetched_at(layout, first_column >> kScaleBlockShift, first_row, lane_index() / 4))) {}

  MANYGPU_DEVICE float4 of_block(uint32_t stage, int, int block) const {
    return shared_at<float4>(stage + at_ + block * layout_.pitch() * sizeof(float));
  }

 private:
  const MmaLayout& layout_;
  const uint32_t at_;
};

// One warp's fetch of the scales that the copy engine cannot bring. They wait in registers for
// their stage. A lane takes squares of four blocks by four rows, 8 apart.
class ScaleFetcher {
 public:
  MANYGPU_DEVICE ScaleFetcher(const Linear& job, const MmaLayout& layout, const Extent& extent)
      : job_(job), layout_(layout), extent_(extent) {}

  MANYGPU_DEVICE void fetch(int column) {
    if (!job_.weight.nested_absmax) {  // blocks of 64 never come here: they are always copied
      return shift() == 1 ? fetch_plain<float2>(column, 1) : fetch_plain<float>(column, shift());
    }
    if (shift() == 0) return fetch_nested<uint32_t>(column, 0);
    if (shift() == 1) return fetch_nested<uint16_t>(column, 1);
    fetch_nested<uint8_t>(column, shift());
  }

  MANYGPU_DEVICE void decode_nested(uint32_t map, float offset) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (!square_at(i).exists) break;
#pragma unroll
      for (auto& [line] : lines_[i]) {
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
    for (int i = 0; i < kSquares; ++i) {
      const Square square = square_at(i);
      if (!square.exists) break;
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        const int at = fetched_at(layout_, square.box * 4 + block, square.first_row, square.group);
        shared_at<float4>(stage + at) = {lines_[i][0].at[block], lines_[i][1].at[block],
                                         lines_[i][2].at[block], lines_[i][3].at[block]};
      }
    }
  }

 private:
  static constexpr int kSquares = 2;  // per lane, which is enough for sixteen warps

  struct Square {
    int first_row, group, box;
    bool exists;
  };

  // A scale serves 1 << shift() blocks.
  MANYGPU_DEVICE int shift() const { return job_.weight.block_shift - kScaleBlockShift; }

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

  // Leaves a line's indices and their group's absmax in it, for `decode_nested`.
  template <class Indices>
  MANYGPU_DEVICE void fetch_nested(int column, int shift) {
    const Weight& weight = job_.weight;
    const auto* all = static_cast<const uint8_t*>(weight.absmax);
    for_each_line(column, [&](int i, int j, uint64_t box) {
      const uint64_t first = 4 * box >> shift;
      const uint32_t indices = __ldca(reinterpret_cast<const Indices*>(all + first));
      lines_[i][j].at[0] = bit_cast<float>(indices);
      lines_[i][j].at[1] = __ldca(weight.nested_absmax + first / MANYGPU_NESTED_BLOCK_SIZE);
    });
  }

  const Linear& job_;
  const MmaLayout& layout_;
  const Extent& extent_;
  Floats<4> lines_[kSquares][4];
};

}  // namespace manygpu::four_bit

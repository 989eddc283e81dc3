// The scales in a stage of Hopper's kernel. The copy engine leaves a box, with a line for each
// row. Warps that fetch them put a lane's four rows side by side. A block here is 64 columns.
#pragma once

#include "device/shared_access.h"
#include "device/tensor_map.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kScaleBlockShift = 6;
inline constexpr int kBoxDepth = 2 * kLineBytes;  // four blocks

// Loads by the lanes compete with the look-ups, so the copy engine brings the scales where it can.
struct ScaleSource {
  bool is_copied;
  int shift;       // a scale in a stage serves 1 << shift columns: 64 or 128
  int line_bytes;  // a row's scales in a stage

  // Of the 16 bytes that have the scale of that column, from the start of a row.
  MANYGPU_ANYWHERE int piece_at(int column) const {
    return (column >> shift) * int{sizeof(float)} & -kScaleLineBytes;
  }
};

// How a warp reads the scales of its two blocks. From a box, one load serves both.
enum class Reading { fetched, pair, one_for_both };

template <Reading kReading>
class ScaleReader {
 public:
  MANYGPU_DEVICE ScaleReader(const MmaLayout& layout, const ScaleSource& source, int first_row,
                             int first_column)
      : line_bytes_(source.line_bytes) {
    const int piece = (first_row + lane_index() / 4) * line_bytes_ + source.piece_at(first_column);
    // A piece of longer scales may span two stages, so the warp's place in it changes.
    const int byte = kIsPair ? byte_of(first_column) : 0;
    at_ = pinned<uint32_t>(layout.scales_at() + swizzled(piece, line_bytes_) + byte);
  }

  // `column` is the warp's first, in the weight.
  MANYGPU_DEVICE float4 of_block(uint32_t stage, int column, int block) {
    const auto of_row = [&](int j) {
      if (block > 0) return seconds_[j];
      const uint32_t at = stage + at_ + j * 8 * line_bytes_;
      if (!kIsPair) return seconds_[j] = shared_at<float>(at + byte_of(column));
      const float2 pair = shared_at<float2>(at);
      seconds_[j] = pair.y;
      return pair.x;
    };
    return {of_row(0), of_row(1), of_row(2), of_row(3)};
  }

 private:
  static constexpr bool kIsPair = kReading == Reading::pair;

  static MANYGPU_DEVICE uint32_t byte_of(uint32_t column) {
    return (column >> (kScaleBlockShift + !kIsPair)) * uint32_t{sizeof(float)} % kScaleLineBytes;
  }

  const int line_bytes_;
  uint32_t at_;
  float seconds_[4];
};

template <>
class ScaleReader<Reading::fetched> {
 public:
  MANYGPU_DEVICE ScaleReader(const MmaLayout& layout, const ScaleSource&, int first_row,
                             int first_column)
      : layout_(layout),
        at_(pinned<uint32_t>(layout.four_scales_at(first_column >> kScaleBlockShift, first_row,
                                                   lane_index() / 4))) {}

  MANYGPU_DEVICE float4 of_block(uint32_t stage, int, int block) const {
    return shared_at<float4>(stage + at_ + block * layout_.pitch() * sizeof(float));
  }

 private:
  const MmaLayout& layout_;
  const uint32_t at_;
};

}  // namespace manygpu::four_bit

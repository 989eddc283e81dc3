// Fills the stages of the tensor-core kernel. Every thread copies its share of each.
#pragma once

#include "device/async_copy.h"
#include "device/shared_access.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

// Rows past the last repeat it, and columns past the last are zeros.
template <int kScaleWidth>
class StageLoader {
 public:
  MANYGPU_DEVICE StageLoader(const Linear& job, const MmaLayout& layout, const Extent& extent)
      : job_(job), layout_(layout), extent_(extent) {
    const int chunk_shift = layout.depth_shift + 2;
    const int row = threadIdx.x >> chunk_shift, chunk = threadIdx.x & ((1 << chunk_shift) - 1);
    weights_ = pinned(job.weight.packed + (element_of(0) >> 1));
    weight_column_ = pinned<uint32_t>(chunk * kWeightsPerPacket);
    weight_to_ = pinned<uint32_t>(layout.weight_at(row, chunk));
#pragma unroll
    for (int i = 0; i < kWeightCopies; ++i) {
      const int own_row = min(row + i * layout.rows() / kWeightCopies, extent.rows - 1);
      weight_from_[i] = pinned((own_row * static_cast<uint32_t>(job.k) + weight_column_) / 2);
    }

    const int scale_shift = layout.depth_shift + (kScaleWidth == 32 ? 2 : 1);
    const int scale = threadIdx.x & ((1 << scale_shift) - 1);
    scale_column_ = pinned<uint32_t>(scale * kScaleWidth);
    // Counted from the start of a nested group, 32 bits hold any element of this block.
    const int group_shift = job.weight.block_shift + 8;
    const int64_t group = element_of(0) >> group_shift;
    nested_absmax_ = pinned(job.weight.nested_absmax + group);
    absmax_ =
        pinned(static_cast<const char*>(job.weight.absmax) + (group << (is_nested() ? 8 : 10)));
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      // A lane's four rows, 8 apart, get neighbouring slots.
      const int slot = (threadIdx.x >> scale_shift) + i * layout.rows() / kScaleCopies;
      const int slot_row = slot / 32 * 32 + slot % 4 * 8 + slot % 32 / 4;
      scale_to_[i] =
          pinned<uint32_t>(layout.scales_at() + (scale * layout.pitch() + slot) * sizeof(float));
      scale_element_[i] =
          pinned<uint32_t>(element_of(slot_row) + scale_column_ - (group << group_shift));
    }

    const int x_shift = layout.depth_shift + 4, x_chunk = threadIdx.x & ((1 << x_shift) - 1);
    x_column_ = pinned<uint32_t>(x_chunk * 8);
    x_token_ = pinned<uint32_t>(threadIdx.x >> x_shift);
    x_from_ = pinned(static_cast<const uint16_t*>(job.x) + (extent.token + x_token_) * job.k +
                     extent.column + x_column_);
  }

  MANYGPU_DEVICE bool is_nested() const { return job_.weight.nested_absmax != nullptr; }

  // Starts to fill the stage at that shared address with the block's columns from `column` on.
  MANYGPU_DEVICE void load(uint32_t stage, int column) const {
    const int left = extent_.depth - column;
    if (weight_column_ < left) {
#pragma unroll
      for (int i = 0; i < kWeightCopies; ++i) {
        copy_16_async(stage + weight_to_ + i * layout_.rows() / kWeightCopies * kLineBytes,
                      weights_ + (weight_from_[i] + static_cast<uint32_t>(column) / 2));
      }
    }
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      const uint32_t block = block_of(i, column);
      copy_4_async(stage + scale_to_[i], absmax_ + (is_nested() ? block & ~3u : block * 4),
                   scale_column_ < left);
    }
    const int token_step = 2 * layout_.row_warps;
    const uint16_t* from = x_from_ + static_cast<uint32_t>(column);
#pragma unroll 1
    for (int token = x_token_; token < extent_.tokens; token += token_step) {
      copy_16_async(stage + layout_.x_at(token, x_column_ >> 3), from, x_column_ < left);
      from += token_step * static_cast<uint32_t>(job_.k);
    }
  }

  // Loads what `decode_nested` will need for these columns.
  MANYGPU_DEVICE void fetch_nested(int column) {
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      const bool real = scale_column_ < extent_.depth - column;
      group_absmax_[i] =
          real ? __ldca(nested_absmax_ + block_of(i, column) / MANYGPU_NESTED_BLOCK_SIZE) : 0;
    }
  }

  // Turns the words that this thread copied, once they are there, into scales.
  MANYGPU_DEVICE void decode_nested(uint32_t stage, int column, uint32_t map, float offset) const {
    uint32_t words[kScaleCopies];
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      words[i] = shared_at<uint32_t>(stage + scale_to_[i]);
    }
    float codes[kScaleCopies];
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      codes[i] = shared_at<float>(
          __dp4a(words[i], uint32_t{sizeof(float)} << block_of(i, column) % 4 * 8, map));
    }
#pragma unroll
    for (int i = 0; i < kScaleCopies; ++i) {
      shared_at<float>(stage + scale_to_[i]) = nested_scale(codes[i], group_absmax_[i], offset);
    }
  }

 private:
  static constexpr int kWeightCopies = kWarpDepth / kWeightsPerPacket;
  static constexpr int kScaleCopies = kWarpDepth / kScaleWidth;

  MANYGPU_DEVICE int64_t element_of(int row) const {
    return (extent_.row + min(row, extent_.rows - 1)) * job_.k + extent_.column;
  }

  MANYGPU_DEVICE uint32_t block_of(int copy, int column) const {
    return (scale_element_[copy] + column) >> job_.weight.block_shift;
  }

  const Linear& job_;
  const MmaLayout& layout_;
  const Extent& extent_;

  const uint8_t* weights_;
  uint32_t weight_from_[kWeightCopies], weight_to_;
  int weight_column_;

  const char* absmax_;
  const float* nested_absmax_;
  uint32_t scale_element_[kScaleCopies], scale_to_[kScaleCopies];
  float group_absmax_[kScaleCopies];
  int scale_column_;

  const uint16_t* x_from_;
  int x_token_, x_column_;
};

}  // namespace manygpu::four_bit

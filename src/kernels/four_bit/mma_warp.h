// One warp's share of the tensor-core kernel: 32 rows by 8 * kTiles tokens. The weight is operand
// A.
//
// A sum does not depend on the order of its terms, so nothing is repacked: of each 32 columns, lane
// 4g + t takes the 8 from 8t on, which are one word of the weight and one packet of x.
#pragma once

#include "device/mma_tile.h"
#include "device/shared_access.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

// With kEndsWithX, the last tile has room in a stage only for the tokens that exist.
template <class T, int kTiles, int kScaleWidth, bool kEndsWithX = kTiles == 1>
class WarpProduct {
 public:
  MANYGPU_DEVICE WarpProduct(const MmaLayout& layout, int tokens, uint32_t table)
      : layout_(layout),
        tokens_(tokens),
        has_last_token_(pinned<int>((kTiles - 1) * kTileTokens + token_of(group()) < tokens)) {
    const int lane = lane_index();
    depth_warp_ = wave_index() & ((1 << layout.depth_shift) - 1);
    first_row_ = (wave_index() >> layout.depth_shift) * kWarpRows;
    table_ = pinned<uint32_t>(table + lane * sizeof(uint32_t));
    weight_at_ = pinned<uint32_t>(layout.weight_at(first_row_ + lane, depth_warp_ * 4));
#pragma unroll
    for (int i = 0; i < (kEndsWithX ? 2 : 1); ++i) {
      x_at_[i] =
          pinned<uint32_t>(layout.x_at(token_of(group()), (depth_warp_ * 2 + i) * 8 + lane % 4));
    }
  }

  MANYGPU_DEVICE int first_row() const { return first_row_; }
  MANYGPU_DEVICE int first_column() const { return depth_warp_ * kWarpDepth; }

  // Overlapping the blocks hides latency, where there are the registers for it.
  // `scales_of(block)` gives the scales of rows g, g + 8, g + 16 and g + 24.
  template <bool kOverlap, class Scales>
  MANYGPU_DEVICE void add_stage(uint32_t stage, const Scales& scales_of) {
#pragma unroll(kOverlap ? kBlocks : 1)
    for (int block = 0; block < kBlocks; ++block) add_block(stage, block, scales_of);
  }

  // To [warp along K][token][row].
  MANYGPU_DEVICE void store(float* sums) const {
    sums += depth_warp_ * layout_.tokens * layout_.pitch() + first_row_ + group();
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int token = tile * kTileTokens + token_of(lane_index() % 4 * 2 + i % 2);
        if (token < tokens_) sums[token * layout_.pitch() + i / 2 * 8] = sums_[tile][i / 4][i % 4];
      }
    }
  }

 private:
  static constexpr int kBlocks = kWarpDepth / kScaleWidth;
  static constexpr int kChunks = kScaleWidth / kWeightsPerPacket;  // per block
  using Fragments = uint32_t[2][2][4];                             // by half of the rows, then step

  static MANYGPU_DEVICE int group() { return lane_index() / 4; }

  // Neighbouring columns are read together, so they take tokens whose packets lie in other banks.
  static MANYGPU_DEVICE int token_of(int column) { return column / 2 + column % 2 * 4; }

  // A dot product picks the byte, scales it and adds the lane's bank, all in one instruction.
  MANYGPU_DEVICE uint32_t look_up(uint32_t word, int byte) const {
    return shared_at<uint32_t>(__dp4a(word, uint32_t{kTableEntryBytes} << 8 * byte, table_));
  }

  MANYGPU_DEVICE void look_up_chunk(uint32_t stage, int chunk, Fragments& fragments) const {
    uint32_t words[4];  // of rows g, g + 8, g + 16 and g + 24
    load_matrices(words, stage + (weight_at_ ^ chunk * 16));
#pragma unroll
    for (int row = 0; row < 4; ++row) {
#pragma unroll
      for (int byte = 0; byte < 4; ++byte) {
        fragments[row / 2][byte / 2][byte % 2 * 2 + row % 2] = look_up(words[row], byte);
      }
    }
  }

  // A token that does not exist gets stale values, and its sums are never stored.
  MANYGPU_DEVICE void load_x(uint32_t stage, int tile, int chunk, Packet& x) const {
    const uint32_t half_line = chunk % 2 * kLineBytes / 2;
    if constexpr (kEndsWithX) {
      const uint32_t at = stage + (x_at_[chunk / 2] ^ half_line) + tile * kTileTokens * kLineBytes;
      if (tile == kTiles - 1) return load_shared_if(has_last_token_, at, x);
      x = shared_at<Packet>(at);
    } else {
      const int lines = (chunk / 2 * kTiles + tile) * kTileTokens;
      x = shared_at<Packet>(stage + (x_at_[0] ^ half_line) + lines * kLineBytes);
    }
  }

  template <class Scales>
  MANYGPU_DEVICE void add_block(uint32_t stage, int block, const Scales& scales_of) {
    Fragments fragments[kChunks];
#pragma unroll
    for (int i = 0; i < kChunks; ++i) look_up_chunk(stage, block * kChunks + i, fragments[i]);
    const float4 four = scales_of(block);
    const float scales[] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      // The branch also keeps the compiler from having every tile under way, which would spill.
      const bool may_end = kTiles == 3 ? tile == 2 : kTiles == 8 && tile > 0 && tile % 3 == 0;
      if (may_end && pinned(tokens_) <= tile * kTileTokens) break;
      float unscaled[2][4] = {};
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        Packet& x = x_[i];
        load_x(stage, tile, block * kChunks + i, x);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          mma_16x8x16<T>(unscaled[half], fragments[i][half][0], x.x, x.y);
          mma_16x8x16<T>(unscaled[half], fragments[i][half][1], x.z, x.w);
        }
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        sums_[tile][i / 4][i % 4] += unscaled[i / 4][i % 4] * scales[i / 2];
      }
    }
  }

  const MmaLayout& layout_;
  int tokens_, has_last_token_, depth_warp_, first_row_;
  uint32_t table_, weight_at_, x_at_[2];
  Packet x_[kChunks] = {};
  float sums_[kTiles][2][4] = {};
};

}  // namespace manygpu::four_bit

// How Hopper's kernel for many tokens cuts up a product and its shared memory.
//
// A tile is some rows by some tokens. Along K, a step is 64 columns and a box is four steps.
#pragma once

#include "device/stage_ring.h"
#include "device/tensor_map.h"
#include "device/wgmma.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kStepShift = 6, kStepDepth = 1 << kStepShift;  // a line of x; it has one scale
inline constexpr int kBoxSteps = 4;                                 // a line of the weight
inline constexpr int kStepSlices = kBoxLineBytes / kWgmmaDepth;     // products
inline constexpr int kMostWeightStages = 4, kMostXStages = 8;

// A stage's scales lie before its codes: those of the even rows, and then those of the odd rows.
inline constexpr int kOddScalesAt = 2048, kCodesAt = 2 * kOddScalesAt;

// Each is one kernel. A warpgroup takes 64 rows, and more tokens leave registers for fewer groups.
struct TileKind {
  int tokens, most_groups;

  // Few sums are cheaper to scale than the weights are.
  MANYGPU_ANYWHERE constexpr bool scales_sums() const { return tokens <= 80; }
  // Whether there are registers to decode one step while the last is multiplied.
  MANYGPU_ANYWHERE constexpr bool overlaps() const { return tokens <= 32 || most_groups < 4; }
  MANYGPU_ANYWHERE constexpr int x_steps() const { return tokens <= 128 ? 2 : 1; }  // of a stage
};

// From most tokens to fewest. Of two with the same tokens, the second serves only its most groups.
inline constexpr TileKind kTileKinds[] = {{256, 2}, {224, 2}, {192, 3}, {160, 3}, {144, 3},
                                          {128, 3}, {128, 4}, {112, 3}, {112, 4}, {96, 3},
                                          {96, 4},  {80, 3},  {64, 3},  {64, 4},  {48, 3},
                                          {48, 4},  {32, 4},  {24, 4},  {16, 4}};

// The start of shared memory. The weight's stages follow it, and then those of x.
struct alignas(kStageAlignment) WgmmaShared {
  Packet table[256 * kTableEntryBytes / sizeof(Packet)];
  float nested_map[MANYGPU_NESTED_CODES], nested_offset;
  RingBarriers<kMostWeightStages> weights;
  RingBarriers<kMostXStages> x;
};

// The blocks take the first `whole_tiles` in turns. The other tiles are laid end to end, `span`
// steps apart, and each block takes a run of `quota` steps from that line.
struct WgmmaPlan {
  int kind, tokens, groups;
  int token_tiles, tiles, whole_tiles;
  int steps, span, quota;
  int blocks;
  int weight_stages, x_stages;

  MANYGPU_ANYWHERE int rows() const { return groups * kWgmmaRows; }
  MANYGPU_ANYWHERE int warps() const { return groups * (kWarpgroupThreads / kLanes); }
  MANYGPU_ANYWHERE int weight_bytes() const { return kCodesAt + rows() * kBoxLineBytes; }
  MANYGPU_ANYWHERE int x_at() const { return sizeof(WgmmaShared) + weight_stages * weight_bytes(); }
  int x_bytes() const { return kTileKinds[kind].x_steps() * tokens * kBoxLineBytes; }
  int shared_bytes() const { return x_at() + x_stages * x_bytes(); }
};

// The steps of one tile that this block takes.
class Piece {
 public:
  int tile, begin, end;

  MANYGPU_DEVICE explicit Piece(const WgmmaPlan& plan) { take_turn(plan, place()); }

  MANYGPU_DEVICE bool exists() const { return begin < end; }

  MANYGPU_DEVICE void advance(const WgmmaPlan& plan) {
    if (tile < plan.whole_tiles) return take_turn(plan, tile + gridDim.x);
    take_share(plan, tile + 1 - plan.whole_tiles);
  }

  // Neighbouring blocks take other tokens of the same rows, so that the weight is read from cache.
  MANYGPU_DEVICE int token(const WgmmaPlan& plan) const {
    return static_cast<uint32_t>(tile) % plan.token_tiles * plan.tokens;
  }
  MANYGPU_DEVICE int row(const WgmmaPlan& plan) const {
    return static_cast<uint32_t>(tile) / plan.token_tiles * plan.rows();
  }

  // The count of blocks that take the rest of the tile. They are those just before this one.
  MANYGPU_DEVICE int helpers(const WgmmaPlan& plan) const {
    return ceil_div<uint32_t>(plan.steps - end, plan.quota);
  }

 private:
  // Counted backwards, so that a block waits only for blocks that started before it.
  static MANYGPU_DEVICE int place() { return gridDim.x - 1 - blockIdx.x; }

  MANYGPU_DEVICE void take_turn(const WgmmaPlan& plan, int index) {
    tile = index, begin = 0, end = plan.steps;
    if (index < plan.whole_tiles) return;
    take_share(plan, static_cast<uint32_t>(place() * plan.quota) / plan.span);
  }

  MANYGPU_DEVICE void take_share(const WgmmaPlan& plan, int index) {
    const int first = place() * plan.quota - index * plan.span;
    tile = plan.whole_tiles + index;
    begin = max(first, 0);
    end = tile < plan.tiles ? min(first + plan.quota, plan.steps) : 0;
  }
};

// Where the blocks that share a tile leave their sums. Each warp of the grid has a slot.
struct Handover {
  float4* sums;
  uint64_t* flags;
  uint64_t ready;  // what a flag holds once its sums are there
};

struct WgmmaLaunch {
  TensorMap codes, scales, x;
  Tiled tiled;
  WgmmaPlan plan;
  Handover handover;
  int x_bytes_read;      // of a step
  int scale_row_bytes;   // or 0, where the copy engine cannot bring the scales
  int scale_step_shift;  // in a stage, a scale serves 1 << scale_step_shift steps
};

}  // namespace manygpu::four_bit

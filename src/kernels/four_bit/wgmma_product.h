// One warpgroup's product over a piece of a tile.
#pragma once

#include "kernels/four_bit/wgmma_operand.h"

namespace manygpu::four_bit {

template <class T, TileKind kKind>
class PieceProduct {
 public:
  using Sums = float[kKind.tokens / 2];

  MANYGPU_DEVICE PieceProduct(const WgmmaPlan& plan, WgmmaShared& shared, WeightReader& weights)
      : plan_(plan),
        shared_(shared),
        weights_(weights),
        first_x_(wgmma_descriptor(shared_address(&shared) + plan.x_at())) {}

  // Steps go in pairs. Past the end of K, x is zero.
  MANYGPU_DEVICE void add(const Piece& piece, Sums& sums) {
    weights_.begin_box(piece.begin);
    if constexpr (kKind.overlaps()) decode(0);
#pragma unroll 1
    for (int step = piece.begin; step < piece.end; step += 2) {
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        if constexpr (!kKind.overlaps()) decode(odd);
        if (odd && step + 2 < piece.end) begin_pair(step + 2);
        if (odd % kXSteps == 0) shared_.x.filled[x_.stage].wait(x_.lap);
        if constexpr (kKind.scales_sums() || !kKind.overlaps()) {
          add_and_wait(odd, sums);
        } else {
          add_without_pause(odd, odd || step > piece.begin, sums);
        }
        if (odd % kXSteps == kXSteps - 1) x_in_use_ = x_.stage, x_.advance(plan_.x_stages);
      }
    }
    weights_.end_box();
    if constexpr (!kKind.scales_sums() && kKind.overlaps()) {
      wgmma_wait(sums);
      release_x(x_in_use_);
    }
  }

 private:
  static constexpr int kXSteps = kKind.x_steps();

  MANYGPU_DEVICE StepOperand<T>& operand(int odd) { return operands_[kKind.overlaps() ? odd : 0]; }

  MANYGPU_DEVICE void begin_pair(int step) {
    if (step % kBoxSteps != 0) return weights_.begin_second_pair(step);
    weights_.end_box();
    weights_.begin_box(step);
  }

  MANYGPU_DEVICE void load_codes(int odd) {
    for (int half = 0; half < 2; ++half) weights_.load_codes(odd, half);
  }

  MANYGPU_DEVICE void look_up(int odd) {
    for (int half = 0; half < 2; ++half) weights_.look_up(odd, half, operand(odd));
  }

  MANYGPU_DEVICE void decode(int odd) {
    load_codes(odd);
    look_up(odd);
    if constexpr (!kKind.scales_sums()) operand(odd).scale(0), operand(odd).scale(1);
  }

  MANYGPU_DEVICE void issue(int odd, int slice, Sums& sums, bool accumulate = true) {
    constexpr uint32_t kStepBytes = kKind.tokens * kBoxLineBytes;
    const uint32_t step = x_.stage * kXSteps + odd % kXSteps;
    // Only the descriptor's lower word changes, which then stays in one uniform register.
    const uint32_t at = first_x_ + step * (kStepBytes / 16) + slice * (kWgmmaDepth / 16);
    wgmma_add(T{}, sums, operand(odd).slices[slice], wgmma_descriptor(0) | at, accumulate);
  }

  MANYGPU_DEVICE void release_x(int stage) {
    if (lane_index() == 0) shared_.x.emptied[stage].arrive();
  }

  // The other warpgroups keep the tensor cores busy while this one waits.
  MANYGPU_DEVICE void add_and_wait(int odd, Sums& sums) {
    Sums& products = kKind.scales_sums() ? unscaled_ : sums;
    if constexpr (kKind.overlaps()) load_codes(!odd);
    operand(odd).settle();
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kStepSlices; ++i) issue(odd, i, products, i > 0 || !kKind.scales_sums());
    wgmma_commit();
    if constexpr (kKind.overlaps()) {
      look_up(!odd);
      operand(!odd).settle();
    }
    wgmma_wait(products);
    if (odd % kXSteps == kXSteps - 1) release_x(x_.stage);
    if constexpr (kKind.scales_sums()) {
#pragma unroll
      for (int i = 0; i < kKind.tokens / 2; ++i) {
        sums[i] += unscaled_[i] * operand(odd).scales[i / 2 % 2];
      }
    }
  }

  // A product is not issued until the last has begun, so the next step's work goes between them.
  MANYGPU_DEVICE void add_without_pause(int odd, bool follows_a_step, Sums& sums) {
    StepOperand<T>& next = operand(!odd);
    weights_.load_codes(!odd, 0);
    operand(odd).settle();
    wgmma_begin();
    issue(odd, 0, sums);
    wgmma_commit_and_wait<1>();  // for the last step, whose registers and x are then free
    if (odd % kXSteps == 0 && follows_a_step) release_x(x_in_use_);
    weights_.look_up(!odd, 0, next);
    weights_.load_codes(!odd, 1);
    issue(odd, 1, sums);
    weights_.look_up(!odd, 1, next);
    next.scale(0);
    issue(odd, 2, sums);
    next.scale(1);
    issue(odd, 3, sums);
    wgmma_commit();
  }

  const WgmmaPlan& plan_;
  WgmmaShared& shared_;
  WeightReader& weights_;
  uint32_t first_x_;
  RingPosition x_;
  int x_in_use_ = 0;  // the stage that the tensor cores may still be reading
  StepOperand<T> operands_[2];
  Sums unscaled_;
};

}  // namespace manygpu::four_bit

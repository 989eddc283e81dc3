// Turns the stages of codes and scales into the register operand of wgmma.
//
// Lane 4g + t has rows 2g and 2g + 1 of its warp's sixteen, so its results are neighbours in y. Of
// every eight columns it needs those from 2t on, which are byte t of each word of the row.
#pragma once

#include "device/shared_access.h"
#include "kernels/four_bit/scale_prefetch.h"
#include "kernels/four_bit/wgmma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kRowsOfWarp = 16;

// Worked out anew at each call, because the largest tiles have no register to keep it in.
MANYGPU_DEVICE int row_in_warp() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane / 4 * 2;
}

// For scales that the copy engine cannot bring. A lane fetches those of step t, a box ahead.
class ScaleFetch {
 public:
  MANYGPU_DEVICE explicit ScaleFetch(const WgmmaLaunch& launch)
      : weight_(launch.tiled.job.weight), launch_(launch) {}

  // The shuffle tells the compiler that the row is uniform, which saves a register.
  MANYGPU_DEVICE void move_to(int warp_row) { warp_row_ = __shfl_sync(~0u, warp_row, 0); }

  MANYGPU_DEVICE void prefetch(int step) const {
    prefetch_scale(weight_, block_at(lane_index() % 2, step));
  }

  MANYGPU_DEVICE void fetch(int step) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const uint32_t block = block_at(h, step);
      const float* scale = static_cast<const float*>(weight_.absmax) + block;
      if (weight_.nested_absmax) {
        indices_[h] = static_cast<const uint8_t*>(weight_.absmax)[block];
        scale = weight_.nested_absmax + block / MANYGPU_NESTED_BLOCK_SIZE;
      }
      // The rest of the line serves the next boxes.
      asm volatile("ld.global.L2::128B.f32 %0, [%1];" : "=f"(scales_[h]) : "l"(scale) : "memory");
    }
  }

  // To where the copy engine would have put them.
  MANYGPU_DEVICE void store(uint32_t line, const WgmmaShared& shared) const {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float scale = scales_[h];
      if (weight_.nested_absmax) {
        scale = nested_scale(shared.nested_map[indices_[h]], scale, shared.nested_offset);
      }
      shared_at<float>(line + h * kOddScalesAt + lane_index() % kBoxSteps * sizeof(float)) = scale;
    }
    __syncwarp();
  }

 private:
  // Past the end of a row, x is zero and any of the row's own scales will do.
  MANYGPU_DEVICE uint32_t block_at(int h, int step) const {
    const int steps = launch_.plan.steps;
    const int own = min(step + lane_index() % kBoxSteps, steps - 1);
    const uint32_t row = min(warp_row_ + row_in_warp(), static_cast<int>(launch_.tiled.job.n) - 2);
    return ((row + h) * steps + own) >> (weight_.block_shift - kStepShift);
  }

  const Weight& weight_;
  const WgmmaLaunch& launch_;
  int warp_row_ = 0;
  float scales_[2] = {};
  uint32_t indices_[2] = {};
};

// A step's weights, as a lane has them.
template <class T>
struct StepOperand {
  uint32_t slices[kStepSlices][4];
  float scales[2];  // by row

  // Takes the float16 codes of two slices, and rounds once.
  MANYGPU_DEVICE void scale(int half) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      uint32_t& pair = slices[half * 2 + i / 4][i % 4];
      const Float16 low{static_cast<uint16_t>(pair)}, high{static_cast<uint16_t>(pair >> 16)};
      pair = pack_pair<T>(to_float(low) * scales[i % 2], to_float(high) * scales[i % 2]);
    }
  }

  // Keeps the compiler from putting off the work until the products have begun.
  MANYGPU_DEVICE void settle() {
#pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : "+r"(slices[i / 4][i % 4])::"memory");
  }
};

// Goes through a piece two steps at a time. `odd` picks one of them, and `half` two of its slices.
class WeightReader {
 public:
  MANYGPU_DEVICE WeightReader(const WgmmaLaunch& launch, WgmmaShared& shared, int row_in_tile)
      : fetch(launch),
        launch_(launch),
        shared_(shared),
        table_(pinned<uint32_t>(shared_address(shared.table) + lane_index() * sizeof(uint32_t))),
        byte_picker_(pinned<uint32_t>(kTableEntryBytes << 8 * (lane_index() % 4))),
        packet_(shared_address(&shared + 1) + kCodesAt + offset_in_box(row_in_tile, 0)),
        scales_at_(shared_address(&shared + 1) + row_in_tile / 2 * kScaleLineBytes) {}

  MANYGPU_DEVICE bool fetches_scales() const { return launch_.scale_row_bytes == 0; }

  MANYGPU_DEVICE void begin_box(int step) {
    if (fetches_scales()) {
      fetch.store(scales_at_, shared_);
      fetch.fetch(step + kBoxSteps);
    }
    shared_.weights.filled[ring_.stage].wait(ring_.lap);
    pair_ = 0;
    load_scales(step, 0);
  }

  MANYGPU_DEVICE void begin_second_pair(int step) {
    pair_ = kBoxLineBytes / 2;
    load_scales(step, 1);
  }

  MANYGPU_DEVICE void end_box() {
    __syncwarp();
    if (lane_index() == 0) shared_.weights.emptied[ring_.stage].arrive();
    const int last = ring_.stage;
    ring_.advance(launch_.plan.weight_stages);
    const int moved = (ring_.stage - last) * launch_.plan.weight_bytes();
    packet_ += moved, scales_at_ += moved;
  }

  MANYGPU_DEVICE void load_codes(int odd, int half) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      // The first row is even, so the second is one line on, with its packets swapped in pairs.
      const uint32_t packet = packet_ ^ pair_ ^ ((odd * 2 + half) ^ h) * sizeof(Packet);
      codes_[half][h] = shared_at<Packet>(packet + h * kBoxLineBytes);
    }
  }

  template <class T>
  MANYGPU_DEVICE void look_up(int odd, int half, StepOperand<T>& operand) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Packet& codes = codes_[half][i % 2];
      const uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
      const uint32_t entry = __dp4a(words[i / 2], byte_picker_, table_);
      operand.slices[half * 2 + i / 4][i % 4] = shared_at<uint32_t>(entry);
    }
    if (half > 0) return;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      operand.scales[h] = (odd ? scales_[h].y : scales_[h].x) * launch_.tiled.inverse_gain;
    }
  }

  ScaleFetch fetch;

 private:
  // Scales of 128 columns take half a line: the one where they lie in memory.
  MANYGPU_DEVICE uint32_t half_line() const { return launch_.scale_step_shift * sizeof(float2); }

  MANYGPU_DEVICE void load_scales(int step, int pair) {
    const uint32_t even =
        scales_at_ + (step * 2 & half_line()) + pair * (sizeof(float2) - half_line());
    scales_[0] = shared_at<float2>(even);
    scales_[1] = shared_at<float2>((even ^ (launch_.scale_row_bytes & half_line())) + kOddScalesAt);
    if (!launch_.scale_step_shift) return;
    for (float2& two : scales_) two.x = two.y = pair ? two.y : two.x;
  }

  const WgmmaLaunch& launch_;
  WgmmaShared& shared_;
  uint32_t table_, byte_picker_;
  RingPosition ring_;
  uint32_t packet_, scales_at_;  // the first of this lane, in the current stage
  uint32_t pair_;                // where it starts in a line
  float2 scales_[2];             // by row
  Packet codes_[2][2];           // by half, and then by row
};

}  // namespace manygpu::four_bit

// The roles of a block's warps in Hopper's kernel, and the ring of stages between them.
#pragma once

#include "device/async_copy.h"
#include "device/named_barrier.h"
#include "device/tensor_map.h"
#include "kernels/four_bit/mma_block.h"
#include "kernels/four_bit/mma_warp.h"
#include "kernels/four_bit/tma_scales.h"

namespace manygpu::four_bit {

constexpr int kBarriersReady = 1, kMultipliers = 2;  // named barriers
constexpr int kHelperWarps = 1 + kScaleWarps;

struct Maps {
  TensorMap weights, x, scales;
  ScaleSource source;
};

struct Barriers {
  TransferBarrier filled[kMaxStages], emptied[kMaxStages];
};

// A position in the ring of stages.
struct Turn {
  int slot = 0, parity = 0;

  // `steps` is at most `stages`.
  MANYGPU_DEVICE void advance(int steps, int stages) {
    slot += steps;
    if (slot >= stages) slot -= stages, parity ^= 1;
  }
};

struct Block {
  const Tiled& tiled;
  const MmaLayout& layout;
  const Extent& extent;
  char* memory;

  MANYGPU_DEVICE Barriers& barriers() const {
    return *reinterpret_cast<Barriers*>(memory + kBarriersAt);
  }
  MANYGPU_DEVICE char* stage(Turn turn) const {
    return memory + kStagesAt + turn.slot * layout.stage_bytes();
  }
  // The first round passes at once: a new barrier counts as having ended a phase of parity 1.
  MANYGPU_DEVICE void wait_until_emptied(Turn turn) const {
    barriers().emptied[turn.slot].wait(turn.parity ^ 1);
  }

  // A prefetch may go before the wait for the previous kernel: L2 sees whatever that one writes.
  MANYGPU_DEVICE void prepare(const Maps& maps) const {
    prefetch(maps.weights);
    prefetch(maps.x);
    if (maps.source.is_copied) prefetch(maps.scales);
#pragma unroll
    for (int slot = 0; slot < kMaxStages; ++slot) {
      // The copier arrives, and so does each lane that brings scales.
      barriers().filled[slot].init(maps.source.is_copied ? 1 : 1 + kLanes);
      barriers().emptied[slot].init(layout.warps());
    }
    TransferBarrier::publish();
    prefetch_boxes(maps.weights, extent.row, extent.column / kBoxDepth);
    if (maps.source.is_copied) {
      prefetch_boxes(maps.scales, extent.row, maps.source.box_at(extent.column));
    }
  }

  MANYGPU_DEVICE void prefetch_scales(int warp) const {
    const Linear& job = tiled.job;
    const int size = job.weight.nested_absmax ? 1 : sizeof(float);
#pragma unroll 1
    for (int row = warp * kLanes + lane_index(); row < extent.rows; row += kScaleWarps * kLanes) {
      const int64_t block = ((extent.row + row) * job.k + extent.column) >> job.weight.block_shift;
      prefetch_to_l2(static_cast<const char*>(job.weight.absmax) + block * size);
    }
  }

  // What lies past the last row, token or column arrives as zeros, and counts as bytes.
  MANYGPU_DEVICE void copy_stages(const Maps& maps) const {
    const ScaleSource& source = maps.source;
    const int scale_bytes = source.is_copied ? source.boxes * layout.rows() * kScaleLineBytes : 0;
    wait_for_previous_kernel();
    Turn turn;
#pragma unroll 1
    for (int column = extent.column; column < extent.column + extent.depth;
         column += layout.depth()) {
      TransferBarrier& filled = barriers().filled[turn.slot];
      wait_until_emptied(turn);
      filled.arrive_expecting(layout.scales_at() + scale_bytes);
      load_boxes(stage(turn) + layout.weight_bytes(), maps.x, extent.token,
                 column / (kLineBytes / 2), filled);
      load_boxes(stage(turn), maps.weights, extent.row, column / kBoxDepth, filled);
      if (source.is_copied) {
        load_boxes(stage(turn) + layout.scales_at(), maps.scales, extent.row, source.box_at(column),
                   filled);
      }
      turn.advance(1, layout.stages);
    }
  }

  MANYGPU_DEVICE void bring_scales(int first_stage) const {
    // With more warps than stages, one could mistake an older phase for the one that it waits for.
    const int warps = min(kScaleWarps, layout.stages);
    if (first_stage >= warps) return;
    wait_for_previous_kernel();
    const Weight& weight = tiled.job.weight;
    const uint32_t map = shared_address(memory + kNestedMapAt + first_stage * kNestedMapBytes);
    float offset = 0;
    if (weight.nested_absmax) {
#pragma unroll
      for (int i = 0; i < MANYGPU_NESTED_CODES; i += kLanes) {
        copy_4_async(map + (i + lane_index()) * sizeof(float),
                     weight.nested_map + i + lane_index());
      }
      commit_copies();
      offset = nested_offset(weight);
    }
    ScaleFetcher fetcher(tiled.job, layout, extent);
    Turn turn{.slot = first_stage};
#pragma unroll 1
    for (int column = first_stage * layout.depth(); column < extent.depth;
         column += warps * layout.depth()) {
      fetcher.fetch(column, map, offset);
      wait_until_emptied(turn);
      fetcher.store(shared_address(stage(turn)));
      barriers().filled[turn.slot].arrive();
      turn.advance(warps, layout.stages);
    }
    wait_for_copies<0>();
  }

  // Waits for the warps that multiply, and not for the helpers.
  MANYGPU_DEVICE void meet() const { meet_at_named_barrier(kMultipliers, layout.warps() * kLanes); }

  template <Reading kReading, class Product>
  MANYGPU_DEVICE void add_stages(Product& product, const ScaleSource& source,
                                 uint32_t table) const {
    ScaleReader<kReading> scales(layout, source, product.first_row(), product.first_column());
    const int end = pinned(extent.column + extent.depth);
    const int stage_bytes = pinned(layout.stage_bytes()), depth = pinned(layout.depth());
    const int is_first_lane = pinned<int>(lane_index() == 0);
    Barriers& ring = shared_at<Barriers>(table + kBarriersAt);
    Turn turn;
    // Only a last stage can end before this warp's columns, and nothing waits to refill that.
#pragma unroll 1
    for (int column = extent.column + product.first_column(); column < end; column += depth) {
      const uint32_t stage = table + kStagesAt + turn.slot * stage_bytes;
      ring.filled[turn.slot].wait(turn.parity);
      product.template add_stage<true>(
          stage, [&](int block) { return scales.of_block(stage, column, block); });
      __syncwarp();
      if (is_first_lane) ring.emptied[turn.slot].arrive();
      turn.advance(1, layout.stages);
    }
  }

  template <class T, int kTiles>
  MANYGPU_DEVICE void multiply(const ScaleSource& source) const {
    fill_table(tiled, reinterpret_cast<Packet*>(memory), layout.warps());
    const uint32_t table = pinned(shared_address(memory));
    WarpProduct<T, kTiles, 64> product(layout, extent.tokens, table);
    meet();
    if constexpr (kTiles == 8) {  // there are no registers to keep a scale in
      add_stages<Reading::each>(product, source, table);
    } else if (source.shift == kScaleBlockShift) {
      add_stages<Reading::pair>(product, source, table);
    } else {
      add_stages<Reading::one_for_both>(product, source, table);
    }
    let_next_kernel_start();
    float* sums = reinterpret_cast<float*>(memory + kStagesAt);
    meet();
    product.store(sums);
    meet();
    write_sums(tiled, layout, extent, sums);
  }
};

}  // namespace manygpu::four_bit

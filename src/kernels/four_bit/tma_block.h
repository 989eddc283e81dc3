// The roles of a block's warps in Hopper's kernel, and the ring of stages between them.
#pragma once

#include "device/async_copy.h"
#include "device/named_barrier.h"
#include "device/stage_ring.h"
#include "device/tensor_map.h"
#include "kernels/four_bit/mma_block.h"
#include "kernels/four_bit/mma_warp.h"
#include "kernels/four_bit/scale_prefetch.h"
#include "kernels/four_bit/tma_scale_fetcher.h"

namespace manygpu::four_bit {

constexpr int kBarriersReady = 1, kMultipliers = 2;  // named barriers
constexpr int kHelperWarps = 1 + kScaleWarps;

// Whether the warps have registers to spare for what eases the copy engine's work: they read scales
// as it leaves them, and a stage has only the tokens that exist, as zeros are slow to fill in.
MANYGPU_ANYWHERE constexpr bool has_spare_registers(int tiles) { return tiles < 8; }

struct Maps {
  TensorMap weights, x, scales;
  ScaleSource source;
};

using Barriers = RingBarriers<kMaxStages>;

struct Block {
  const Tiled& tiled;
  const MmaLayout& layout;
  const Extent& extent;
  char* memory;

  MANYGPU_DEVICE Barriers& barriers() const {
    return *reinterpret_cast<Barriers*>(memory + kBarriersAt);
  }
  MANYGPU_DEVICE char* stage(RingPosition ring) const {
    return memory + kStagesAt + ring.stage * layout.stage_bytes();
  }

  // A prefetch may go before the wait for the previous kernel: L2 sees whatever that one writes.
  MANYGPU_DEVICE void prepare(const Maps& maps) const {
    prefetch(maps.weights);
    prefetch(maps.x);
    const bool is_copied = maps.source.is_copied;
    if (is_copied) prefetch(maps.scales);
    // Where lanes store the scales, every lane on both sides arrives, as racecheck requires.
    barriers().init(layout.warps() * (is_copied ? 1 : kLanes), is_copied ? 1 : 1 + kLanes);
    prefetch_boxes(maps.weights, extent.row, extent.column / kBoxDepth);
    if (is_copied) prefetch_box(maps.scales, extent.row, maps.source.piece_at(extent.column));
  }

  MANYGPU_DEVICE void prefetch_scales(int warp) const {
    const Linear& job = tiled.job;
    if (warp == kScaleWarps - 1) prefetch_nested_map(job.weight);
#pragma unroll 1
    for (int row = warp * kLanes + lane_index(); row < extent.rows; row += kScaleWarps * kLanes) {
      const int64_t block = ((extent.row + row) * job.k + extent.column) >> job.weight.block_shift;
      prefetch_scale(job.weight, block);
    }
  }

  // What lies past the last row, token or column arrives as zeros, and counts as bytes.
  MANYGPU_DEVICE void copy_stages(const Maps& maps) const {
    const ScaleSource& source = maps.source;
    const int scale_bytes = source.is_copied ? layout.rows() * source.line_bytes : 0;
    wait_for_previous_kernel();
    RingPosition ring;
#pragma unroll 1
    for (int column = extent.column; column < extent.column + extent.depth;
         column += layout.depth()) {
      TransferBarrier& filled = barriers().begin_filling(ring, layout.scales_at() + scale_bytes);
      // The weights go first, since they come from memory and x from the cache.
      load_boxes(stage(ring), maps.weights, extent.row, column / kBoxDepth, filled);
      load_boxes(stage(ring) + layout.weight_bytes(), maps.x, extent.token,
                 column / (kLineBytes / 2), filled);
      if (source.is_copied) {
        load_box(stage(ring) + layout.scales_at(), maps.scales, extent.row, source.piece_at(column),
                 filled);
      }
      ring.advance(layout.stages);
    }
  }

  template <int kTiles>
  MANYGPU_DEVICE void bring_scales(int first_stage) const {
    // With more warps than stages, one could mistake an older phase for the one that it waits for.
    const int warps = min(kScaleWarps, layout.stages);
    if (first_stage >= warps) return;
    ScaleFetcher fetcher(tiled.job, layout, extent);
    const Weight& weight = tiled.job.weight;
    const uint32_t map = shared_address(memory + kNestedMapAt + first_stage * kNestedMapBytes);
    float offset = 0;
    if (weight.nested_absmax) {
      // Before the branch, ptxas would move this ahead of the fetcher's set-up.
      wait_for_previous_kernel();
#pragma unroll
      for (int i = 0; i < MANYGPU_NESTED_CODES; i += kLanes) {
        copy_4_async(map + (i + lane_index()) * sizeof(float),
                     weight.nested_map + i + lane_index());
      }
      commit_copies();
      offset = nested_offset(weight);
    }
    wait_for_previous_kernel();
    RingPosition ring{.stage = first_stage};
#pragma unroll 1
    for (int column = first_stage * layout.depth(); column < extent.depth;
         column += warps * layout.depth()) {
      fetcher.fetch<!has_spare_registers(kTiles)>(column);
      if (weight.nested_absmax) {
        // Only now, so that the map and the first indices travel together.
        wait_for_copies<0>();
        __syncwarp();
        fetcher.decode_nested(map, offset);
      }
      barriers().wait_until_free(ring);
      fetcher.store(shared_address(stage(ring)));
      barriers().filled[ring.stage].arrive();
#pragma unroll 1
      for (int i = 0; i < warps; ++i) ring.advance(layout.stages);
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
    const int is_first_lane = pinned<int>(lane_index() == 0);
    Barriers& barriers = shared_at<Barriers>(table + kBarriersAt);
    meet();
    RingPosition ring;
    // Only a last stage can end before this warp's columns, and nothing waits to refill that.
#pragma unroll 1
    for (int left = extent.depth - product.first_column(); left > 0; left -= layout.depth()) {
      const uint32_t stage = table + kStagesAt + ring.stage * layout.stage_bytes();
      barriers.filled[ring.stage].wait(ring.lap);
      product.template add_stage<true>(
          stage, [&](int block) { return scales.of_block(stage, end - left, block); });
      constexpr bool kAllArrive = kReading == Reading::fetched;
      if (!kAllArrive) __syncwarp();
      if (kAllArrive || is_first_lane) barriers.emptied[ring.stage].arrive();
      ring.advance(layout.stages);
    }
  }

  template <class T, int kTiles>
  MANYGPU_DEVICE void multiply(const ScaleSource& source) const {
    fill_table(tiled, reinterpret_cast<Packet*>(memory), layout.warps());
    const uint32_t table = pinned(shared_address(memory));
    WarpProduct<T, kTiles, 64, has_spare_registers(kTiles)> product(layout, extent.tokens, table);
    if (!has_spare_registers(kTiles) || !source.is_copied) {
      add_stages<Reading::fetched>(product, source, table);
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

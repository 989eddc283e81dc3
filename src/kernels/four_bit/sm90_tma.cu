// Hopper's product. The warps that multiply do nothing else, and never wait for each other: one
// more warp drives the copy engine, and a few take turns to bring the scales that it cannot.
#include "backends/cuda/tensor_map.h"
#include "kernels/four_bit/mma_plan.h"
#include "kernels/four_bit/tma_block.h"

namespace manygpu::four_bit {

// The threads that a multiprocessor must have registers for. Blocks of one tile may pair up.
constexpr int resident_threads(int tiles) {
  const int warps =
      tiles == 1 ? 2 * (kMostPairedWarps + kHelperWarps) : most_warps_for(tiles) + kHelperWarps;
  return warps * kLanes;
}

template <class T, int kTiles>
__global__ void __launch_bounds__(resident_threads(kTiles))
    four_bit_linear_tma(MANYGPU_IN_PLACE Maps maps, MANYGPU_IN_PLACE Tiled tiled,
                        MANYGPU_IN_PLACE MmaLayout layout, MANYGPU_IN_PLACE Grid grid) {
  extern __shared__ __align__(kStageAlignment) char stage_memory[];
  const Extent extent(tiled, grid);
  const Block block{tiled, layout, extent, stage_memory};
  const int helper = __shfl_sync(~0u, wave_index(), 0) - layout.warps();
  // The copying warp only announces the barriers, so that the first copies leave at once.
  if (helper == 0) {
    if (lane_index() == 0) block.prepare(maps);
    __syncwarp();
    arrive_at_named_barrier(kBarriersReady, blockDim.x);
    if (lane_index() == 0) block.copy_stages(maps);
    return;
  }
  if (helper > 0) block.prefetch_scales(helper - 1);
  meet_at_named_barrier(kBarriersReady, blockDim.x);
  // These touch global memory only after a stage, which the helpers fill after their wait.
  if (helper < 0) return block.multiply<T, kTiles>(maps.source);
  block.bring_scales<kTiles>(helper - 1);
}

// Only Hopper has been measured; its capability stands for it here.
bool supports_tma(const Device& device, const Linear& job) {
  return device.has(arch::capability::wgmma) && job.weight.block_shift >= kScaleBlockShift &&
         job.k % kBoxDepth == 0 && std::max(job.m, job.n) <= INT32_MAX &&
         is_packet_aligned(job.weight.absmax);
}

template <class T>
static void launch_tma(const Queue& queue, const Maps& maps, const Tiled& tiled,
                       const MmaPlan& plan, const Grid& grid) {
  const MmaLayout& layout = plan.layout;
  const int helpers = maps.source.is_copied ? 1 : kHelperWarps;
  const LaunchShape shape{.blocks = grid.blocks,
                          .threads = (layout.warps() + helpers) * kLanes,
                          .shared_bytes = plan.shared_bytes,
                          .starts_early = starts_early(queue)};
  with_tiles(plan.tiles, [&](auto tiles) {
    queue.launch<four_bit_linear_tma<T, tiles.value>>(shape, maps, tiled, layout, grid);
  });
}

static void map_scales(const Linear& job, const MmaPlan& plan, Maps& maps) {
  const MmaLayout& layout = plan.layout;
  const Weight& weight = job.weight;
  const int64_t row_bytes = (job.k >> weight.block_shift) * sizeof(float);
  maps.source = {.is_copied = false};
  if (weight.nested_absmax || weight.block_shift > kScaleBlockShift + 1 ||
      row_bytes % kScaleLineBytes != 0 || !has_spare_registers(plan.tiles)) {
    return;
  }
  maps.source = {.is_copied = true, .shift = weight.block_shift};
  maps.source.line_bytes = std::max(maps.source.piece_at(layout.depth()), +kScaleLineBytes);
  runtime::encode_tensor_map(&maps.scales, {.data = weight.absmax,
                                            .element_bytes = 1,
                                            .rows = job.n,
                                            .columns = row_bytes,
                                            .row_bytes = row_bytes,
                                            .box_rows = layout.rows(),
                                            .line_bytes = maps.source.line_bytes,
                                            .fetched_bytes = 64});
}

static Maps maps_for(const Linear& job, const MmaPlan& plan) {
  const MmaLayout& layout = plan.layout;
  const auto encode = [](TensorMap& map, const void* data, int64_t rows, int64_t row_bytes,
                         int box_rows, int stage_row_bytes) {
    runtime::encode_tensor_map(&map, {.data = data,
                                      .element_bytes = 1,
                                      .rows = rows,
                                      .columns = row_bytes,
                                      .row_bytes = row_bytes,
                                      .box_rows = box_rows,
                                      .boxes = stage_row_bytes / kLineBytes});
  };
  Maps maps;
  encode(maps.weights, job.weight.packed, job.n, job.k / 2, layout.rows(), layout.depth() / 2);
  encode(maps.x, job.x, job.m, job.k * 2, layout.tokens, layout.depth() * 2);
  map_scales(job, plan, maps);
  return maps;
}

// Measured on an H100 and an H200. Pairs of blocks with small stages start soonest, but the larger
// pairs lose their lead with more tokens, and over a long K.
static MmaChoices choices_for(const Device& device, const Linear& job) {
  if (job.m > kTileTokens || job.k <= 1024) return {};
  const int64_t row_warps_per_unit = ceil_div<int64_t>(job.n, kWarpRows * device.compute_units);
  const bool is_long = job.k > 8192;
  if (row_warps_per_unit == 2) {
    // If few multiprocessors get a pair, the others would be idle for long.
    if (is_long && 2 * job.n < 3 * kWarpRows * device.compute_units) return {};
    return {.warps = 4, .row_warps = 1, .splits = 1, .stages = job.m < 4 ? 4 : 3};
  }
  if (row_warps_per_unit != 4) return {};
  if (is_long) return {.row_warps = 4, .splits = 1};
  if (job.m <= 2) return {.warps = 4, .row_warps = 2, .splits = 1, .stages = 4};
  return {};
}

void run_tma(const Queue& queue, const Linear& job) {
  queue.name_variant("tma");
  MmaPlan plan = plan_mma(queue, job, choices_for(queue.device(), job));
  if (has_spare_registers(plan.tiles))
    plan.layout.tokens = std::min<int64_t>(plan.layout.tokens, job.m);
  const Tiled tiled = begin_tiled(queue, job, plan.layout.depth(), plan.splits);
  const Maps maps = maps_for(job, plan);
  const auto launch = job.type == MANYGPU_BFLOAT16 ? launch_tma<BFloat16> : launch_tma<Float16>;
  for_each_grid(job, plan.layout.tokens, plan.layout.rows(), plan.splits,
                [&](const Grid& grid) { launch(queue, maps, tiled, plan, grid); });
  finish_tiled<arch::capability::wgmma>(queue, tiled, plan.splits);
}

}  // namespace manygpu::four_bit

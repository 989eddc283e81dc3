// The product on NVIDIA's tensor cores. Stages of weights, x and scales stream through shared
// memory.
#include "device/early_launch.h"
#include "kernels/four_bit/mma_block.h"
#include "kernels/four_bit/mma_loader.h"
#include "kernels/four_bit/mma_plan.h"
#include "kernels/four_bit/mma_warp.h"

namespace manygpu::four_bit {

MANYGPU_DEVICE void wait_for_oldest_stage(int stages) {
  static_assert(kMaxStages == 5);
  if (stages == 2) return wait_for_copies<0>();
  if (stages == 3) return wait_for_copies<1>();
  if (stages == 4) return wait_for_copies<2>();
  wait_for_copies<3>();
}

template <class T, int kTiles, int kScaleWidth>
__global__ void __launch_bounds__(most_warps_for(kTiles) * kLanes)
    four_bit_linear_mma(MANYGPU_IN_PLACE Tiled tiled, MANYGPU_IN_PLACE MmaLayout layout,
                        MANYGPU_IN_PLACE Grid grid) {
  extern __shared__ __align__(128) char memory[];
  const uint32_t table = pinned(shared_address(memory)), nested_map = table + kNestedMapAt;
  const Extent extent(tiled, grid);
  StageLoader<kScaleWidth> loader(tiled.job, layout, extent);
  WarpProduct<T, kTiles, kScaleWidth> product(layout, extent.tokens, table);
  const int stage_bytes = layout.stage_bytes(), ahead = (layout.stages - 1) * layout.depth();
  const uint32_t scales_at = pinned<uint32_t>(layout.four_scales_at(
      product.first_column() / kScaleWidth, product.first_row(), lane_index() / 4));

  wait_for_previous_kernel();
  float offset = 0;
  if (loader.is_nested()) {
    offset = nested_offset(tiled.job.weight);
    loader.fetch_nested(0);
#pragma unroll 1
    for (int i = threadIdx.x; i < MANYGPU_NESTED_CODES; i += blockDim.x) {
      copy_4_async(nested_map + i * sizeof(float), tiled.job.weight.nested_map + i);
    }
  }
  uint32_t filling = table + kStagesAt, using_now = filling;
#pragma unroll 1
  for (int column = 0; column < ahead; column += layout.depth(), filling += stage_bytes) {
    if (column < extent.depth) loader.load(filling, column);
    commit_copies();
  }
  fill_table(tiled, reinterpret_cast<Packet*>(memory), layout.warps());
  wait_for_oldest_stage(layout.stages);
  if (loader.is_nested()) __syncthreads();  // for the map

  const uint32_t end = filling + stage_bytes;
#pragma unroll 1
  for (int column = 0; column < extent.depth; column += layout.depth()) {
    if (loader.is_nested()) {
      loader.decode_nested(using_now, column, nested_map, offset);
      loader.fetch_nested(column + layout.depth());
    }
    __syncthreads();
    if (column + ahead < extent.depth) loader.load(filling, column + ahead);
    commit_copies();
    product.template add_stage<kTiles != 2>(using_now, [&](int block) {
      return shared_at<float4>(using_now + scales_at + block * layout.pitch() * 4);
    });
    filling = using_now;
    using_now = using_now + stage_bytes == end ? table + kStagesAt : using_now + stage_bytes;
    wait_for_oldest_stage(layout.stages);
  }
  let_next_kernel_start();

  __syncthreads();
  product.store(reinterpret_cast<float*>(memory + kStagesAt));
  __syncthreads();
  write_sums(tiled, layout, extent, reinterpret_cast<const float*>(memory + kStagesAt));
}

bool supports_mma(const Device& device, const Linear& job) {
  // Nested scales are copied in aligned words.
  const bool whole_words =
      !job.weight.nested_absmax ||
      (block_count(job.weight) | reinterpret_cast<uintptr_t>(job.weight.absmax)) % 4 == 0;
  return device.has(arch::capability::mma) && whole_words;
}

template <class T>
static void launch_mma(const Queue& queue, const Tiled& tiled, const MmaPlan& plan,
                       const Grid& grid) {
  const MmaLayout& layout = plan.layout;
  const LaunchShape shape{.blocks = grid.blocks,
                          .threads = layout.warps() * kLanes,
                          .shared_bytes = plan.shared_bytes,
                          .starts_early = starts_early(queue)};
  if (layout.scale_width == 32) {
    return queue.launch<four_bit_linear_mma<T, kNarrowTiles, 32>>(shape, tiled, layout, grid);
  }
  with_tiles(plan.tiles, [&](auto tiles) {
    queue.launch<four_bit_linear_mma<T, tiles.value, 64>>(shape, tiled, layout, grid);
  });
}

void run_mma(const Queue& queue, const Linear& job) {
  queue.name_variant("mma");
  MmaPlan plan = plan_mma(queue, job);
  const Tiled tiled = begin_tiled(queue, job, plan.layout.depth(), plan.splits);
  const auto launch = job.type == MANYGPU_BFLOAT16 ? launch_mma<BFloat16> : launch_mma<Float16>;
  for_each_grid(job, plan.layout.tokens, plan.layout.rows(), plan.splits,
                [&](const Grid& grid) { launch(queue, tiled, plan, grid); });
  finish_tiled<arch::capability::mma>(queue, tiled, plan.splits);
}

}  // namespace manygpu::four_bit

// Hopper's product for many tokens. Each block stays resident and takes piece after piece. Two
// threads keep the copy engine filling a ring of weights and a ring of x. Each warpgroup decodes 64
// rows into registers, just ahead of the tensor cores, which read x from shared memory.
#include "backends/cuda/tensor_map.h"
#include "device/named_barrier.h"
#include "kernels/four_bit/mma_block.h"
#include "kernels/four_bit/wgmma_plan.h"
#include "kernels/four_bit/wgmma_product.h"
#include "kernels/four_bit/wgmma_sums.h"

namespace manygpu::four_bit {

// The copying warps come as a whole warpgroup, which gives up most of its registers to the others.
MANYGPU_ANYWHERE constexpr int threads_for(int groups) { return (groups + 1) * kWarpgroupThreads; }
MANYGPU_ANYWHERE constexpr int copying_registers(int groups) { return groups == 2 ? 40 : 32; }
MANYGPU_ANYWHERE constexpr int multiplying_registers(int groups) {
  const int at_launch = 65536 / threads_for(groups) / 8 * 8;
  return (at_launch * (groups + 1) - copying_registers(groups)) / groups / 8 * 8;
}

// The warps that multiply meet here. The two that copy only announce their rings, and go on.
constexpr int kReady = 1;
MANYGPU_DEVICE int threads_at_start(const WgmmaPlan& plan) { return (plan.warps() + 2) * kLanes; }

template <int kStages>
MANYGPU_DEVICE void announce(RingBarriers<kStages>& ring, const WgmmaPlan& plan) {
  if (lane_index() == 0) ring.init(plan.warps());
  __syncwarp();
  arrive_at_named_barrier(kReady, threads_at_start(plan));
}

// The map of the scales has two rows of the weight in each of its own, and boxes start at multiples
// of 16 bytes.
MANYGPU_DEVICE int scale_column(const WgmmaLaunch& launch, int odd, int step) {
  const int byte = odd * launch.scale_row_bytes + (step >> launch.scale_step_shift) * sizeof(float);
  return byte & -kScaleLineBytes;
}

// A prefetch may go before the wait for the previous kernel: L2 sees whatever that one writes.
MANYGPU_DEVICE void prefetch_weights(const WgmmaLaunch& launch) {
  const Piece piece(launch.plan);
  const int row = piece.row(launch.plan);
  prefetch_box(launch.codes, row, piece.begin * (kStepDepth / 2));
  if (!launch.scale_row_bytes) return;
  for (int odd = 0; odd < 2; ++odd) {
    prefetch_box(launch.scales, row / 2, scale_column(launch, odd, piece.begin));
  }
}

MANYGPU_DEVICE void copy_weights(const WgmmaLaunch& launch, WgmmaShared& shared) {
  const WgmmaPlan& plan = launch.plan;
  const int bytes = plan.rows() * (kBoxLineBytes + (launch.scale_row_bytes ? kScaleLineBytes : 0));
  Piece piece(plan);
  RingPosition ring;
  wait_for_previous_kernel();
#pragma unroll 1
  for (; piece.exists(); piece.advance(plan)) {
    const int row = piece.row(plan);
#pragma unroll 1
    for (int step = piece.begin; step < piece.end; step += kBoxSteps) {
      char* stage = reinterpret_cast<char*>(&shared + 1) + ring.stage * plan.weight_bytes();
      TransferBarrier& filled = shared.weights.begin_filling(ring, bytes);
      load_box(stage + kCodesAt, launch.codes, row, step * (kStepDepth / 2), filled);
      if (launch.scale_row_bytes) {
        for (int odd = 0; odd < 2; ++odd) {
          load_box(stage + odd * kOddScalesAt, launch.scales, row / 2,
                   scale_column(launch, odd, step), filled);
        }
      }
      ring.advance(plan.weight_stages);
    }
  }
}

template <TileKind kKind>
MANYGPU_DEVICE void copy_x(const WgmmaLaunch& launch, WgmmaShared& shared) {
  constexpr int kSteps = kKind.x_steps(), kStepBytes = kKind.tokens * kBoxLineBytes;
  const WgmmaPlan& plan = launch.plan;
  char* stages = reinterpret_cast<char*>(&shared) + plan.x_at();
  prefetch(launch.x);
  Piece piece(plan);
  RingPosition ring;
  wait_for_previous_kernel();
#pragma unroll 1
  for (; piece.exists(); piece.advance(plan)) {
    const int token = piece.token(plan);
#pragma unroll 1
    for (int step = piece.begin; step < round_up(piece.end, 2); step += kSteps) {
      TransferBarrier& filled = shared.x.begin_filling(ring, kSteps * launch.x_bytes_read);
      for (int i = 0; i < kSteps; ++i) {
        load_box(stages + (ring.stage * kSteps + i) * kStepBytes, launch.x, token,
                 (step + i) * kBoxLineBytes, filled);
      }
      ring.advance(plan.x_stages);
    }
  }
}

// By the first warpgroup. Every load is under way before the first store.
MANYGPU_DEVICE void share_nested_map(const Weight& weight, WgmmaShared& shared) {
  static_assert(MANYGPU_NESTED_CODES == 2 * kWarpgroupThreads);
  if (!weight.nested_absmax || threadIdx.x >= kWarpgroupThreads) return;
  const int low = threadIdx.x, high = low + kWarpgroupThreads;
  const float values[] = {weight.nested_map[low], weight.nested_map[high], nested_offset(weight)};
  shared.nested_map[low] = values[0];
  shared.nested_map[high] = values[1];
  if (low == 0) shared.nested_offset = values[2];
}

template <class T, TileKind kKind>
MANYGPU_DEVICE void multiply(const WgmmaLaunch& launch, WgmmaShared& shared, int warp) {
  const WgmmaPlan& plan = launch.plan;
  const Linear& job = launch.tiled.job;
  const int warp_row = warp * kRowsOfWarp, slot = blockIdx.x * plan.warps() + warp;
  WeightReader weights(launch, shared, warp_row + row_in_warp());
  PieceProduct<T, kKind> product(plan, shared, weights);
  Piece piece(plan);
  if (weights.fetches_scales()) {
    weights.fetch.move_to(piece.row(plan) + warp_row);
    weights.fetch.prefetch(piece.begin);
  }
  fill_table(launch.tiled, shared.table, plan.warps());
  wait_for_previous_kernel();
  // The next kernel's blocks can then get ready on the multiprocessors that this one leaves free.
  let_next_kernel_start();
  if (weights.fetches_scales()) weights.fetch.fetch(piece.begin);
  share_nested_map(job.weight, shared);
  // Nothing depends on this, but a checker would see the wait read what nothing wrote.
  if (launch.handover.flags && lane_index() == 0) launch.handover.flags[slot] = 0;
  meet_at_named_barrier(kReady, threads_at_start(plan));

#pragma unroll 1
  while (piece.exists()) {
    float sums[kKind.tokens / 2] = {};
    product.add(piece, sums);
    const Piece done = piece;
    piece.advance(plan);
    if (weights.fetches_scales() && piece.exists()) {
      weights.fetch.move_to(piece.row(plan) + warp_row);
      weights.fetch.fetch(piece.begin);
    }
    if (done.begin > 0) {
      hand_over(launch.handover, slot, sums);
    } else {
      if (done.end < plan.steps) {
        take_over(launch.handover, slot, plan.warps(), done.helpers(plan), sums);
      }
      write_tile<T>(job, done.token(plan), done.row(plan) + warp_row + row_in_warp(), sums);
    }
    __syncwarp();  // or the compiler takes the whole loop for divergent
  }
}

template <class T, int kTokens, int kMostGroups>
__global__ void __launch_bounds__(threads_for(kMostGroups), 1)
    four_bit_linear_wgmma(MANYGPU_IN_PLACE WgmmaLaunch launch) {
  constexpr TileKind kKind{kTokens, kMostGroups};
  extern __shared__ __align__(kStageAlignment) char wgmma_memory[];
  auto& shared = *reinterpret_cast<WgmmaShared*>(wgmma_memory);
  const int warp = __shfl_sync(~0u, wave_index(), 0);  // tells the compiler that it is uniform
  const int copier = warp - launch.plan.warps();
  if (copier < 0) {
    grow_registers<multiplying_registers(kMostGroups)>();
    return multiply<T, kKind>(launch, shared, warp);
  }
  shrink_registers<copying_registers(kMostGroups)>();
  if (copier == 0) {
    announce(shared.weights, launch.plan);
    if (lane_index() == 0) copy_weights(launch, shared);
  } else if (copier == 1) {
    announce(shared.x, launch.plan);
    if (lane_index() == 0) copy_x<kKind>(launch, shared);
  } else if (copier == 2 && lane_index() == 0) {
    prefetch_weights(launch);
  } else if (copier == 3) {
    prefetch_nested_map(launch.tiled.job.weight);
  }
}

// Results leave in pairs of rows. The copy engine's coordinates, the count of tiles and the index
// of a scale have 32 bits.
bool supports_wgmma(const Device& device, const Linear& job) {
  constexpr int64_t kLongestSide = 1 << 29, kMostElements = int64_t{1} << 36;
  return device.has(arch::capability::wgmma) && !has_narrow_scales(job) && job.n % 2 == 0 &&
         reinterpret_cast<uintptr_t>(job.y) % 4 == 0 && std::max(job.m, job.n) <= kLongestSide &&
         std::max(job.m, job.k) * job.n <= kMostElements;
}

// The time of dequantising and then cuBLAS was fitted on an H100 and an H200, in microseconds.
bool beats_dense_product(const Queue& queue, const Linear& job) {
  const float dense = 4.9f + 1e-6f * job.n * job.k * (0.7f + 0.0024f * job.m);
  return estimated_time(job, cheapest_plan(queue, job)) < dense;
}

static runtime::BoxedMatrix bytes_at(const void* data, int64_t rows, int64_t row_bytes,
                                     int box_rows) {
  return {.data = data,
          .element_bytes = 1,
          .rows = rows,
          .columns = row_bytes,
          .row_bytes = row_bytes,
          .box_rows = box_rows};
}

// Loads by the lanes compete with the look-ups, so the copy engine brings the scales where it can.
static void map_scales(WgmmaLaunch& launch) {
  const Linear& job = launch.tiled.job;
  const Weight& weight = job.weight;
  if (weight.nested_absmax || weight.block_shift > kStepShift + 1 ||
      launch.plan.steps % kBoxSteps != 0 || !is_packet_aligned(weight.absmax)) {
    return;
  }
  launch.scale_step_shift = weight.block_shift - kStepShift;
  launch.scale_row_bytes = (job.k >> weight.block_shift) * sizeof(float);
  auto matrix =
      bytes_at(weight.absmax, job.n / 2, 2 * launch.scale_row_bytes, launch.plan.rows() / 2);
  matrix.line_bytes = kScaleLineBytes;
  matrix.fetched_bytes = 64;
  runtime::encode_tensor_map(&launch.scales, matrix);
}

template <class T, int kIndex = 0>
static void launch_wgmma(const Queue& queue, const WgmmaLaunch& launch) {
  constexpr TileKind kKind = kTileKinds[kIndex];
  const WgmmaPlan& plan = launch.plan;
  if constexpr (kIndex + 1 < std::ssize(kTileKinds)) {
    if (plan.kind != kIndex) return launch_wgmma<T, kIndex + 1>(queue, launch);
  }
  queue.launch<four_bit_linear_wgmma<T, kKind.tokens, kKind.most_groups>>(
      {.blocks = plan.blocks,
       .threads = threads_for(plan.groups),
       .shared_bytes = plan.shared_bytes(),
       .starts_early = starts_early(queue)},
      launch);
}

void run_wgmma(const Queue& queue, const Linear& job) {
  queue.name_variant("wgmma");
  const WgmmaPlan plan = plan_wgmma(queue, job);
  WgmmaLaunch launch{.tiled = {.job = job}, .plan = plan, .handover = begin_handover(queue, plan)};
  // Codes that are scaled in float32 can come from a table in the finer type.
  set_codes(launch.tiled, kTileKinds[plan.kind].scales_sums() ? job.type : MANYGPU_FLOAT16);
  auto codes = bytes_at(job.weight.packed, job.n, job.k / 2, plan.rows());
  codes.fetched_bytes = 128;  // more would delay the first stage
  runtime::encode_tensor_map(&launch.codes, codes);
  map_scales(launch);
  // Filling lines with zeros is slower than reading them, so the box ends where x does. The sums
  // of the lines that are left as they were are never stored.
  const int tokens_read = std::min<int64_t>(plan.tokens, job.m);
  launch.x_bytes_read = tokens_read * kBoxLineBytes;
  runtime::encode_tensor_map(&launch.x, bytes_at(job.x, job.m, job.k * 2, tokens_read));
  job.type == MANYGPU_BFLOAT16 ? launch_wgmma<BFloat16>(queue, launch)
                               : launch_wgmma<Float16>(queue, launch);
}

}  // namespace manygpu::four_bit

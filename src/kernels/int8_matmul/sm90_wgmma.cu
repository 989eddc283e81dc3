// Hopper. Each block stays resident and takes tile after tile: one thread keeps the copy engine
// filling a ring of stages, and warpgroups multiply them. Sharing B across a cluster of two
// blocks measured no faster on an H200.
#include "backends/cuda/tensor_map.h"
#include "device/early_launch.h"
#include "device/stage_ring.h"
#include "device/wgmma.h"
#include "kernels/int8_matmul/sm90_writer.h"

namespace manygpu::int8_matmul {

constexpr int kMaxStages = 8;
constexpr int kWarpsPerGroup = kWarpgroupThreads / kWaveSize;

struct Plan {
  TensorMap a, b;
  Destination destination;
  TileOrder order;
  int steps;  // along K, of one line of a box each
  int step_bytes;
  int stages;
};

using Barriers = RingBarriers<kMaxStages>;

// Shared memory holds the stages, then the writers' boxes, then the barriers.
template <int kGroupCount, int kColumnCount, int kHeld>
struct Shape {
  static constexpr int kGroups = kGroupCount, kColumns = kColumnCount;
  static constexpr int kRows = kGroups * kWgmmaRows;
  static constexpr int kWarps = kGroups * kWarpsPerGroup;
  static constexpr int kThreads = (kGroups + 1) * kWarpgroupThreads;
  static constexpr int kChunks = kColumns / kChunkColumns;
  // These wait in spare registers, and leave while the next tile is multiplied.
  static constexpr int kHeldChunks = kHeld;
  static constexpr int kBytesOfA = kRows * kBoxLineBytes;
  static constexpr int kStageBytes = (kRows + kColumns) * kBoxLineBytes;
  static constexpr int kOtherBytes = kWarps * kWriterBytes + sizeof(Barriers);
};

// Calls `visit(first_row, first_column)` for each of this block's tiles.
template <class S, class Visit>
MANYGPU_DEVICE void for_each_tile(const Plan& plan, Visit visit) {
  for (uint32_t i = blockIdx.x; i < plan.order.count(); i += gridDim.x) {
    const TileOrder::Position tile = plan.order.at(i);
    visit(tile.down * S::kRows, tile.across * S::kColumns);
  }
}

template <class S>
MANYGPU_DEVICE void produce(const Plan& plan, char* stages, Barriers& barriers) {
  RingPosition ring;
  for_each_tile<S>(plan, [&](int row, int column) {
#pragma unroll 1
    for (int step = 0; step < plan.steps; ++step, ring.advance(plan.stages)) {
      char* stage = stages + ring.stage * S::kStageBytes;
      TransferBarrier& filled = barriers.begin_filling(ring, plan.step_bytes);
      load_box(stage, plan.a, row, step * kBoxLineBytes, filled);
      load_box(stage + S::kBytesOfA, plan.b, column, step * kBoxLineBytes, filled);
    }
  });
}

template <class S>
MANYGPU_DEVICE void consume(const Plan& plan, char* stages, Barriers& barriers, int warp) {
  constexpr int kPromptChunks = S::kChunks - S::kHeldChunks;
  Writer writer(plan.destination, stages + plan.stages * S::kStageBytes + warp * kWriterBytes);
  RingPosition ring;
  int sums[S::kChunks * kChunkSums];
  int held[S::kHeldChunks * kChunkSums + 1];
  int held_row = plan.destination.rows, held_column = 0;  // outside, so nothing is written

  const auto multiply_step = [&](int step) {
    const uint32_t stage = shared_address(stages) + ring.stage * S::kStageBytes;
    const uint64_t a = wgmma_descriptor(stage + warp / kWarpsPerGroup * kWgmmaRows * kBoxLineBytes);
    const uint64_t b = wgmma_descriptor(stage + S::kBytesOfA);
    barriers.filled[ring.stage].wait(ring.lap);
    wgmma_begin();
#pragma unroll
    for (int k = 0; k < kBoxLineBytes; k += kWgmmaDepth) {
      wgmma(sums, a + k / 16, b + k / 16, step > 0 || k > 0);
    }
    wgmma_finish(sums);
    if (lane_index() == 0) barriers.emptied[ring.stage].arrive();
    ring.advance(plan.stages);
  };
  const auto write_held = [&](int chunk) {
    writer.write(held + chunk * kChunkSums, held_row, held_column + chunk * kChunkColumns);
  };

  for_each_tile<S>(plan, [&](int row, int column) {
#pragma unroll
    for (int part = 0, step = 0; part <= S::kHeldChunks; ++part) {
#pragma unroll 1
      for (; step < plan.steps * (part + 1) / (S::kHeldChunks + 1); ++step) multiply_step(step);
      if (part < S::kHeldChunks) write_held(part);
    }
    held_row = row + warp * kChunkRows;
    held_column = column + kPromptChunks * kChunkColumns;
#pragma unroll
    for (int chunk = 0; chunk < kPromptChunks; ++chunk) {
      writer.write(sums + chunk * kChunkSums, held_row, column + chunk * kChunkColumns);
    }
#pragma unroll
    for (int i = 0; i < S::kHeldChunks * kChunkSums; ++i)
      held[i] = sums[kPromptChunks * kChunkSums + i];
  });
#pragma unroll
  for (int chunk = 0; chunk < S::kHeldChunks; ++chunk) write_held(chunk);
  writer.finish();
}

template <class S>
__global__ void __launch_bounds__(S::kThreads, 1) int8_matmul_wgmma(MANYGPU_IN_PLACE Plan plan) {
  extern __shared__ __align__(1024) char stages[];
  auto& barriers = *reinterpret_cast<Barriers*>(stages + plan.stages * S::kStageBytes +
                                                S::kWarps * kWriterBytes);
  const int warp = __shfl_sync(~0u, wave_index(), 0);  // tells the compiler that it is uniform
  if (threadIdx.x == S::kWarps * kWaveSize) {
    prefetch(plan.a);
    prefetch(plan.b);
    if (plan.destination.is_mapped) prefetch(plan.destination.map);
  }
  if (threadIdx.x == 0) barriers.init(S::kWarps);
  __syncthreads();
  wait_for_previous_kernel();
  let_next_kernel_start();

  if (warp >= S::kWarps) {
    if constexpr (S::kGroups == 2) shrink_registers<40>();
    if (threadIdx.x == S::kWarps * kWaveSize) produce<S>(plan, stages, barriers);
  } else {
    if constexpr (S::kGroups == 2) grow_registers<232>();
    consume<S>(plan, stages, barriers, warp);
  }
}

void map_lines(void* map, const Lines& lines, int packets, int box_rows) {
  runtime::encode_tensor_map(map, {.data = lines.data,
                                   .element_bytes = 1,
                                   .rows = lines.count,
                                   .columns = packets * kPerPacket<int8_t>,
                                   .row_bytes = lines.pitch * kPerPacket<int8_t>,
                                   .box_rows = box_rows});
}

namespace {

Destination destination_of(const Product& product) {
  Destination to{
      .is_mapped = is_packet_aligned(product.sums) && product.b.count % kPerPacket<int32_t> == 0,
      .sums = product.sums,
      .rows = static_cast<int>(product.a.count),
      .columns = static_cast<int>(product.b.count)};
  if (!to.is_mapped) return to;
  runtime::encode_tensor_map(&to.map, {.data = to.sums,
                                       .element_bytes = sizeof(int32_t),
                                       .rows = to.rows,
                                       .columns = to.columns,
                                       .row_bytes = product.b.count * int{sizeof(int32_t)},
                                       .box_rows = kChunkRows});
  return to;
}

template <class S>
void launch(const Queue& queue, const Product& product, const Tuning& tuning) {
  const Device& device = queue.device();
  const TileOrder order(product, S::kRows, S::kColumns, tuning);
  const uint32_t blocks = std::min<uint32_t>(order.count(), device.compute_units);
  const int steps = ceil_div(product.packets * kPerPacket<int8_t>, kBoxLineBytes);
  const int room = std::min(kMaxStages, (device.shared_memory - S::kOtherBytes) / S::kStageBytes);
  const int stages = std::min<int64_t>(room, int64_t{steps} * ceil_div(order.count(), blocks));
  // Filling lines with zeros is slower than reading them, so the box ends where A does. The sums
  // of the lines that are left as they were are never stored.
  const int rows_read = std::min<int64_t>(S::kRows, product.a.count);
  Plan plan{.destination = destination_of(product),
            .order = order,
            .steps = steps,
            .step_bytes = (rows_read + S::kColumns) * kBoxLineBytes,
            .stages = stages};
  map_lines(&plan.a, product.a, product.packets, rows_read);
  map_lines(&plan.b, product.b, product.packets, S::kColumns);
  queue.launch<int8_matmul_wgmma<S>>({.blocks = blocks,
                                      .threads = S::kThreads,
                                      .shared_bytes = stages * S::kStageBytes + S::kOtherBytes,
                                      .starts_early = true},
                                     plan);
}

}  // namespace

// The copy engine's coordinates are signed 32-bit numbers, and its extents are not zero.
bool supports_wgmma(const Device& device, const Product& product) {
  return device.has(arch::capability::wgmma) && product.packets > 0 &&
         std::max(product.a.count, product.b.count) <= 1 << 30;
}

void run_wgmma(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("wgmma");
  const int columns = tile_columns_for(queue, product, tuning, 256);
  if (columns >= 256) return launch<Shape<2, 256, 5>>(queue, product, tuning);
  if (columns >= 128) return launch<Shape<2, 128, 2>>(queue, product, tuning);
  launch<Shape<1, 64, 0>>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

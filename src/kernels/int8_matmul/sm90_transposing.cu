// Hopper, for a row-major B, which wgmma cannot read from shared memory. This kernel computes the
// transposed product, so that B is the operand in registers and is turned on its way there.
#include "backends/cuda/tensor_map.h"
#include "device/early_launch.h"
#include "device/mma_tile.h"
#include "device/stage_ring.h"
#include "device/tensor_map.h"
#include "device/wave_reduce.h"
#include "device/wgmma.h"
#include "kernels/int8_matmul/launch.h"

namespace manygpu::int8_matmul::transposing {

// A tile has one line of B's columns, of which each warp takes 16. A step is one line of A.
constexpr int kColumns = kBoxLineBytes, kWarps = kColumns / 16, kStepDepth = kBoxLineBytes;
constexpr int kBytesOfB = kStepDepth * kColumns;
constexpr int kBlockThreads = kWarps * kWaveSize + kWarpgroupThreads;
constexpr int kMaxStages = 8;
using Barriers = RingBarriers<kMaxStages>;

template <int kRows>
constexpr int kStageBytes = kBytesOfB + kRows * kBoxLineBytes;

struct Plan {
  TensorMap a, b;
  int32_t* sums;
  int rows, columns;
  TileOrder order;
  int steps, step_bytes, stages;
};

template <int kRows>
MANYGPU_DEVICE void produce(const Plan& plan, char* stages, Barriers& barriers) {
  RingPosition ring;
  for (uint32_t i = blockIdx.x; i < plan.order.count(); i += gridDim.x) {
    const TileOrder::Position tile = plan.order.at(i);
#pragma unroll 1
    for (int step = 0; step < plan.steps; ++step, ring.advance(plan.stages)) {
      char* stage = stages + ring.stage * kStageBytes<kRows>;
      TransferBarrier& filled = barriers.begin_filling(ring, plan.step_bytes);
      load_box(stage, plan.b, step * kStepDepth, tile.across * kColumns, filled);
      load_box(stage + kBytesOfB, plan.a, tile.down * kRows, step * kStepDepth, filled);
    }
  }
}

// Lane 4g + t gets columns 2g and 2g + 1 of its warp's 16. A transposing load gives it those for
// two values of k, and two such loads make the four that it needs. Lanes with t over 1 take their
// two in the other order, or the loads' lines would share banks.
class OperandOfB {
 public:
  MANYGPU_DEVICE explicit OperandOfB(int warp) {
    const int matrix = lane_index() / 8, t = lane_index() % 8 / 2;
    const int k = matrix / 2 * 16 + 4 * t + 2 * (matrix % 2 ^ t / 2) + lane_index() % 2;
    line_ = offset_in_box(k, warp * 16);
    even_bytes_ = lane_index() % 4 < 2 ? 0x6420 : 0x2064;
  }

  MANYGPU_DEVICE void load(uint32_t box, int k, uint32_t (&fragment)[4]) const {
    uint32_t pairs[4];
    load_transposed_matrices(pairs, box + k * kBoxLineBytes + line_);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment[i] =
          __byte_perm(pairs[i / 2 * 2], pairs[i / 2 * 2 + 1], even_bytes_ + i % 2 * 0x1111);
    }
  }

 private:
  uint32_t line_, even_bytes_;
};

template <int kCount>
MANYGPU_DEVICE void write(const Plan& plan, int first_row, int column, const int (&sums)[kCount]) {
  if (column >= plan.columns) return;
  int32_t* first = plan.sums + int64_t{first_row} * plan.columns + column;
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) {
    const int row = i / 2 * 8 + i % 2, at = i / 2 * 4 + i % 2;
    if (row >= plan.rows - first_row) continue;
    *reinterpret_cast<int2*>(first + int64_t{row} * plan.columns) = {sums[at], sums[at + 2]};
  }
}

// While one warpgroup loads its registers, the other keeps the tensor cores busy.
template <int kRows>
MANYGPU_DEVICE void consume(const Plan& plan, char* stages, Barriers& barriers, int warp) {
  constexpr int kProducts = kStepDepth / kWgmmaDepth;
  const OperandOfB operand(warp);
  RingPosition ring;
  for (uint32_t i = blockIdx.x; i < plan.order.count(); i += gridDim.x) {
    int sums[kRows / 2] = {};
#pragma unroll 1
    for (int step = 0; step < plan.steps; ++step, ring.advance(plan.stages)) {
      const uint32_t stage = shared_address(stages) + ring.stage * kStageBytes<kRows>;
      const uint64_t a = wgmma_descriptor(stage + kBytesOfB);
      barriers.filled[ring.stage].wait(ring.lap);
      uint32_t fragments[kProducts][4];
#pragma unroll
      for (int k = 0; k < kProducts; ++k) operand.load(stage, k * kWgmmaDepth, fragments[k]);
      wgmma_begin();
#pragma unroll
      for (int k = 0; k < kProducts; ++k) {
        wgmma_add(int8_t{}, sums, fragments[k], a + k * kWgmmaDepth / 16);
      }
      wgmma_finish(sums);
      if (lane_index() == 0) barriers.emptied[ring.stage].arrive();
    }
    const TileOrder::Position tile = plan.order.at(i);
    write(plan, tile.down * kRows + lane_index() % 4 * 2,
          tile.across * kColumns + warp * 16 + lane_index() / 4 * 2, sums);
  }
}

template <int kRows>
__global__ void __launch_bounds__(kBlockThreads, 1)
    int8_matmul_transposing(MANYGPU_IN_PLACE Plan plan) {
  extern __shared__ __align__(1024) char stages[];
  auto& barriers = *reinterpret_cast<Barriers*>(stages + plan.stages * kStageBytes<kRows>);
  const int warp = __shfl_sync(~0u, wave_index(), 0);  // tells the compiler that it is uniform
  const bool copies = threadIdx.x == kWarps * kWaveSize;
  if (copies) {
    prefetch(plan.a);
    prefetch(plan.b);
  }
  if (threadIdx.x == 0) barriers.init(kWarps);
  __syncthreads();
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (warp >= kWarps) {
    shrink_registers<40>();
    if (copies) produce<kRows>(plan, stages, barriers);
  } else {
    grow_registers<232>();
    consume<kRows>(plan, stages, barriers, warp);
  }
}

template <int kRows>
void launch(const Queue& queue, const Product& product, const ManygpuInt8Matmul& job,
            const Tuning& tuning) {
  const Device& device = queue.device();
  const int room = (device.shared_memory - sizeof(Barriers)) / kStageBytes<kRows>;
  const int rows_read = std::min<int64_t>(kRows, product.a.count);  // as in sm90_wgmma.cu
  Plan plan{.sums = product.sums,
            .rows = static_cast<int>(product.a.count),
            .columns = static_cast<int>(product.b.count),
            .order = TileOrder(product, kRows, kColumns, tuning),
            .steps = ceil_div(job.depth, kStepDepth),
            .step_bytes = kBytesOfB + rows_read * kBoxLineBytes,
            .stages = std::min(kMaxStages, room)};
  map_lines(&plan.a, product.a, product.packets, rows_read);
  runtime::encode_tensor_map(&plan.b, {.data = job.b.data,
                                       .element_bytes = 1,
                                       .rows = job.depth,
                                       .columns = job.b.count,
                                       .row_bytes = job.b.depth_stride,
                                       .box_rows = kStepDepth});
  queue.launch<int8_matmul_transposing<kRows>>(
      {.blocks = std::min<uint32_t>(plan.order.count(), device.compute_units),
       .threads = kBlockThreads,
       .shared_bytes = plan.stages * kStageBytes<kRows> + int{sizeof(Barriers)},
       .starts_early = true},
      plan);
}

// The height with which the busiest multiprocessor finishes first.
int tile_rows_for(const Queue& queue, const Product& product, const Tuning& tuning) {
  constexpr struct {
    int rows, cost;
  } kTiles[] = {{64, 36}, {128, 56}, {256, 100}};
  int best = 0;
  int64_t least = INT64_MAX;
  for (const auto [rows, cost] : kTiles) {
    const int64_t tiles = TileOrder(product, rows, kColumns, tuning).count();
    const int64_t total = cost * ceil_div<int64_t>(tiles, queue.device().compute_units);
    if (total < least) best = rows, least = total;
  }
  return queue.knob("tile_rows", best);
}

}  // namespace manygpu::int8_matmul::transposing

namespace manygpu::int8_matmul {

// The copy engine needs aligned rows and 32-bit coordinates, and the sums leave in pairs.
bool supports_transposing(const Device& device, const ManygpuInt8Matmul& job) {
  const ManygpuInt8Lines& b = job.b;
  const bool is_row_major = b.line_stride == 1 && b.depth_stride >= b.count &&
                            b.depth_stride % sizeof(Packet) == 0 && is_packet_aligned(b.data);
  return device.has(arch::capability::wgmma) && is_row_major && job.depth > 0 && b.count % 2 == 0 &&
         reinterpret_cast<uintptr_t>(job.product) % sizeof(int2) == 0 &&
         std::max(job.a.count, b.count) <= 1 << 30;
}

void run_transposing(const Queue& queue, const Lines& a, const ManygpuInt8Matmul& job,
                     const Tuning& tuning) {
  queue.name_variant("transposing");
  const Product product{.a = a,
                        .b = {.count = job.b.count},
                        .packets = ceil_div(job.depth, kPerPacket<int8_t>),
                        .sums = job.product};
  const int rows = transposing::tile_rows_for(queue, product, tuning);
  if (rows >= 256) return transposing::launch<256>(queue, product, job, tuning);
  if (rows >= 128) return transposing::launch<128>(queue, product, job, tuning);
  transposing::launch<64>(queue, product, job, tuning);
}

}  // namespace manygpu::int8_matmul

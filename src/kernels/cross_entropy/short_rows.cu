// Rows too short to keep a block busy. A block brings many into shared memory, and a team of 1 to
// 32 lanes turns each into its gradient there. A row costs each lane of its team some hundreds of
// instructions besides those for its logits, so teams are small.
#include <bit>

#include "kernels/cross_entropy/over_rows.h"
#include "kernels/cross_entropy/staged_rows.h"

namespace manygpu::cross_entropy {

constexpr int kMostThreads = 256;
constexpr int kLargestTeam = 32;

struct ShortRows {
  int team_shift;
  int gap_shift;
  Copying loading, storing;
};

template <bool kSmoothing>
MANYGPU_DEVICE Moments merge_team(Moments moments, int lanes) {
  const auto add = [](float a, float b) { return a + b; };
  moments.raise_max_to<kSmoothing>(
      team_reduce(moments.max, lanes, [](float a, float b) { return fmaxf(a, b); }));
  moments.sum = team_reduce(moments.sum, lanes, add);
  if constexpr (kSmoothing) {
    moments.shortfall = team_reduce(moments.shortfall, lanes, add);
    moments.mass = team_reduce(moments.mass, lanes, add);
  }
  return moments;
}

template <class T, Kind kKind>
MANYGPU_DEVICE Moments measure(const Arithmetic<kKind>& arithmetic, const Share<T>& share) {
  Moments moments;
  share.template for_each_packet<1>(
      [&](int column, Packet logits) { arithmetic.measure(moments, unpack<T>(logits), column); });
  share.template for_each_edge<1>([&](int column, T logit) {
    arithmetic.measure(moments, Floats<1>{to_float(logit)}, column);
  });
  return moments;
}

// Replaces the logits by `function(column, logits)`.
template <class T, class Function>
MANYGPU_DEVICE void transform(const Share<T>& share, Function function) {
  share.template for_each_packet<1>(
      [&](int column, Packet& logits) { logits = pack<T>(function(column, unpack<T>(logits))); });
  share.template for_each_edge<1>([&](int column, T& logit) {
    logit = from_float<T>(function(column, Floats<1>{to_float(logit)}).at[0]);
  });
}

// Only one lane touches any staged logit, so a team needs no barrier.
template <class T, Kind kKind>
__global__ void __launch_bounds__(kMostThreads, kKind == Kind::plain ? 4 : 3)
    cross_entropy_short_rows(MANYGPU_IN_PLACE Launch launch, const ShortRows plan) {
  extern __shared__ Packet staged[];
  __shared__ RowResult of_wave[kMostThreads / kWaveSize];
  const Job& job = launch.job;
  let_next_kernel_start();
  // Counting starts when all earlier work has ended, and only the gradient needs its result.
  if (!launch.divisors) wait_for_previous_kernel();
  if (is_already_done(job)) return wait_for_previous_kernel();

  const int teams = blockDim.x >> plan.team_shift, team = threadIdx.x >> plan.team_shift;
  const int64_t first = launch.first_row + int64_t{blockIdx.x} * teams;
  const int count = job.rows - first < teams ? static_cast<int>(job.rows - first) : teams;
  const StagedRows<T> rows(job, staged, plan.gap_shift, first, count);
  rows.start_loading(plan.loading);
  const bool exists = team < count;
  const int64_t index = first + (exists ? team : 0);
  const Row row(job, index);
  const Share<T> share = rows.share(team, exists, 1 << plan.team_shift);
  const Arithmetic<kKind> arithmetic(job);
  finish_staging();

  // An ignored row gets zeros, and a row with a bad label NaN.
  const bool is_trivial = row.ignored || !row.in_vocabulary;
  const float trivial = row.ignored ? 0.f : NAN;
  const int label = is_trivial ? 0 : static_cast<int>(row.label);
  const bool keeps_label = exists && share.has(label);
  const float label_logit = keeps_label ? to_float(share.element(label)) : 0;
  const Shaped at_label = arithmetic.shape(label_logit);
  const Moments moments =
      merge_team<Arithmetic<kKind>::kSmoothing>(measure(arithmetic, share), 1 << plan.team_shift);

  if (job.gradient) {
    wait_for_previous_kernel();
    const RowGradient gradient(job, row, moments, gradient_factors(launch));
    if (is_trivial) {
      transform(share, [&](int, auto values) {
        for (float& each : values.at) each = trivial;
        return values;
      });
    } else {
      transform(share, [&](int column, auto values) {
        return arithmetic.differentiate(gradient, values, column);
      });
      const float subtracted = fmaf(row.label_weight(job), gradient.per_weight, gradient.at_label);
      if (keeps_label)
        share.element(label) = from_float<T>(gradient.by_logit(at_label, subtracted));
    }
  }

  RowResult result{};  // nvcc 13.0 crashes on assigning a braced list to this
  if (keeps_label && job.loss) {
    if (!is_trivial) summarize(job, index, moments, label_logit);
    result.loss = is_trivial ? Terms{trivial, 0} : row_loss(job, row, moments, at_label.z);
    result.share = row.share(job);
    if (!launch.results) job.loss[index] = result.loss.entropy + result.loss.z_loss;
  }
  if (launch.results) {
    result.loss = sum_over_wave(result.loss);
    result.share = sum_over_wave(result.share);
    if (lane_index() == 0) of_wave[wave_index()] = result;
  }
  __syncthreads();
  if (job.gradient) rows.store_as_gradient(plan.storing);
  if (launch.results && threadIdx.x == 0) {
#pragma unroll 1
    for (int wave = 1; wave < wave_count(); ++wave) {
      add_to(result.loss, of_wave[wave].loss);
      add_to(result.share, of_wave[wave].share);
    }
    launch.results[blockIdx.x] = result;
  }
}

// The figures below were measured on Hopper, and other GPUs take them over.
namespace {

int team_size(const Queue& queue, const Job& job) {
  constexpr int kLanesPerUnit = 900;  // that shared memory should have room for
  const Device& device = queue.device();
  const int packets = row_packets(job), room = device.shared_memory / sizeof(Packet);
  // Packets. On an H200, 16 cost up to 9% and 5 up to 18%. With exactly 12, banks collide.
  const int most_per_lane = job.vocabulary * size_of(job.type) % (12 * sizeof(Packet)) ? 13 : 8;
  const int64_t to_fit = ceil_div(packets, std::min(room / kLanesPerUnit, most_per_lane));
  const int64_t to_fill_gpu =
      std::min<int64_t>(kLanesPerUnit / 2 * device.compute_units / job.rows, packets);
  const int64_t lanes = queue.knob("team", std::max(to_fit, to_fill_gpu));
  return std::bit_ceil<uint32_t>(std::clamp<int64_t>(lanes, 1, kLargestTeam));
}

// Without gaps, rows of about a multiple of 128 bytes would all start in the same banks.
int gap_shift(const Job& job, int lanes) {
  constexpr int kBankBytes = 128, kNear = 8, kAfterEachLine = 3, kNever = 31;
  const bool collides = (job.vocabulary * size_of(job.type) + kNear) % kBankBytes < 2 * kNear;
  return collides && lanes < 4 ? kAfterEachLine : kNever;
}

Copying copying(const Job& job, int operand, int64_t stride, int lanes, int threads) {
  bool is_dense = stride == 1;
  int64_t dense_stride = job.vocabulary;
  for (int axis = job.row_layout.rank - 1; axis >= 0; --axis) {
    is_dense &= job.row_layout.strides[operand][axis] == dense_stride;
    dense_stride *= job.row_layout.shape[axis];
  }
  // Under four lanes would waste most of each cache line.
  if (stride == 1) lanes = std::max(lanes, std::min(ceil_div<int>(row_packets(job), 4), 4));
  return {is_dense, std::countr_zero(std::bit_ceil<uint32_t>(is_dense ? threads : lanes))};
}

}  // namespace

int short_rows_per_block(const Queue& queue, const Job& job) {
  constexpr int64_t kMostPackets = 256;
  // A team goes round its loop many times on a longer row, which a few rows cannot hide.
  constexpr int64_t kRowsPerPacket = 4;
  const int64_t packets = row_packets(job);
  const bool hides = packets <= kLargestTeam || packets * kRowsPerPacket <= job.rows;
  if (job.vocabulary == 0 || job.rows == 0 || is_tile(job)) return 0;
  if (packets > kMostPackets || !queue.knob("short", hides)) return 0;
  // Small blocks fill shared memory more closely, which only the very shortest rows do not need.
  return (packets > 0 ? kMostThreads / 2 : kMostThreads) / team_size(queue, job);
}

void run_short_rows(const Queue& queue, Launch launch, int rows_per_block) {
  queue.name_variant("short");
  const Job& job = launch.job;
  const int lanes = team_size(queue, job), threads = rows_per_block * lanes;
  const ShortRows plan{
      .team_shift = std::countr_zero<uint32_t>(lanes),
      .gap_shift = gap_shift(job, lanes),
      .loading = copying(job, MANYGPU_ROW_LOGITS, job.logit_stride, lanes, threads),
      .storing = copying(job, MANYGPU_ROW_GRADIENT, job.gradient_stride, lanes, threads)};
  // The rows may start and end inside a packet.
  const int packets = rows_per_block * job.vocabulary * size_of(job.type) / sizeof(Packet) + 2;
  const int shared_bytes = (packets + (packets >> plan.gap_shift)) * sizeof(Packet);
  with_float_type(job.type, [&]<class T>(T) {
    while (launch.first_row < job.rows) {
      const int64_t blocks = ceil_div<int64_t>(job.rows - launch.first_row, rows_per_block);
      const LaunchShape shape{.blocks = std::min(blocks, Queue::kMaxBlocks),
                              .threads = threads,
                              .shared_bytes = shared_bytes,
                              .starts_early = starts_early(queue)};
      kind_of(job) == Kind::plain
          ? queue.launch<cross_entropy_short_rows<T, Kind::plain>>(shape, launch, plan)
          : queue.launch<cross_entropy_short_rows<T, Kind::general>>(shape, launch, plan);
      launch.first_row += shape.blocks * rows_per_block;
      if (launch.results) launch.results += shape.blocks;
    }
  });
}

}  // namespace manygpu::cross_entropy

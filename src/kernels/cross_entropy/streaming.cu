// The variant for every GPU. A block streams its slice once for the loss. For the gradient it
// keeps what fits in shared memory, and reads the rest again.
#include "kernels/cross_entropy/merge.h"
#include "kernels/cross_entropy/slice.h"

namespace manygpu::cross_entropy {

// A split row takes two launches: each slice leaves its Moments in `partials`, then merges them.
// A tile is given its rows' Moments.
enum class Phase { whole_row, measure_slices, finish_slices, tile };

struct Streaming {
  Phase phase;
  int kept_packets;
  Moments* partials;
  int partials_per_row;
};

// Calls `visit(index, packet)` for this thread's packets from `begin` on, in rising order.
template <int kInFlight, class Slice, class Visit>
MANYGPU_DEVICE void for_each_packet(const Slice& slice, int begin, Visit visit) {
  const int step = blockDim.x;
  const Packet* aligned = slice.aligned_packets();
  int i = begin + threadIdx.x;
  if (!aligned) {
#pragma unroll 1
    for (; i < slice.packets; i += step) visit(i, slice.gather_packet(i));
    return;
  }
#pragma unroll 1
  for (; i < slice.packets; i += kInFlight * step) {
    Packet loaded[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      loaded[k] = load_global(aligned + min(i + k * step, slice.packets - 1));
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (i + k * step < slice.packets) visit(i + k * step, loaded[k]);
    }
  }
}

template <class T, Kind kKind, bool kGradient>
__global__ void __launch_bounds__(kMaxRowThreads, 2)
    cross_entropy_streaming(MANYGPU_IN_PLACE Launch launch, const Streaming plan) {
  constexpr int kInFlight = kKind == Kind::general ? 2 : 4;
  constexpr bool kSmoothing = Arithmetic<kKind>::kSmoothing;
  extern __shared__ Packet kept[];

  let_next_kernel_start();
  if (is_already_done(launch.job)) return;
  Slice<T, kKind> slice(launch);
  if (slice.is_trivial()) {
    if (plan.phase != Phase::measure_slices) slice.finish_trivial();
    return;
  }
  slice.load_single_elements();

  Moments moments;
  Moments* partials = plan.partials + slice.row_index * plan.partials_per_row;
  if (plan.phase == Phase::finish_slices) {
    moments = merge_list<kSmoothing>(partials, plan.partials_per_row);
    __syncthreads();
  } else if (kGradient && plan.phase == Phase::tile) {
    moments = slice.load_summary();
  } else {
    for_each_packet<kInFlight>(slice, 0, [&](int i, Packet packet) {
      if (kGradient && i < plan.kept_packets) kept[i] = packet;
      slice.measure(moments, i, packet);
    });
    slice.measure_edge(moments);
    moments = slice.merge(moments);
  }
  if (plan.phase == Phase::measure_slices) {
    if (threadIdx.x == 0) partials[slice.part] = moments;
    return;
  }

  slice.write_loss(moments);
  if constexpr (kGradient) {
    const RowGradient gradient(launch.job, slice.row, moments, gradient_factors(launch));
    const auto write = [&](int i, Packet packet) { slice.write_gradient(gradient, i, packet); };
    // What was not kept goes first, while the cache may still have it.
    for_each_packet<kInFlight>(slice, plan.kept_packets, write);
    const int kept_count = min(plan.kept_packets, slice.packets);
#pragma unroll 1
    for (int i = threadIdx.x; i < kept_count; i += blockDim.x) write(i, kept[i]);
    slice.write_single_elements(gradient);
  }
}

namespace {

int64_t slice_count(const Job& job, const Device& device, const Tuning& tuning) {
  constexpr int64_t kMaxSlices = 256;           // keeps the partials O(rows)
  constexpr int64_t kWorthSplitting = 1 << 12;  // packets; a second launch costs about that much
  const int64_t packets = row_packets(job);
  const int64_t for_length = ceil_div<int64_t>(packets * sizeof(Packet), tuning.chunk_kib * 1024);
  const int64_t to_fill_gpu =
      std::min(ceil_div<int64_t>(2 * device.compute_units, job.rows), packets / kWorthSplitting);
  return std::clamp<int64_t>(std::max(for_length, to_fill_gpu), 1, kMaxSlices);
}

template <class T, Kind kKind>
void run(const Queue& queue, Launch launch, const Tuning& tuning) {
  constexpr auto kLossKernel = cross_entropy_streaming<T, kKind, false>;
  constexpr auto kGradientKernel = cross_entropy_streaming<T, kKind, true>;
  const Job& job = launch.job;
  const Device& device = queue.device();
  cut_rows(launch, slice_count(job, device, tuning));
  LaunchShape shape{.threads = threads_for(launch, device, tuning.warps_for(job))};

  Streaming plan{.phase = Phase::whole_row};
  queue.name_variant(launch.slices == 1 ? "streaming" : "split");
  if (is_tile(job)) {
    queue.name_variant("tile");
    plan.phase = Phase::tile;
  } else if (launch.slices > 1) {
    plan = Streaming{.phase = Phase::measure_slices,
                     .partials = queue.scratch<Moments>(job.rows * launch.slices),
                     .partials_per_row = launch.slices};
    launch_rows<kLossKernel>(queue, launch, shape, plan);
    plan.phase = Phase::finish_slices;
    if (!job.gradient) {
      cut_rows(launch, 1);
      shape.threads = device.warp_size;
    }
  } else if (job.gradient) {
    plan.kept_packets = std::min<int>(launch.slice_packets, packets_to_keep(device, tuning));
    shape.shared_bytes = plan.kept_packets * sizeof(Packet);
  }
  job.gradient ? launch_rows<kGradientKernel>(queue, launch, shape, plan)
               : launch_rows<kLossKernel>(queue, launch, shape, plan);
}

}  // namespace

void run_streaming(const Queue& queue, Launch launch, const Tuning& tuning) {
  with_kernel_kind(launch.job,
                   [&]<class T, Kind kKind>() { run<T, kKind>(queue, launch, tuning); });
}

}  // namespace manygpu::cross_entropy

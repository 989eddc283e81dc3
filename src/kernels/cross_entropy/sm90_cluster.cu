// Loss and gradient with one read of the logits: a cluster of blocks holds the row in shared
// memory. Several blocks share a multiprocessor, so some load while others compute and store.
#include "device/cluster.h"
#include "kernels/cross_entropy/merge.h"
#include "kernels/cross_entropy/slice.h"

namespace manygpu::cross_entropy {

constexpr int kStages = 4;  // measuring starts when the first has arrived

template <bool kSmoothing>
MANYGPU_DEVICE Moments merge_cluster(Moments moments, int part, int parts,
                                     TransferBarrier& barrier) {
  __shared__ MomentsSlots<kMaxClusterSize> of_block;
  wait_for_cluster();
  if (threadIdx.x < parts) {
    send_to_peer(threadIdx.x, &of_block.bits[part], bit_cast<uint4>(moments), barrier);
  }
  barrier.wait(0);
  return merge_list<kSmoothing>(of_block.data(), parts);
}

// A cap's exponentials take longer than its memory. So a thread remembers what it measured of its
// first packets: four floats in the packet's place, and four in registers. To have those registers,
// its block is smaller.
constexpr int kRemembered = 8;

template <Kind kKind>
constexpr int kMostThreads = kKind == Kind::capped ? kMaxRowThreads / 2 : kMaxRowThreads;

template <class T, Kind kKind>
__global__ void __launch_bounds__(kMostThreads<kKind>, kKind == Kind::capped ? 3 : 2)
    cross_entropy_cluster(MANYGPU_IN_PLACE Launch launch, int remembered) {
  constexpr bool kCapped = kKind == Kind::capped;
  constexpr bool kSmoothing = Arithmetic<kKind>::kSmoothing;
  extern __shared__ __align__(128) Packet held[];
  __shared__ TransferBarrier arrived[kStages];
  __shared__ TransferBarrier exchanged;

  let_next_kernel_start();
  if (is_already_done(launch.job)) return;
  Slice<T, kKind> slice(launch);
  if (slice.is_trivial()) return slice.finish_trivial();  // the whole cluster leaves here

  const int threads = blockDim.x;
  const int stage_packets = round_up(ceil_div(slice.packets, kStages), threads);
  const Packet* aligned = slice.aligned_packets();
  if (threadIdx.x == 0) {
    for (TransferBarrier& barrier : arrived) barrier.init(1);
    exchanged.init(1);
    TransferBarrier::publish();
    exchanged.arrive_expecting(launch.slices * sizeof(Moments));
    for (int stage = 0; stage < kStages; ++stage) {
      const int begin = stage * stage_packets;
      const int count = aligned ? max(0, min(stage_packets, slice.packets - begin)) : 0;
      arrived[stage].arrive_expecting(count * sizeof(Packet));
      if (count > 0) {
        bulk_load(held + begin, aligned + begin, count * sizeof(Packet), arrived[stage]);
      }
    }
  }
  slice.load_single_elements();
  if (!aligned) {
#pragma unroll 2
    for (int i = threadIdx.x; i < slice.packets; i += threads) held[i] = slice.gather_packet(i);
  }
  __syncthreads();
  if (launch.slices > 1) announce_to_cluster();
  // Fetched while the slice arrives. Without a cap, that makes a batch of 1024 rows 5% slower.
  Terms factors = kCapped && launch.job.gradient ? gradient_factors(launch) : Terms{};

  Moments moments;
  [[maybe_unused]] Floats<4> halves[kRemembered];
  const int first_forgotten = threadIdx.x + (kCapped ? remembered * threads : 0);
  if constexpr (kCapped) {
#pragma unroll
    for (int k = 0, stage = 0; k < kRemembered; ++k) {
      const int i = threadIdx.x + k * threads;
      if (i >= min(slice.packets, first_forgotten)) break;
      if (i >= stage * stage_packets) arrived[stage++].wait(0);
      const Floats<8> x = slice.measure_for_later(moments, held[i]);
      held[i] = pack<float>({x.at[0], x.at[1], x.at[2], x.at[3]});
      halves[k] = {x.at[4], x.at[5], x.at[6], x.at[7]};
    }
  }
#pragma unroll 1
  for (int stage = 0, i = first_forgotten; stage < kStages; ++stage) {
    arrived[stage].wait(0);
    const int end = min(slice.packets, (stage + 1) * stage_packets);
#pragma unroll 2
    for (; i < end; i += threads) slice.measure(moments, i, held[i]);
  }
  slice.measure_edge(moments);
  moments = slice.merge(moments);
  if (launch.slices > 1) {
    moments = merge_cluster<kSmoothing>(moments, slice.part, launch.slices, exchanged);
  }

  if (!launch.job.gradient) return slice.write_loss(moments);
  if (!kCapped) factors = gradient_factors(launch);
  const RowGradient gradient(launch.job, slice.row, moments, factors);
  if constexpr (kCapped) {
#pragma unroll
    for (int k = 0; k < kRemembered; ++k) {
      const int i = threadIdx.x + k * threads;
      if (i >= min(slice.packets, first_forgotten)) break;
      const Floats<4> a = unpack<float>(held[i]), b = halves[k];
      slice.write_measured(
          gradient, i, {a.at[0], a.at[1], a.at[2], a.at[3], b.at[0], b.at[1], b.at[2], b.at[3]});
    }
  }
#pragma unroll 2
  for (int i = first_forgotten; i < slice.packets; i += threads) {
    slice.write_gradient(gradient, i, held[i]);
  }
  slice.write_single_elements(gradient);
  slice.write_loss(moments);
}

bool supports_cluster(const Device& device, const Job& job, const Tuning& tuning) {
  if (!(job.gradient || job.sums_as_with_gradient) || tuning.cluster_size == 0) return false;
  if (is_tile(job)) return false;
  if (!device.has(arch::capability::cluster | arch::capability::bulk_copy)) return false;
  const int64_t room = (device.shared_memory - kStaticSharedBytes) / sizeof(Packet);
  return row_packets(job) <= room * tuning.cluster_size;
}

namespace {

// A small GPU or MIG instance holds fewer blocks in a cluster than the portable 8. The question is
// asked once, for the largest blocks that a launch can have, so the answer holds for every launch.
template <auto kKernel>
int largest_cluster(int device_index, int threads) {
  static std::atomic<int> known[kMaxDevices];
  if (const int size = known[device_index]) return size;
  const void* kernel = reinterpret_cast<const void*>(kKernel);
  const int shared_memory = open_device(device_index).shared_memory;
  runtime::lift_limits(kernel, shared_memory);
  cudaLaunchAttribute in_clusters{.id = cudaLaunchAttributeClusterDimension};
  in_clusters.val.clusterDim = {2, 1, 1};  // the query ignores the size
  cudaLaunchConfig_t config{};
  config.attrs = &in_clusters;
  config.numAttrs = 1;
  config.gridDim = dim3(kMaxClusterSize);
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_memory - kStaticSharedBytes;
  int size = 0;
  if (cudaOccupancyMaxPotentialClusterSize(&size, kernel, &config) != cudaSuccess || size < 1) {
    cudaGetLastError();
    size = kMaxClusterSize;  // no answer: a launch that does not fit will say so
  }
  return known[device_index] = size;
}

}  // namespace

void run_cluster(const Queue& queue, Launch launch, const Tuning& tuning) {
  const Device& device = queue.device();
  with_kernel_kind(launch.job, [&]<class T, Kind kKind>() {
    constexpr auto kKernel = cross_entropy_cluster<T, kKind>;
    Tuning fitted = tuning;
    fitted.cluster_size =
        std::min(tuning.cluster_size, largest_cluster<kKernel>(device.index, kMostThreads<kKind>));
    if (!supports_cluster(device, launch.job, fitted)) return run_streaming(queue, launch, tuning);

    const int64_t wanted = ceil_div(row_packets(launch.job), packets_to_keep(device, tuning));
    cut_rows(launch, std::clamp<int64_t>(wanted, 1, fitted.cluster_size));
    const int threads = threads_for(launch, device, tuning.warps_for(launch.job));
    const LaunchShape shape{.threads = std::min(threads, kMostThreads<kKind>),
                            .shared_bytes = static_cast<int>(launch.slice_packets * sizeof(Packet)),
                            .cluster_size = launch.slices};
    queue.name_variant("cluster");
    const int remembered = std::clamp<int>(queue.knob("remembered", kRemembered), 0, kRemembered);
    launch_rows<kKernel>(queue, launch, shape, remembered);
  });
}

}  // namespace manygpu::cross_entropy

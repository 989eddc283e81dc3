// What the host hands to the kernels, and the variants that it picks from.
#pragma once

#include <algorithm>
#include <type_traits>

#include "backends/gpu/queue.h"
#include "device/early_launch.h"
#include "kernels/cross_entropy/arithmetic.h"
#include "kernels/cross_entropy/tuning.h"

namespace manygpu::cross_entropy {

// An upper bound on the shared memory that a kernel declares for itself.
inline constexpr int kStaticSharedBytes = 2048;
inline constexpr int kMaxClusterSize = 16;

struct alignas(16) RowResult {
  Terms loss;
  Terms share;  // of the mean's divisors
};

// A row is cut into slices, and a block works on one slice.
struct Launch {
  Job job;
  RowResult* results;     // to be added up; null if there is no loss, or one for each row
  const Terms* divisors;  // null unless a launch of its own has counted them
  int64_t first_row;
  int slices;
  int slice_packets;
};

// A row is a head, whole packets and a tail, cut where a contiguous array's row would be aligned.
// A strided view is cut in the same places, so it sums in the same order and gives the same bits.
template <class T>
struct RowCut {
  int64_t head, packets, tail;  // the tail starts at column `tail`

  MANYGPU_DEVICE RowCut(const Job& job, int64_t row) {
    const int64_t vocabulary = job.vocabulary;
    const int64_t to_boundary = -(row * job.cut_stride) & (kPerPacket<T> - 1);
    head = to_boundary < vocabulary ? to_boundary : vocabulary;
    packets = static_cast<uint64_t>(vocabulary - head) / kPerPacket<T>;
    tail = head + packets * kPerPacket<T>;
  }
};

inline int64_t row_packets(const Job& job) {
  return job.vocabulary * size_of(job.type) / static_cast<int64_t>(sizeof(Packet));
}

inline void cut_rows(Launch& launch, int64_t slices) {
  constexpr int64_t kPacketsPerLine = 8;  // so that slices do not share cache lines
  launch.slices = static_cast<int>(slices);
  launch.slice_packets = static_cast<int>(
      round_up(ceil_div(std::max<int64_t>(row_packets(launch.job), 1), slices), kPacketsPerLine));
}

inline int64_t packets_to_keep(const Device& device, const Tuning& tuning) {
  return std::min(tuning.kept_kib * 1024, device.shared_memory - kStaticSharedBytes) /
         sizeof(Packet);
}

// Where there are rows enough to fill the GPU, small blocks spend less of their time merging.
inline int threads_for(const Launch& launch, const Device& device, int warps) {
  constexpr int kRowsPerUnit = 16, kPacketsPerThread = 8;
  const bool fills = launch.job.rows >= kRowsPerUnit * device.compute_units;
  const int wanted = ceil_div(launch.slice_packets, fills ? kPacketsPerThread : 1);
  return std::min(warps * device.warp_size, round_up(wanted, device.warp_size));
}

// Whether a kernel that calls `wait_for_previous_kernel` may start before that one ends.
inline bool starts_early(const Queue& queue) {
  return queue.device().has(arch::capability::cluster);
}

// Calls `visit.operator()<T, kKind>()`. Each kernel costs build time on every target, so only
// bfloat16 has every kind, and float32 only two.
template <class Visit>
void with_kernel_kind(const Job& job, Visit&& visit) {
  const Kind kind = kind_of(job);
  with_float_type(job.type, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      if (kind == Kind::smoothed) return visit.template operator()<T, Kind::smoothed>();
    }
    if constexpr (sizeof(T) == 2) {
      if (kind == Kind::capped) return visit.template operator()<T, Kind::capped>();
    }
    if (kind == Kind::plain) return visit.template operator()<T, Kind::plain>();
    visit.template operator()<T, Kind::general>();
  });
}

// Launches a block per slice, in as many grids as that takes.
template <auto kKernel, class... Extra>
void launch_rows(const Queue& queue, Launch launch, LaunchShape shape, const Extra&... extra) {
  const int64_t rows_per_grid = Queue::kMaxBlocks / launch.slices;
  for (; launch.first_row < launch.job.rows; launch.first_row += rows_per_grid) {
    shape.blocks = std::min(rows_per_grid, launch.job.rows - launch.first_row) * launch.slices;
    queue.launch<kKernel>(shape, launch, extra...);
  }
}

// The rows that a block of the kernel for short rows takes, or 0 if these rows are not for it.
int short_rows_per_block(const Queue& queue, const Job& job);
void run_short_rows(const Queue& queue, Launch launch, int rows_per_block);

void run_streaming(const Queue& queue, Launch launch, const Tuning& tuning);

bool supports_cluster(const Device& device, const Job& job, const Tuning& tuning);
void run_cluster(const Queue& queue, Launch launch, const Tuning& tuning);

}  // namespace manygpu::cross_entropy

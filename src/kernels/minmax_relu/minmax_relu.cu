// Contiguous, aligned arrays go by packets. Their last few elements, and other arrays, go singly.
#include <algorithm>

#include "backends/gpu/queue.h"
#include "device/early_launch.h"
#include "device/packed_minmax.h"
#include "device/packet.h"
#include "kernels/minmax_relu/element.h"
#include "kernels/minmax_relu/tuning.h"

namespace manygpu::minmax_relu {

constexpr int kMaxThreads = 1024;

template <class T>
struct Words {
  static constexpr int kCount = kPerPacket<WordOf<T>>;
  WordOf<T> at[kCount];
};

template <class T, bool kMax, class... Inputs>
MANYGPU_DEVICE Packet packet_of(Inputs... inputs) {
  Words<T> result;
#pragma unroll
  for (int i = 0; i < Words<T>::kCount; ++i) {
    result.at[i] = extreme_relu<T, kMax>(bit_cast<Words<T>>(inputs).at[i]...);
  }
  return bit_cast<Packet>(result);
}

template <class T, bool kMax, int kInputs>
__global__ void __launch_bounds__(kMaxThreads)
    minmax_relu_packets(const Packet* a, const Packet* b, const Packet* c, Packet* result,
                        uint32_t count) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (i >= count) return;
  if constexpr (kInputs == 2) result[i] = packet_of<T, kMax>(a[i], b[i]);
  if constexpr (kInputs == 3) result[i] = packet_of<T, kMax>(a[i], b[i], c[i]);
}

__global__ void __launch_bounds__(kMaxThreads)
    minmax_relu_elements(MANYGPU_IN_PLACE Job job, int64_t first) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = first + int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < job.count;
       i += step) {
    const Offsets offsets = offsets_at(job.layout, i);
    with_integer_type(job.type, [&]<class T>(T) {
      static_cast<T*>(job.result)[i] = relu_of(
          job.extreme, static_cast<const T*>(job.a)[offsets.of[0]],
          static_cast<const T*>(job.b)[offsets.of[1]], static_cast<const T*>(job.c)[offsets.of[2]]);
    });
  }
}

namespace {

bool supports_packets(const Job& job) {
  const auto is_dense = [&](const void* data, int input) {
    return !data || (is_packet_aligned(data) && job.layout.strides[input][0] == 1);
  };
  return job.layout.rank == 1 && is_dense(job.a, 0) && is_dense(job.b, 1) && is_dense(job.c, 2) &&
         is_packet_aligned(job.result);
}

template <auto kKernel>
void launch_packets(const Queue& queue, const Job& job, int64_t packets, int threads) {
  const bool starts_early = queue.device().has(arch::capability::cluster);  // both came in sm_90
  const int64_t packets_per_grid = Queue::kMaxBlocks * threads;
  for (int64_t first = 0; first < packets; first += packets_per_grid) {
    const int64_t count = std::min(packets_per_grid, packets - first);
    const auto from = [&](const void* data) {
      return data ? static_cast<const Packet*>(data) + first : nullptr;
    };
    queue.launch<kKernel>({.blocks = ceil_div<int64_t>(count, threads),
                           .threads = threads,
                           .starts_early = starts_early},
                          from(job.a), from(job.b), from(job.c),
                          static_cast<Packet*>(job.result) + first, count);
  }
}

template <class T, bool kMax>
void run_packets(const Queue& queue, const Job& job, int64_t packets, int threads) {
  job.c ? launch_packets<minmax_relu_packets<T, kMax, 3>>(queue, job, packets, threads)
        : launch_packets<minmax_relu_packets<T, kMax, 2>>(queue, job, packets, threads);
}

void run_elements(const Queue& queue, const Job& job, int64_t first, int threads) {
  constexpr int kBlocksPerUnit = 32;
  const int64_t blocks = std::min<int64_t>(ceil_div<int64_t>(job.count - first, threads),
                                           queue.device().compute_units * kBlocksPerUnit);
  queue.launch<minmax_relu_elements>({.blocks = blocks, .threads = threads}, with_three_inputs(job),
                                     first);
}

template <class T>
void run(const Queue& queue, const Job& job) {
  const int threads = threads_per_block(queue.device().family);
  const int64_t packets = supports_packets(job) ? job.count / kPerPacket<T> : 0;
  queue.name_variant(packets > 0 ? "packets" : "elements");
  job.extreme == MANYGPU_MAXIMUM ? run_packets<T, true>(queue, job, packets, threads)
                                 : run_packets<T, false>(queue, job, packets, threads);
  run_elements(queue, job, packets * kPerPacket<T>, threads);
}

}  // namespace
}  // namespace manygpu::minmax_relu

ManygpuStatus manygpu_minmax_relu(ManygpuCall* call, const ManygpuMinmaxRelu* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) {
    minmax_relu::with_integer_type(job->type,
                                   [&]<class T>(T) { minmax_relu::run<T>(queue, *job); });
  });
}

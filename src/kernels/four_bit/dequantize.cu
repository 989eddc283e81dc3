#include "kernels/four_bit/launch.h"

namespace manygpu::four_bit {

constexpr int kPacketsPerThread = 4;

// A thread's loads are all in flight before its first store.
template <class T>
__global__ void __launch_bounds__(kThreads)
    four_bit_dequantize_packets(MANYGPU_IN_PLACE Weight weight, MANYGPU_IN_PLACE Codes codes,
                                Packet* values, int64_t packets) {
  using Nibbles = std::conditional_t<sizeof(T) == 2, uint32_t, uint16_t>;
  const float* code = share_codes(codes);
  for (int64_t first = int64_t{blockIdx.x} * kThreads * kPacketsPerThread + threadIdx.x;
       first < packets; first += threads_in_grid() * kPacketsPerThread) {
    Nibbles nibbles[kPacketsPerThread];
    float scales[kPacketsPerThread];
#pragma unroll
    for (int i = 0; i < kPacketsPerThread; ++i) {
      const int64_t packet = std::min(first + i * kThreads, packets - 1);
      nibbles[i] = reinterpret_cast<const Nibbles*>(weight.packed)[packet];
      scales[i] = scale_at(weight, packet * kPerPacket<T>);
    }
#pragma unroll
    for (int i = 0; i < kPacketsPerThread; ++i) {
      Floats<kPerPacket<T>> floats;
#pragma unroll
      for (int j = 0; j < kPerPacket<T>; ++j) {
        floats.at[j] = code[nibble_in(nibbles[i], j)] * scales[i];
      }
      if (first + i * kThreads < packets) values[first + i * kThreads] = pack<T>(floats);
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    four_bit_dequantize_elements(MANYGPU_IN_PLACE ManygpuDequantize4bit job,
                                 MANYGPU_IN_PLACE Codes codes, int64_t first) {
  const float* code = share_codes(codes);
#pragma unroll 1
  for (int64_t i = first + thread_in_grid(); i < job.weight.count; i += threads_in_grid()) {
    store_float(job.values, job.type, i,
                code[nibble_at(job.weight.packed, i)] * scale_at(job.weight, i));
  }
}

static void dequantize(const Queue& queue, const ManygpuDequantize4bit& job) {
  queue.name_variant("dequantize");
  const Weight& weight = job.weight;
  const int per_packet = sizeof(Packet) / size_of(job.type);
  const bool aligned = is_packet_aligned(job.values) && is_packet_aligned(weight.packed);
  const int64_t packets = aligned ? weight.count / per_packet : 0, done = packets * per_packet;
  with_float_type(job.type, [&](auto element) {
    queue.launch<four_bit_dequantize_packets<decltype(element)>>(
        grid_for(queue, ceil_div<int64_t>(packets, kPacketsPerThread)), weight, codes_of(weight),
        static_cast<Packet*>(job.values), packets);
  });
  queue.launch<four_bit_dequantize_elements>(grid_for(queue, weight.count - done), job,
                                             codes_of(weight), done);
}

}  // namespace manygpu::four_bit

ManygpuStatus manygpu_dequantize_4bit(ManygpuCall* call, const ManygpuDequantize4bit* job) {
  using namespace manygpu;
  return run_on_gpu(call, [&](const Queue& queue) { four_bit::dequantize(queue, *job); });
}

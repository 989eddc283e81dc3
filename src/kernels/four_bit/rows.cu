// Products without matrix cores. A wave's lanes share out K, and their sums meet in a wave reduce.
#include "kernels/four_bit/grid.h"

namespace manygpu::four_bit {

// A wave makes this many outputs, so that it reads each x, or looks up each weight, only once.
constexpr int kOutputsPerWave = 4;

// Adds 32 products per token and row, from column `k` on.
template <class T, int kTokens, int kRows>
MANYGPU_DEVICE void add_packet(const Linear& job, const float* code, int64_t token, int64_t row,
                               int k, float (&sums)[kTokens][kRows]) {
  uint32_t words[kRows][4];
  float scales[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int64_t element = std::min(row + r, job.n - 1) * job.k + k;
    const Packet packet = *reinterpret_cast<const Packet*>(job.weight.packed + (element >> 1));
    words[r][0] = packet.x, words[r][1] = packet.y, words[r][2] = packet.z, words[r][3] = packet.w;
    scales[r] = scale_at(job.weight, element);
  }
#pragma unroll
  for (int t = 0; t < kTokens; ++t) {
    const T* x = static_cast<const T*>(job.x) + std::min(token + t, job.m - 1) * job.k + k;
    float unscaled[kRows] = {};
#pragma unroll
    for (int first = 0; first < kWeightsPerPacket; first += kPerPacket<T>) {
      const auto values = unpack<T>(*reinterpret_cast<const Packet*>(x + first));
#pragma unroll
      for (int i = 0; i < kPerPacket<T>; ++i) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          unscaled[r] += values.at[i] * code[nibble_in(words[r][first / 8], (first + i) % 8)];
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[t][r] += unscaled[r] * scales[r];
  }
}

template <class T, int kTokens>
__global__ void __launch_bounds__(kThreads)
    four_bit_linear_rows(MANYGPU_IN_PLACE Linear job, MANYGPU_IN_PLACE Codes codes, Grid grid) {
  constexpr int kRows = kOutputsPerWave / kTokens;
  const float* code = share_codes(codes);
  const int64_t token = grid.token();
  const int64_t row = grid.row() + wave_index() * kRows;
  if (row >= job.n) return;
  float sums[kTokens][kRows] = {};
#pragma unroll 1
  for (int k = lane_index() * kWeightsPerPacket; k < job.k; k += kWaveSize * kWeightsPerPacket) {
    add_packet<T>(job, code, token, row, k, sums);
  }
  float own = 0;  // lane i writes output i
#pragma unroll
  for (int i = 0; i < kOutputsPerWave; ++i) {
    const float sum = wave_sum(sums[i / kRows][i % kRows]);
    if (lane_index() == i) own = sum;
  }
  const int t = lane_index() / kRows, r = lane_index() % kRows;
  if (t < kTokens && token + t < job.m && row + r < job.n) {
    write_output(job, token + t, row + r, own);
  }
}

// For any K and any alignment: a row may start in mid-byte, and a block anywhere.
__global__ void __launch_bounds__(kThreads)
    four_bit_linear_elements(MANYGPU_IN_PLACE Linear job, MANYGPU_IN_PLACE Codes codes, Grid grid) {
  const float* code = share_codes(codes);
  const int64_t token = grid.token();
  const int64_t row = grid.row() + wave_index();
  if (row >= job.n) return;
  float sum = 0;
#pragma unroll 1
  for (int64_t k = lane_index(); k < job.k; k += kWaveSize) {
    const int64_t element = row * job.k + k;
    sum += code[nibble_at(job.weight.packed, element)] * scale_at(job.weight, element) *
           load_value(job.x, job.type, token * job.k + k);
  }
  sum = wave_sum(sum);
  if (lane_index() == 0) write_output(job, token, row, sum);
}

template <auto kKernel>
static void launch_waves(const Queue& queue, const Linear& job, int tokens, int rows_per_wave) {
  const int rows = kThreads / queue.device().warp_size * rows_per_wave;
  for_each_grid(job, tokens, rows, 1, [&](const Grid& grid) {
    queue.launch<kKernel>({.blocks = grid.blocks, .threads = kThreads}, job, codes_of(job.weight),
                          grid);
  });
}

void run_rows(const Queue& queue, const Linear& job) {
  queue.name_variant("rows");
  with_float_type(job.type, [&](auto element) {
    using T = decltype(element);
    if (job.m == 1) {
      launch_waves<four_bit_linear_rows<T, 1>>(queue, job, 1, kOutputsPerWave);
    } else {
      launch_waves<four_bit_linear_rows<T, kOutputsPerWave>>(queue, job, kOutputsPerWave, 1);
    }
  });
}

void run_elements(const Queue& queue, const Linear& job) {
  queue.name_variant("elements");
  launch_waves<four_bit_linear_elements>(queue, job, 1, 1);
}

}  // namespace manygpu::four_bit

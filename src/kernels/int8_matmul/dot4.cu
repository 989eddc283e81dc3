// The variants that need no matrix unit: one for a few rows, and tiles for the rest.
#include "kernels/int8_matmul/tiled.h"

namespace manygpu::int8_matmul {

constexpr int kSkinnyRows = 4;
constexpr int kSkinnyColumns = 4;  // of a wave
constexpr int kInFlight = 4;       // packets of each column, in a lane

MANYGPU_DEVICE int wave_sum_of_integers(int value) {
  const auto add_bits = [](float a, float b) {
    return bit_cast<float>(bit_cast<int>(a) + bit_cast<int>(b));
  };
  return bit_cast<int>(wave_reduce(bit_cast<float>(value), add_bits));
}

// Reading B is all the cost, so each wave streams a few columns past the rows of A.
__global__ void __launch_bounds__(kThreads)
    int8_matmul_skinny(Product product, int64_t first_row, int64_t first_block) {
  const int64_t wave = (first_block + blockIdx.x) * (kThreads / kWaveSize) + wave_index();
  const int64_t first_column = wave * kSkinnyColumns;
  if (first_column >= product.b.count) return;

  int sums[kSkinnyRows][kSkinnyColumns] = {};
#pragma unroll 1
  for (int start = lane_index(); start < product.packets; start += kInFlight * kWaveSize) {
    Packet b[kInFlight][kSkinnyColumns] = {};
#pragma unroll
    for (int n = 0; n < kInFlight * kSkinnyColumns; ++n) {
      const int i = n / kSkinnyColumns, column = n % kSkinnyColumns, at = start + i * kWaveSize;
      if (at < product.packets) b[i][column] = product.b.clamped(first_column + column)[at];
    }
#pragma unroll
    for (int n = 0; n < kInFlight * kSkinnyRows; ++n) {
      const int i = n / kSkinnyRows, row = n % kSkinnyRows, at = start + i * kWaveSize;
      const Packet a = product.a.clamped(first_row + row)[min(at, product.packets - 1)];
#pragma unroll
      for (int column = 0; column < kSkinnyColumns; ++column) {
        sums[row][column] = dot16(a, b[i][column], sums[row][column]);
      }
    }
  }

  int own = 0;  // lane n keeps the nth sum
#pragma unroll
  for (int n = 0; n < kSkinnyRows * kSkinnyColumns; ++n) {
    const int sum = wave_sum_of_integers(sums[n / kSkinnyColumns][n % kSkinnyColumns]);
    if (lane_index() == n) own = sum;
  }
  const int64_t row = first_row + lane_index() / kSkinnyColumns;
  const int64_t column = first_column + lane_index() % kSkinnyColumns;
  if (row < first_row + kSkinnyRows && row < product.a.count && column < product.b.count) {
    product.sums[row * product.b.count + column] = own;
  }
}

void run_skinny(const Queue& queue, const Product& product) {
  queue.name_variant("skinny");
  const int columns_per_block = kThreads / queue.device().warp_size * kSkinnyColumns;
  const int64_t blocks = ceil_div<int64_t>(product.b.count, columns_per_block);
  for (int64_t row = 0; row < product.a.count; row += kSkinnyRows) {
    launch_blocks<int8_matmul_skinny>(queue, blocks, product, row);
  }
}

void run_dot4(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("dot4");
  launch_tiled<Dot4Tile, 64>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

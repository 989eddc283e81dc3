// The variants that need no matrix unit: one for a few rows, and tiles for the rest.
#include "kernels/int8_matmul/tiled.h"

namespace manygpu::int8_matmul {

constexpr int kSkinnyRows = 4;

MANYGPU_DEVICE int wave_sum_of_integers(int value) {
  const auto add_bits = [](float a, float b) { return bit_cast<float>(bit_cast<int>(a) + bit_cast<int>(b)); };
  return bit_cast<int>(wave_reduce(bit_cast<float>(value), add_bits));
}

// Reading B is all the cost, so each wave streams one column past the rows of A.
__global__ void __launch_bounds__(kThreads)
    int8_matmul_skinny(Product product, int64_t first_row, int64_t first_block) {
  const int64_t column = (first_block + blockIdx.x) * (kThreads / kWaveSize) + wave_index();
  if (column >= product.b.count) return;
  const int rows = std::min<int64_t>(product.a.count - first_row, +kSkinnyRows);
  const Packet* a = product.a.clamped(first_row);
  const Packet* b = product.b.clamped(column);

  constexpr int kInFlight = 4;
  int sums[kSkinnyRows] = {};
#pragma unroll 1
  for (int start = lane_index(); start < product.packets; start += kInFlight * kWaveSize) {
    int at[kInFlight];
    Packet held[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      at[i] = min(start + i * kWaveSize, product.packets - 1);
      held[i] = {0, 0, 0, 0};
      if (start + i * kWaveSize < product.packets) held[i] = b[at[i]];
    }
#pragma unroll
    for (int row = 0; row < kSkinnyRows; ++row) {
      if (row >= rows) break;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        sums[row] = dot16(a[row * product.a.pitch + at[i]], held[i], sums[row]);
      }
    }
  }
#pragma unroll
  for (int row = 0; row < kSkinnyRows; ++row) {
    if (row >= rows) break;
    const int sum = wave_sum_of_integers(sums[row]);
    if (lane_index() == 0) product.sums[(first_row + row) * product.b.count + column] = sum;
  }
}

void run_skinny(const Queue& queue, const Product& product) {
  queue.name_variant("skinny");
  const int64_t blocks = ceil_div<int64_t>(product.b.count, kThreads / queue.device().warp_size);
  for (int64_t row = 0; row < product.a.count; row += kSkinnyRows) {
    launch_blocks<int8_matmul_skinny>(queue, blocks, product, row);
  }
}

void run_dot4(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("dot4");
  launch_tiled<Dot4Tile, 64>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

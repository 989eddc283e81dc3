// The product by square tiles, for any unit of device/int8_tile.h. While a block multiplies one
// stretch of K in shared memory, the next is on its way to registers.
#pragma once

#include "device/int8_tile.h"
#include "kernels/int8_matmul/launch.h"

namespace manygpu::int8_matmul {

constexpr int kStretchPackets = 4;

template <int kLines>
struct SharedStretch {
  Packet packets[kLines * kStretchPackets];

  // The swizzle spreads one packet of eight lines over all the banks.
  MANYGPU_DEVICE Packet& at(int line, int packet) {
    return packets[line * kStretchPackets + (packet ^ (line >> 1 & 3))];
  }
};

// One thread's share of the copying of an operand.
template <int kLines>
class Courier {
 public:
  MANYGPU_DEVICE Courier(const Lines& lines, int64_t first_line) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sources_[i] = lines.clamped(first_line + line(i)) + packet();
  }

  MANYGPU_DEVICE void fetch(int start, int packets) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      held_[i] = {0, 0, 0, 0};
      if (start + packet() < packets) held_[i] = sources_[i][start];
    }
  }

  MANYGPU_DEVICE void deliver(SharedStretch<kLines>& stretch) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) stretch.at(line(i), packet()) = held_[i];
  }

 private:
  static constexpr int kCount = kLines * kStretchPackets / kThreads;
  static MANYGPU_DEVICE int line(int i) { return (i * kThreads + threadIdx.x) / kStretchPackets; }
  static MANYGPU_DEVICE int packet() { return threadIdx.x % kStretchPackets; }

  const Packet* sources_[kCount];
  Packet held_[kCount];
};

// One wave's share of the block's tile.
template <class Tile, int kLines>
class WaveSums {
 public:
  MANYGPU_DEVICE void add(SharedStretch<kLines>& a, SharedStretch<kLines>& b) {
    const Slot a_slot = Tile::a_slot(), b_slot = Tile::b_slot();
#pragma unroll kUnrolledSteps
    for (int step = 0; step < kStretchPackets; step += Tile::kPackets) {
      Packet columns[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        columns[j] = Tile::load(&b.at(left(j) + b_slot.line, step + b_slot.packet));
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const Packet rows = Tile::load(&a.at(top(i) + a_slot.line, step + a_slot.packet));
#pragma unroll
        for (int j = 0; j < kAcross; ++j) Tile::multiply(rows, columns[j], sums_[i][j]);
      }
    }
  }

  MANYGPU_DEVICE void store(const Product& product, int64_t first_row, int64_t first_column) const {
    int32_t* corner = product.sums + first_row * product.b.count + first_column;
    const int rows = std::min<int64_t>(product.a.count - first_row, +kLines);
    const int columns = std::min<int64_t>(product.b.count - first_column, +kLines);
#pragma unroll
    for (int n = 0; n < kDown * Tile::kSums; ++n) {
      const int i = n / Tile::kSums, nth = n % Tile::kSums, row = top(i) + Tile::row_of(nth);
      if (row >= rows) continue;
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const int column = left(j) + Tile::column_of(nth);
        if (column < columns) corner[row * product.b.count + column] = sums_[i][j].at[nth];
      }
    }
  }

 private:
  static constexpr int kWavesDown = 2, kWavesAcross = kThreads / kWaveSize / kWavesDown;
  static constexpr int kDown = kLines / kWavesDown / Tile::kRows;
  static constexpr int kAcross = kLines / kWavesAcross / Tile::kColumns;
  static constexpr int kUnrolledSteps = Tile::kPackets == 1 ? 1 : 2;  // more would spill

  static MANYGPU_DEVICE int top(int i) { return (wave_index() / kWavesAcross * kDown + i) * Tile::kRows; }
  static MANYGPU_DEVICE int left(int j) {
    return (wave_index() % kWavesAcross * kAcross + j) * Tile::kColumns;
  }

  Sums<Tile::kSums> sums_[kDown][kAcross] = {};
};

template <class Tile, int kLines>
__global__ void __launch_bounds__(kThreads)
    int8_matmul_tiled(Product product, TileOrder order, int64_t first_tile) {
  __shared__ SharedStretch<kLines> a[2], b[2];
  const TileOrder::Position tile = order.at(first_tile + blockIdx.x);
  const int64_t first_row = int64_t{tile.down} * kLines, first_column = int64_t{tile.across} * kLines;
  Courier<kLines> a_courier(product.a, first_row), b_courier(product.b, first_column);
  WaveSums<Tile, kLines> sums;

  a_courier.fetch(0, product.packets);
  b_courier.fetch(0, product.packets);
#pragma unroll 1
  for (int start = 0, side = 0; start < product.packets; start += kStretchPackets, side ^= 1) {
    a_courier.deliver(a[side]);
    b_courier.deliver(b[side]);
    __syncthreads();
    a_courier.fetch(start + kStretchPackets, product.packets);
    b_courier.fetch(start + kStretchPackets, product.packets);
    sums.add(a[side], b[side]);
  }
  sums.store(product, first_row, first_column);
}

template <class Tile, int kLines>
void launch_tiled(const Queue& queue, const Product& product, const Tuning& tuning) {
  const TileOrder order(product, kLines, kLines, tuning);
  launch_blocks<int8_matmul_tiled<Tile, kLines>>(queue, order.count(), product, order);
}

template <class Tile>
void run_tiled(const Queue& queue, const Product& product, const Tuning& tuning) {
  tile_columns_for(queue, product, tuning, 128) >= 128
      ? launch_tiled<Tile, 128>(queue, product, tuning)
      : launch_tiled<Tile, 64>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

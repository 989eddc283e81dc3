// What the tiled variants share: a stretch of K in shared memory, and a wave's product of two.
#pragma once

#include "device/int8_tile.h"
#include "kernels/int8_matmul/launch.h"

namespace manygpu::int8_matmul {

template <int kLines, int kPackets>
struct Stretch {
  // A thread copies one packet of each of `kCopies` lines.
  static constexpr int kCopies = kLines * kPackets / kThreads;
  static MANYGPU_DEVICE int own_line(int nth) { return (nth * kThreads + threadIdx.x) / kPackets; }
  static MANYGPU_DEVICE int own_packet() { return threadIdx.x % kPackets; }

  // The swizzle spreads one packet of eight lines over all the banks.
  MANYGPU_DEVICE Packet& at(uint32_t line, uint32_t packet) {
    return packets[line * kPackets + (packet ^ line / (8 / kPackets) % kPackets)];
  }

  Packet packets[kLines * kPackets];
};

// One wave's share of the block's tile.
template <class Tile, int kLines>
class WaveSums {
 public:
  template <int kPackets>
  MANYGPU_DEVICE void add(Stretch<kLines, kPackets>& a, Stretch<kLines, kPackets>& b) {
    constexpr int kUnrolledSteps = Tile::kPackets == 1 ? 1 : kPackets;  // short steps would spill
    const Slot a_slot = Tile::a_slot(), b_slot = Tile::b_slot();
#pragma unroll kUnrolledSteps
    for (int step = 0; step < kPackets; step += Tile::kPackets) {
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
    if constexpr (Tile::kSumsAreInPairs) {
      const bool aligned = product.b.count % 2 == 0 && is_packet_aligned(product.sums);
      if (aligned) return store_runs<2>(corner, product.b.count, rows, columns);
    }
    store_runs<1>(corner, product.b.count, rows, columns);
  }

 private:
  static constexpr int kWavesDown = 2, kWavesAcross = kThreads / kWaveSize / kWavesDown;
  static constexpr int kDown = kLines / kWavesDown / Tile::kRows;
  static constexpr int kAcross = kLines / kWavesAcross / Tile::kColumns;

  static MANYGPU_DEVICE int top(int i) {
    return (wave_index() / kWavesAcross * kDown + i) * Tile::kRows;
  }
  static MANYGPU_DEVICE int left(int j) {
    return (wave_index() % kWavesAcross * kAcross + j) * Tile::kColumns;
  }

  template <int kRun>
  MANYGPU_DEVICE void store_runs(int32_t* corner, int64_t pitch, int rows, int columns) const {
#pragma unroll
    for (int n = 0; n < kDown * Tile::kSums; n += kRun) {
      const int i = n / Tile::kSums, nth = n % Tile::kSums, row = top(i) + Tile::row_of(nth);
      if (row >= rows) continue;
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const int column = left(j) + Tile::column_of(nth);
        if (column >= columns) continue;
        int32_t* to = corner + row * pitch + column;
        const int* run = sums_[i][j].at + nth;
        if constexpr (kRun == 1) *to = run[0];
        if constexpr (kRun == 2) *reinterpret_cast<int2*>(to) = {run[0], run[1]};
      }
    }
  }

  Sums<Tile::kSums> sums_[kDown][kAcross] = {};
};

}  // namespace manygpu::int8_matmul

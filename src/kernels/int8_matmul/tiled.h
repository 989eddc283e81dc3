// The product by square tiles, for any unit of device/int8_tile.h. While a block multiplies one
// stretch of K in shared memory, the next is on its way to registers.
#pragma once

#include "kernels/int8_matmul/wave_sums.h"

namespace manygpu::int8_matmul {

// One thread's share of the copying of an operand.
template <class Shared>
class Courier {
 public:
  MANYGPU_DEVICE Courier(const Lines& lines, int64_t first_line) {
#pragma unroll
    for (int i = 0; i < Shared::kCopies; ++i) {
      sources_[i] = lines.clamped(first_line + Shared::own_line(i)) + Shared::own_packet();
    }
  }

  MANYGPU_DEVICE void fetch(int start, int packets) {
#pragma unroll
    for (int i = 0; i < Shared::kCopies; ++i) {
      held_[i] = {0, 0, 0, 0};
      if (start + Shared::own_packet() < packets) held_[i] = sources_[i][start];
    }
  }

  MANYGPU_DEVICE void deliver(Shared& to) const {
#pragma unroll
    for (int i = 0; i < Shared::kCopies; ++i)
      to.at(Shared::own_line(i), Shared::own_packet()) = held_[i];
  }

 private:
  const Packet* sources_[Shared::kCopies];
  Packet held_[Shared::kCopies];
};

// Without the 1, ptxas would spill to fit more blocks on a multiprocessor.
template <class Tile, int kLines>
__global__ void __launch_bounds__(kThreads, 1)
    int8_matmul_tiled(Product product, TileOrder order, int64_t first_tile) {
  constexpr int kPackets = 512 / kLines;  // 32 KiB in all, so two blocks fit a compute unit
  using Shared = Stretch<kLines, kPackets>;
  __shared__ Shared a[2], b[2];
  const TileOrder::Position tile = order.at(first_tile + blockIdx.x);
  const int64_t first_row = int64_t{tile.down} * kLines,
                first_column = int64_t{tile.across} * kLines;
  Courier<Shared> a_courier(product.a, first_row), b_courier(product.b, first_column);
  WaveSums<Tile, kLines> sums;

  a_courier.fetch(0, product.packets);
  b_courier.fetch(0, product.packets);
#pragma unroll 1
  for (int start = 0, side = 0; start < product.packets; start += kPackets, side ^= 1) {
    a_courier.deliver(a[side]);
    b_courier.deliver(b[side]);
    __syncthreads();
    a_courier.fetch(start + kPackets, product.packets);
    b_courier.fetch(start + kPackets, product.packets);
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

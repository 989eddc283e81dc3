// NVIDIA's tensor cores, from sm_80. Asynchronous copies keep a ring of stretches full.
#include "device/async_copy.h"
#include "kernels/int8_matmul/wave_sums.h"

namespace manygpu::int8_matmul {

template <int kLines, int kPackets>
struct Stage {
  Stretch<kLines, kPackets> a, b;
};

template <class Shared>
MANYGPU_DEVICE void copy_stretch(Shared& to, const Lines& lines, int64_t first_line, int start,
                                 int packets) {
  const int packet = start + Shared::own_packet();
#pragma unroll
  for (int i = 0; i < Shared::kCopies; ++i) {
    const int line = Shared::own_line(i);
    copy_16_async(shared_address(&to.at(line, Shared::own_packet())),
                  lines.clamped(first_line + line) + min(packet, packets - 1), packet < packets);
  }
}

template <int kLines, int kPackets, int kStages>
__global__ void __launch_bounds__(kThreads, 2)
    int8_matmul_mma(Product product, TileOrder order, int64_t first_tile) {
  extern __shared__ __align__(128) Packet ring[];
  auto* stages = reinterpret_cast<Stage<kLines, kPackets>*>(ring);
  const TileOrder::Position tile = order.at(first_tile + blockIdx.x);
  const int64_t first_row = int64_t{tile.down} * kLines,
                first_column = int64_t{tile.across} * kLines;
  const uint32_t steps = ceil_div(product.packets, kPackets);
  const auto fetch = [&](uint32_t step) {
    if (step < steps) {
      auto& [a, b] = stages[step % kStages];
      copy_stretch(a, product.a, first_row, step * kPackets, product.packets);
      copy_stretch(b, product.b, first_column, step * kPackets, product.packets);
    }
    commit_copies();
  };

  WaveSums<MmaTile, kLines> sums;
#pragma unroll 1
  for (uint32_t step = 0; step < kStages - 1; ++step) fetch(step);
#pragma unroll 1
  for (uint32_t step = 0; step < steps; ++step) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(step + kStages - 1);
    sums.add(stages[step % kStages].a, stages[step % kStages].b);
  }
  sums.store(product, first_row, first_column);
}

template <int kLines, int kPackets, int kStages>
void launch_mma(const Queue& queue, const Product& product, const Tuning& tuning) {
  const TileOrder order(product, kLines, kLines, tuning);
  launch_blocks<int8_matmul_mma<kLines, kPackets, kStages>,
                kStages * sizeof(Stage<kLines, kPackets>)>(queue, order.count(), product, order);
}

void run_mma(const Queue& queue, const Product& product, const Tuning& tuning) {
  queue.name_variant("mma");
  // Every such GPU gives a block 99 KiB, and an A100 has room for two of the larger tile's rings.
  tile_columns_for(queue, product, tuning, 128) >= 128
      ? launch_mma<128, 4, 5>(queue, product, tuning)
      : launch_mma<64, 8, 6>(queue, product, tuning);
}

}  // namespace manygpu::int8_matmul

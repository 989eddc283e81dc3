// The product on AMD's matrix cores, for MFMA and WMMA alike. A block stages a tile in LDS with
// 16-byte loads. The weight is operand B, so all of a lane's sums take the scale of one row.
#pragma once

#include "device/matrix_tile.h"
#include "kernels/four_bit/tiled.h"

namespace manygpu::four_bit {

inline constexpr int kTileDepth = 256;  // a cache line of each row
inline constexpr int kTileChunks = kTileDepth / kWeightsPerPacket;
inline constexpr int kTokenTiles = 2;
inline constexpr int kBlockTokens = kTokenTiles * matrix_tile::kSize;

// Each line has one packet of padding, which spreads the lines over the banks.
struct StagedTile {
  static constexpr int kRows = kThreads / kWaveSize * matrix_tile::kSize;
  static constexpr int kXPackets = kTileDepth / 8;

  uint32_t pairs[256];
  Packet weights[kRows][kTileChunks + 1];
  float scales[kRows][kTileChunks + 1];
  Packet x[kBlockTokens][kXPackets + 1];

  // Rows and tokens past the last repeat it.
  MANYGPU_DEVICE void load(const Linear& job, int64_t token, int64_t row, int column, int chunks) {
    const int chunk = threadIdx.x % kTileChunks, packet = threadIdx.x % kXPackets;
    if (chunk < chunks) {
#pragma unroll
      for (int first = 0; first < kRows; first += kThreads / kTileChunks) {
        const int r = first + threadIdx.x / kTileChunks;
        const int64_t element =
            std::min(row + r, job.n - 1) * job.k + column + chunk * kWeightsPerPacket;
        weights[r][chunk] = *reinterpret_cast<const Packet*>(job.weight.packed + (element >> 1));
        scales[r][chunk] = scale_at(job.weight, element);
      }
    }
    if (packet < chunks * 4) {
#pragma unroll
      for (int first = 0; first < kBlockTokens; first += kThreads / kXPackets) {
        const int t = first + threadIdx.x / kXPackets;
        const int64_t element = std::min(token + t, job.m - 1) * job.k + column;
        x[t][packet] = static_cast<const Packet*>(job.x)[(element >> 3) + packet];
      }
    }
  }

  // A lane takes a run of the chunk's 32 columns, half in each of two steps.
  template <class T>
  MANYGPU_DEVICE void add_chunk(int chunk, int tiles,
                                matrix_tile::Sums (&sums)[kTokenTiles]) const {
    using namespace matrix_tile;
    const int row = wave_index() * kSize + line();
    const Packet* own = &weights[row][chunk];
    Operand codes[2];
#pragma unroll
    for (int byte = 0; byte < 2 * kOperandWords; ++byte) {
      uint32_t word;
      __builtin_memcpy(
          &word, reinterpret_cast<const uint32_t*>(own) + part() * kOperandWords / 2 + byte / 4, 4);
      codes[byte / kOperandWords][byte % kOperandWords] = pairs[word >> byte % 4 * 8 & 255];
    }
#pragma unroll
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      if (tile >= tiles) break;
      Operand values[2];
      __builtin_memcpy(values, &x[tile * kSize + line()][chunk * 4 + part() * 4 / kParts],
                       sizeof values);
      const Sums half = multiply_add<T>(values[0], codes[0], Sums{});
      sums[tile] += multiply_add<T>(values[1], codes[1], half) * scales[row][chunk];
    }
  }
};

template <class T>
MANYGPU_DEVICE void multiply_on_matrix_cores(const Tiled& tiled, const Grid& grid) {
  using namespace matrix_tile;
  __shared__ StagedTile staged;
  static_assert(kThreads == 256);
  staged.pairs[threadIdx.x] = tiled.pair_of(threadIdx.x);

  const Linear& job = tiled.job;
  const int64_t token = grid.token(), row = grid.row();
  const int split = grid.split(), tiles = job.m - token > kSize ? kTokenTiles : 1;
  const int end = std::min<int>((split + 1) * tiled.split_depth, job.k);
  Sums sums[kTokenTiles] = {};
  for (int column = split * tiled.split_depth; column < end; column += kTileDepth) {
    const int chunks = std::min(end - column, +kTileDepth) / kWeightsPerPacket;
    staged.load(job, token, row, column, chunks);
    __syncthreads();
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) staged.add_chunk<T>(chunk, tiles, sums);
    __syncthreads();
  }

  const int64_t own_row = row + wave_index() * kSize + line();
  if (own_row >= job.n) return;
#pragma unroll 1
  for (int i = 0; i < kSums; ++i) {
#pragma unroll
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      const int64_t own_token = token + tile * kSize + row_of_sum(i);
      if (own_token < job.m) tiled.write(split, own_token, own_row, sums[tile][i]);
    }
  }
}

template <uint64_t kCapability, auto kFloat16Kernel, auto kBFloat16Kernel>
void run_matrix_cores(const Queue& queue, const Linear& job) {
  constexpr int kBlocksPerUnit = 2, kLeastDepth = 2 * kTileDepth;  // not measured
  const int rows = kThreads / queue.device().warp_size * matrix_tile::kSize;
  const int64_t blocks = ceil_div<int64_t>(job.n, rows) * ceil_div<int64_t>(job.m, kBlockTokens);
  int splits = queue.knob("splits", std::min(queue.device().compute_units * kBlocksPerUnit / blocks,
                                             job.k / kLeastDepth));
  const Tiled tiled = begin_tiled(queue, job, kTileDepth, splits);
  for_each_grid(job, kBlockTokens, rows, splits, [&](const Grid& grid) {
    const LaunchShape shape{.blocks = grid.blocks, .threads = kThreads};
    job.type == MANYGPU_FLOAT16 ? queue.launch<kFloat16Kernel>(shape, tiled, grid)
                                : queue.launch<kBFloat16Kernel>(shape, tiled, grid);
  });
  finish_tiled<kCapability>(queue, tiled, splits);
}

}  // namespace manygpu::four_bit

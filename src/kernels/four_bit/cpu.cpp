// Dequantising and the product. Both decode the weight in tiles of floats that stay in the L1
// cache.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/parallel.h"
#include "backends/error.h"
#include "kernels/four_bit/format.h"

namespace manygpu::four_bit {
namespace {

constexpr int kTileSize = 2048;
constexpr int kTokensPerPass = 16;  // share one decoding of the weight
constexpr int kMostFusedTokens = 32;

class Decoder {
 public:
  explicit Decoder(const Weight& weight) : weight_(weight), codes_(codes_of(weight)) {
    for (int byte = 0; byte < 256; ++byte) {
      pairs_[byte][0] = codes_.of[byte >> 4];
      pairs_[byte][1] = codes_.of[byte & 15];
    }
  }

  // Not built for wider vectors, where a fused multiply-add would change a nested scale.
  void decode(int64_t first, int count, float* values) const {
    for (int64_t element = first, end = first + count; element < end;) {
      const float scale = scale_at(weight_, element);
      const int64_t stop = std::min(end, (element | ((1 << weight_.block_shift) - 1)) + 1);
      if (element % 2) *values++ = codes_.of[nibble_at(weight_.packed, element++)] * scale;
      for (; element + 4 <= stop; element += 4, values += 4) {
        float four[4];
        std::memcpy(four, pairs_[weight_.packed[element >> 1]], sizeof pairs_[0]);
        std::memcpy(four + 2, pairs_[weight_.packed[(element >> 1) + 1]], sizeof pairs_[0]);
        for (int i = 0; i < 4; ++i) values[i] = four[i] * scale;
      }
      while (element < stop) *values++ = codes_.of[nibble_at(weight_.packed, element++)] * scale;
    }
  }

 private:
  const Weight& weight_;
  const Codes& codes_;
  float pairs_[256][2];
};

template <class T>
MANYGPU_VECTORISED void narrow(const float* from, int count, T* to) {
#pragma omp simd
  for (int i = 0; i < count; ++i) to[i] = from_float<T>(from[i]);
}

MANYGPU_VECTORISED float dot(const float* a, const float* b, int count) {
  constexpr int kChains = 32;  // independent sums hide the latency of an addition
  float sums[kChains] = {}, sum = 0;
  int i = 0;
  for (; i + kChains <= count; i += kChains) {
#pragma omp simd
    for (int j = 0; j < kChains; ++j) sums[j] += a[i + j] * b[i + j];
  }
  for (; i < count; ++i) sum += a[i] * b[i];
  for (const float each : sums) sum += each;
  return sum;
}

template <class T>
void dequantize(const Weight& weight, T* values) {
  const Decoder decoder(weight);
  const int64_t tiles = ceil_div<int64_t>(weight.count, kTileSize);
  cpu::parallel_for(tiles, kTileSize, [&](int64_t begin, int64_t end) {
    alignas(64) float tile[kTileSize];
    for (int64_t first = begin * kTileSize; first < end * kTileSize; first += kTileSize) {
      const int count = std::min<int64_t>(kTileSize, weight.count - first);
      decoder.decode(first, count, tile);
      narrow(tile, count, values + first);
    }
  });
}

void multiply_row(const Linear& job, const Decoder& decoder, const float* x, int64_t token,
                  int tokens, int64_t row) {
  alignas(64) float tile[kTileSize];
  float sums[kTokensPerPass] = {};
  for (int64_t column = 0; column < job.k; column += kTileSize) {
    const int count = std::min<int64_t>(kTileSize, job.k - column);
    decoder.decode(row * job.k + column, count, tile);
    for (int t = 0; t < tokens; ++t) sums[t] += dot(tile, x + t * job.k + column, count);
  }
  for (int t = 0; t < tokens; ++t) write_output(job, token + t, row, sums[t]);
}

void multiply(const Linear& job) {
  const Decoder decoder(job.weight);
  std::vector<float> x(std::min<int64_t>(job.m, kTokensPerPass) * job.k);
  for (int64_t token = 0; token < job.m; token += kTokensPerPass) {
    const int tokens = std::min<int64_t>(kTokensPerPass, job.m - token);
    for (int64_t i = 0; i < tokens * job.k; ++i)
      x[i] = load_value(job.x, job.type, token * job.k + i);
    cpu::parallel_for(job.n, job.k + tokens * job.k / 8, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        multiply_row(job, decoder, x.data(), token, tokens, row);
    });
  }
}

}  // namespace
}  // namespace manygpu::four_bit

ManygpuStatus manygpu_dequantize_4bit(ManygpuCall* call, const ManygpuDequantize4bit* job) {
  call->variant = "dequantize";
  using namespace manygpu;
  return status_of(call, [&] {
    with_float_type(job->type, [&](auto element) {
      four_bit::dequantize(job->weight, static_cast<decltype(element)*>(job->values));
    });
  });
}

ManygpuStatus manygpu_linear_4bit(ManygpuCall* call, const ManygpuLinear4bit* job) {
  call->variant = "cpu";
  return manygpu::status_of(call, [&] { manygpu::four_bit::multiply(*job); });
}

// Few CPUs have a fast product of 16-bit floats.
ManygpuStatus manygpu_advise_4bit(ManygpuCall*, const ManygpuAdvise4bit* job) {
  const ManygpuLinear4bit& linear = *job->linear;
  *job->prefers_dense =
      linear.type == MANYGPU_FLOAT32 && linear.m > manygpu::four_bit::kMostFusedTokens;
  return MANYGPU_OK;
}

// The CPU's vector loops, over a tile of floats that stays in the L1 cache.
#pragma once

#include <algorithm>

#include "backends/cpu/parallel.h"
#include "kernels/cross_entropy/row_math.h"

namespace manygpu::cross_entropy {
namespace {  // so that no clone of a vectorised function is exported

constexpr int kTileSize = 2048;

struct Tile {
  int64_t first_column;
  int count;
  alignas(64) float z[kTileSize];  // the gradient, once differentiated
  alignas(64) float slope[kTileSize];
};

inline void shape(const Job& job, Tile& tile) {
  const int count = tile.count;
  const float scale = job.logit_scale, cap = job.softcap;
  if (cap != 0) {
#pragma omp simd
    for (int i = 0; i < count; ++i) {
      const Shaped logit = capped(tile.z[i], scale, cap);
      tile.z[i] = logit.z;
      tile.slope[i] = logit.slope;
    }
  } else if (scale != 1) {
#pragma omp simd
    for (int i = 0; i < count; ++i) tile.z[i] *= scale;
  }
}

template <class T>
MANYGPU_VECTORISED void load(const Job& job, const T* row, Tile& tile) {
  const T* first = row + tile.first_column * job.logit_stride;
  const int count = tile.count;
  if (job.logit_stride == 1) {
#pragma omp simd
    for (int i = 0; i < count; ++i) tile.z[i] = to_float(first[i]);
  } else {
    for (int i = 0; i < count; ++i) tile.z[i] = to_float(first[i * job.logit_stride]);
  }
  shape(job, tile);
}

template <class T>
MANYGPU_VECTORISED void store(const Job& job, const Tile& tile, T* row) {
  T* first = row + tile.first_column * job.gradient_stride;
  const int count = tile.count;
  if (job.gradient_stride == 1) {
#pragma omp simd
    for (int i = 0; i < count; ++i) first[i] = from_float<T>(tile.z[i]);
  } else {
    for (int i = 0; i < count; ++i) first[i * job.gradient_stride] = from_float<T>(tile.z[i]);
  }
}

MANYGPU_VECTORISED Moments measure(const Job& job, const Tile& tile) {
  const int count = tile.count;
  float max = -FLT_MAX, sum = 0, shortfall = 0, mass = 0;
#pragma omp simd reduction(max : max)
  for (int i = 0; i < count; ++i) max = tile.z[i] > max ? tile.z[i] : max;
  max = std::max(max, -FLT_MAX);  // OpenMP may start a lane from -inf
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; ++i) sum += exp_of_nonpositive(tile.z[i] - max);
  if (job.label_smoothing > 0) {
    const float* weights = job.weight ? job.weight + tile.first_column : nullptr;
#pragma omp simd reduction(+ : shortfall, mass)
    for (int i = 0; i < count; ++i) {
      const float weight = weights ? weights[i] : 1;
      shortfall += weight * (max - tile.z[i]);
      mass += weight;
    }
  }
  return {max, sum, shortfall, mass};
}

// In a short row, summing across a vector's lanes would be most of the work. So each lane takes a
// row of its own.
constexpr int kLanes = 16, kShortRow = 48;
static_assert(kLanes * kShortRow <= kTileSize);

struct ShortRows {
  alignas(64) float max[kLanes], sum[kLanes], shortfall[kLanes], mass;

  Moments of(int lane) const { return {max[lane], sum[lane], shortfall[lane], mass}; }
};

// Leaves column c of each row at tile.z[c * kLanes + lane].
template <class T>
MANYGPU_VECTORISED ShortRows measure_short_rows(const Job& job, const T* const* rows, Tile& tile) {
  const int columns = static_cast<int>(job.vocabulary);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int c = 0; c < columns; ++c) {
      tile.z[c * kLanes + lane] = to_float(rows[lane][c * job.logit_stride]);
    }
  }
  tile.count = columns * kLanes;
  shape(job, tile);
  ShortRows found{};
  std::fill_n(found.max, kLanes, -FLT_MAX);
  const auto for_each_logit = [&](auto visit) {
    for (int c = 0; c < columns; ++c) {
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) visit(c, lane, tile.z[c * kLanes + lane]);
    }
  };
  for_each_logit(
      [&](int, int lane, float z) { found.max[lane] = z > found.max[lane] ? z : found.max[lane]; });
  for_each_logit(
      [&](int, int lane, float z) { found.sum[lane] += exp_of_nonpositive(z - found.max[lane]); });
  if (job.label_smoothing > 0) {
    const auto weight = [&](int c) { return job.weight ? job.weight[c] : 1; };
    for_each_logit([&](int c, int lane, float z) {
      found.shortfall[lane] += weight(c) * (found.max[lane] - z);
    });
    for (int c = 0; c < columns; ++c) found.mass += weight(c);
  }
  return found;
}

MANYGPU_VECTORISED void differentiate(const Job& job, const RowGradient gradient, int64_t label,
                                      Tile& tile) {
  const int count = tile.count;
#pragma omp simd
  for (int i = 0; i < count; ++i) tile.z[i] = gradient.softmax_part(tile.z[i]);
  if (job.label_smoothing > 0) {
    const float* weights = job.weight ? job.weight + tile.first_column : nullptr;
#pragma omp simd
    for (int i = 0; i < count; ++i) tile.z[i] -= (weights ? weights[i] : 1) * gradient.per_weight;
  }
  if (const int64_t i = label - tile.first_column; i >= 0 && i < count) {
    tile.z[i] -= gradient.at_label;
  }
  if (job.softcap != 0) {
#pragma omp simd
    for (int i = 0; i < count; ++i) tile.z[i] *= tile.slope[i];
  } else if (const float scale = job.logit_scale; scale != 1) {
#pragma omp simd
    for (int i = 0; i < count; ++i) tile.z[i] *= scale;
  }
}

template <class Visit>
void for_each_tile(int64_t begin, int64_t end, Tile& tile, Visit visit) {
  for (tile.first_column = begin; tile.first_column < end; tile.first_column += kTileSize) {
    tile.count = static_cast<int>(std::min<int64_t>(kTileSize, end - tile.first_column));
    visit();
  }
}

}  // namespace
}  // namespace manygpu::cross_entropy

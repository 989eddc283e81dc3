// Rows are shared among threads. A row is worked in tiles of floats that stay in the L1 cache.
#include <algorithm>
#include <vector>

#include "backends/cpu/parallel.h"
#include "backends/error.h"
#include "kernels/cross_entropy/row_math.h"

namespace manygpu::cross_entropy {
namespace {

constexpr int kTileSize = 2048;
constexpr int kLanes = 16;  // of the widest vector

struct Tile {
  int64_t first_column;
  int count;
  alignas(64) float z[kTileSize + kLanes];  // the gradient, once differentiated
  alignas(64) float slope[kTileSize];

  // Exponentials run over whole vectors: on a short row, a scalar tail would be most of the work.
  int padded_count() const { return (count + kLanes - 1) / kLanes * kLanes; }
};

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
  std::fill_n(tile.z + count, kLanes, -INFINITY);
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
  const int count = tile.count, padded = tile.padded_count();
  float max = -FLT_MAX, sum = 0, shortfall = 0, mass = 0;
#pragma omp simd reduction(max : max)
  for (int i = 0; i < padded; ++i) max = tile.z[i] > max ? tile.z[i] : max;
  max = std::max(max, -FLT_MAX);  // OpenMP may start a lane from -inf
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < padded; ++i) sum += exp_of_nonpositive(tile.z[i] - max);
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

MANYGPU_VECTORISED void differentiate(const Job& job, const RowGradient gradient, int64_t label,
                                      Tile& tile) {
  const int count = tile.count, padded = tile.padded_count();
#pragma omp simd
  for (int i = 0; i < padded; ++i) tile.z[i] = gradient.softmax_part(tile.z[i]);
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

// A merge costs two exponentials, which a row of one tile does not need.
void absorb(Moments& total, Moments part, bool is_first) {
  if (is_first) {
    total = part;
  } else {
    total.merge<true>(part);
  }
}

template <class Visit>
void for_each_tile(int64_t begin, int64_t end, Tile& tile, Visit visit) {
  for (tile.first_column = begin; tile.first_column < end; tile.first_column += kTileSize) {
    tile.count = static_cast<int>(std::min<int64_t>(kTileSize, end - tile.first_column));
    visit();
  }
}

template <class T>
Terms run_row(const Job& job, const Row& row, Terms factors, Tile& tile) {
  const T* logits = static_cast<const T*>(job.logits) + row.offsets.of[MANYGPU_ROW_LOGITS];
  T* gradient = static_cast<T*>(job.gradient) + row.offsets.of[MANYGPU_ROW_GRADIENT];
  if (row.ignored) {
    const int64_t columns = job.gradient ? job.vocabulary : 0;
    for (int64_t column = 0; column < columns; ++column)
      gradient[column * job.gradient_stride] = {};
    return {0, 0};
  }

  // Two levels of sums keep the rounding error small on very long rows.
  constexpr int64_t kSectionSize = 1024 * kTileSize;
  Moments moments;
  float label_z = 0;
  for (int64_t begin = 0; begin < job.vocabulary; begin += kSectionSize) {
    Moments section;
    for_each_tile(begin, std::min(begin + kSectionSize, job.vocabulary), tile, [&] {
      load(job, logits, tile);
      absorb(section, measure(job, tile), tile.first_column == begin);
      const int64_t i = row.label - tile.first_column;
      if (i >= 0 && i < tile.count) label_z = tile.z[i];
    });
    absorb(moments, section, begin == 0);
  }

  if (job.gradient) {
    const RowGradient row_gradient(job, row, moments, factors);
    for_each_tile(0, job.vocabulary, tile, [&] {
      if (job.vocabulary > kTileSize) load(job, logits, tile);
      differentiate(job, row_gradient, row.label, tile);
      store(job, tile, gradient);
    });
  }
  return row_loss(job, row, moments, label_z);
}

struct TermsSum {
  double entropy = 0, z_loss = 0;

  void add(Terms terms) {
    entropy += terms.entropy;
    z_loss += terms.z_loss;
  }
  Terms total() const { return {static_cast<float>(entropy), static_cast<float>(z_loss)}; }
};

// Runs before anything is written, so that a refused call in place loses no logits.
Terms check_labels_and_count(const Job& job) {
  TermsSum divisors;
  for (int64_t index = 0; index < job.rows; ++index) {
    const Row row(job, index);
    if (!row.ignored && !row.in_vocabulary) {
      throw Error(MANYGPU_BAD_VALUE, "labels has " + std::to_string(row.label) + " in row " +
                                         std::to_string(index) + ", outside the vocabulary of " +
                                         std::to_string(job.vocabulary) +
                                         "; to skip a row, label it ignore_index (" +
                                         std::to_string(job.ignore_index) + ")");
    }
    divisors.add(row.share(job));
  }
  return divisors.total();
}

template <class T>
void run(const Job& job) {
  const Terms divisors = check_labels_and_count(job);
  const Terms factors = reduction_factors(job, divisors);
  std::vector<Terms> losses(job.rows);
  constexpr int64_t kCostOfARow = 64;
  cpu::parallel_for(job.rows, job.vocabulary + kCostOfARow, [&](int64_t begin, int64_t end) {
    Tile tile;
    for (int64_t i = begin; i < end; ++i) losses[i] = run_row<T>(job, Row(job, i), factors, tile);
  });

  if (job.reduction == MANYGPU_REDUCE_NONE) {
    for (int64_t i = 0; i < job.rows; ++i) job.loss[i] = losses[i].entropy + losses[i].z_loss;
    return;
  }
  TermsSum sum;
  for (const Terms& loss : losses) sum.add(loss);
  *job.loss = reduced_loss(job, sum.total(), divisors);
}

}  // namespace
}  // namespace manygpu::cross_entropy

ManygpuStatus manygpu_cross_entropy(ManygpuCall* call, const ManygpuCrossEntropy* job) {
  using namespace manygpu;
  call->variant = "cpu";
  return status_of(call, [&] {
    with_float_type(job->type, [&](auto element) { cross_entropy::run<decltype(element)>(*job); });
  });
}

// Rows are shared among threads, and each is worked in tiles.
#include <array>
#include <vector>

#include "backends/error.h"
#include "kernels/cross_entropy/cpu_tile.h"

namespace manygpu::cross_entropy {
namespace {

template <class T>
const T* logits_of(const Job& job, const Offsets& offsets) {
  return static_cast<const T*>(job.logits) + offsets.of[MANYGPU_ROW_LOGITS];
}

template <class T>
void write_gradient(const Job& job, const Row& row, Moments moments, Terms factors, Tile& tile,
                    bool tile_has_row) {
  if (!job.gradient) return;
  T* gradient = static_cast<T*>(job.gradient) + row.offsets.of[MANYGPU_ROW_GRADIENT];
  if (row.ignored) {
    for (int64_t column = 0; column < job.vocabulary; ++column)
      gradient[column * job.gradient_stride] = {};
    return;
  }
  const RowGradient row_gradient(job, row, moments, factors);
  for_each_tile(0, job.vocabulary, tile, [&] {
    if (!tile_has_row) load(job, logits_of<T>(job, row.offsets), tile);
    differentiate(job, row_gradient, row.label, tile);
    store(job, tile, gradient);
  });
}

template <class T>
void summarize_row(const Job& job, int64_t index, const Row& row, Moments moments) {
  if (row.ignored) return;
  const T label_logit = logits_of<T>(job, row.offsets)[row.label * job.logit_stride];
  summarize(job, index, moments, to_float(label_logit));
}

// The label keeps its first logit, as on a GPU: see `Slice::load_summary`. The job is in place.
template <class T>
void run_summarized_row(const Job& job, int64_t index, Terms factors, Tile& tile) {
  const Row row(job, index);
  const ManygpuRowSummary& summary = job.summaries[index];
  if (row.label >= 0 && row.label < job.vocabulary) {
    T* logits = static_cast<T*>(job.gradient) + row.offsets.of[MANYGPU_ROW_GRADIENT];
    logits[row.label * job.gradient_stride] = from_float<T>(summary.label_logit);
  }
  write_gradient<T>(job, row, moments_of(summary), factors, tile, false);
}

template <class T>
Terms run_row(const Job& job, int64_t index, Terms factors, Tile& tile) {
  const Row row(job, index);
  // Two levels of sums keep the rounding error small on very long rows.
  constexpr int64_t kSectionSize = 1024 * kTileSize;
  Moments moments;
  float label_z = 0;
  for (int64_t begin = 0; begin < job.vocabulary && !row.ignored; begin += kSectionSize) {
    Moments section;
    for_each_tile(begin, std::min(begin + kSectionSize, job.vocabulary), tile, [&] {
      load(job, logits_of<T>(job, row.offsets), tile);
      section.merge<true>(measure(job, tile));
      const int64_t i = row.label - tile.first_column;
      if (i >= 0 && i < tile.count) label_z = tile.z[i];
    });
    moments.merge<true>(section);
  }
  summarize_row<T>(job, index, row, moments);
  write_gradient<T>(job, row, moments, factors, tile, job.vocabulary <= kTileSize);
  return row.ignored ? Terms{0, 0} : row_loss(job, row, moments, label_z);
}

// Up to kLanes rows, from `first`.
template <class T>
void run_short_rows(const Job& job, int64_t first, int count, Terms factors, Terms* losses) {
  Tile columns, tile;
  std::array<const T*, kLanes> logits;
  for (int lane = 0; lane < kLanes; ++lane) {  // spare lanes repeat the last row
    logits[lane] = logits_of<T>(job, offsets_at(job.row_layout, first + std::min(lane, count - 1)));
  }
  const ShortRows measured = measure_short_rows(job, logits.data(), columns);
  for (int lane = 0; lane < count; ++lane) {
    const Row row(job, first + lane);
    summarize_row<T>(job, first + lane, row, measured.of(lane));
    write_gradient<T>(job, row, measured.of(lane), factors, tile, false);
    if (row.ignored) continue;
    losses[lane] = row_loss(job, row, measured.of(lane), columns.z[row.label * kLanes + lane]);
  }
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
      throw Error(MANYGPU_BAD_VALUE,
                  "labels has " + std::to_string(row.label + job.first_class) + " in row " +
                      std::to_string(index) + ", outside the vocabulary of " +
                      std::to_string(job.classes) + "; to skip a row, label it ignore_index (" +
                      std::to_string(job.ignore_index) + ")");
    }
    divisors.add(row.share(job));
  }
  return divisors.total();
}

template <class T>
void run(const Job& job) {
  if (is_already_done(job)) return;
  const Terms divisors = check_labels_and_count(job);
  const Terms factors = reduction_factors(job, divisors);
  std::vector<Terms> losses(job.rows);
  constexpr int64_t kCostOfARow = 64;
  cpu::parallel_for(job.rows, job.vocabulary + kCostOfARow, [&](int64_t begin, int64_t end) {
    Tile tile;
    if (is_tile(job)) {
      for (int64_t i = begin; i < end; ++i) run_summarized_row<T>(job, i, factors, tile);
      return;
    }
    if (job.vocabulary <= kShortRow) {
      for (int64_t i = begin; i < end; i += kLanes) {
        run_short_rows<T>(job, i, std::min<int64_t>(kLanes, end - i), factors, &losses[i]);
      }
      return;
    }
    for (int64_t i = begin; i < end; ++i) losses[i] = run_row<T>(job, i, factors, tile);
  });

  if (!job.loss) return;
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

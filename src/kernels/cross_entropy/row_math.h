// The arithmetic of one row, which the CPU and the GPUs share.
#pragma once

#include <cfloat>
#include <cmath>

#include "device/fast_math.h"
#include "device/layout.h"
#include "device/number.h"
#include "kernels/cross_entropy/interface.h"

namespace manygpu::cross_entropy {

using Job = ManygpuCrossEntropy;

// What the loss needs of some logits z, with class weights w. All is relative to the maximum, so
// nothing overflows or cancels. The maximum starts finite, as -inf - -inf would be NaN.
struct alignas(16) Moments {
  float max = -FLT_MAX;
  float sum = 0;        // of exp(z - max)
  float shortfall = 0;  // sum of w * (max - z); for label smoothing alone
  float mass = 0;       // sum of w; likewise

  template <bool kSmoothing>
  MANYGPU_ANYWHERE void raise_max_to(float higher) {
    sum *= exp_of_nonpositive(max - higher);
    if (kSmoothing && mass != 0) shortfall = fmaf(mass, higher - max, shortfall);
    max = higher;
  }

  template <bool kSmoothing>
  MANYGPU_ANYWHERE void merge(Moments other) {
    raise_max_to<kSmoothing>(fmaxf(max, other.max));
    other.raise_max_to<kSmoothing>(max);
    sum += other.sum;
    if constexpr (kSmoothing) {
      shortfall += other.shortfall;
      mass += other.mass;
    }
  }
};

// A logit after scale and cap, and its derivative.
struct Shaped {
  float z;
  float slope;
};

MANYGPU_ANYWHERE Shaped capped(float x, float scale, float cap) {
  const Tanh tanh = tanh_with_slope(x * (scale * reciprocal(cap)));
  return {rounded_product(cap, tanh.value), scale * tanh.slope};
}

// The two terms of the loss, or something kept per term: their means divide differently.
struct alignas(8) Terms {
  float entropy;
  float z_loss;
};

// Dividing by nothing gives 0: a batch with every label ignored must not poison training.
MANYGPU_ANYWHERE float inverse_or_zero(float divisor) { return divisor == 0 ? 0 : 1 / divisor; }

MANYGPU_ANYWHERE bool is_already_done(const Job& job) {
  return job.has_gradient && load_float(job.grad_output, 0) == job.made_for;
}

MANYGPU_ANYWHERE bool is_tile(const Job& job) { return job.summaries && !job.loss; }

MANYGPU_ANYWHERE void summarize(const Job& job, int64_t row, Moments moments, float label_logit) {
  if (job.summaries) job.summaries[row] = {moments.max, moments.sum, moments.mass, label_logit};
}

// Enough for the gradient, but not for the loss.
MANYGPU_ANYWHERE Moments moments_of(const ManygpuRowSummary& summary) {
  return {.max = summary.max, .sum = summary.sum, .mass = summary.mass};
}

MANYGPU_ANYWHERE bool divisors_need_counting(const Job& job) {
  return job.reduction == MANYGPU_REDUCE_MEAN && !job.has_n_items;
}

// What each term is multiplied by. `counted` matters only if divisors_need_counting.
MANYGPU_ANYWHERE Terms reduction_factors(const Job& job, Terms counted) {
  if (job.reduction != MANYGPU_REDUCE_MEAN) return {1, 1};
  if (!job.has_n_items) return {inverse_or_zero(counted.entropy), inverse_or_zero(counted.z_loss)};
  const float factor = inverse_or_zero(load_float(job.n_items, 0));
  return {factor, factor};
}

MANYGPU_ANYWHERE float reduced_loss(const Job& job, Terms total, Terms counted) {
  const Terms factors = reduction_factors(job, counted);
  return total.entropy * factors.entropy + total.z_loss * factors.z_loss;
}

struct Row {
  Offsets offsets;
  int64_t label;  // as a column, which a tile may not have
  bool ignored;
  bool in_vocabulary;

  MANYGPU_ANYWHERE Row(const Job& job, int64_t index)
      : offsets(offsets_at(job.row_layout, index)),
        label(load_integer(job.labels, job.label_type, offsets.of[MANYGPU_ROW_LABEL])),
        ignored(label == job.ignore_index),
        in_vocabulary(label >= 0 && label < job.classes) {
    label -= job.first_class;
  }

  MANYGPU_ANYWHERE float label_weight(const Job& job) const {
    return job.weight && in_vocabulary ? job.weight[label] : 1;
  }

  // Its share of the mean's divisors.
  MANYGPU_ANYWHERE Terms share(const Job& job) const {
    return ignored ? Terms{0, 0} : Terms{label_weight(job), 1};
  }
};

MANYGPU_ANYWHERE Terms row_loss(const Job& job, const Row& row, Moments moments, float label_z) {
  const float log_sum = logf(moments.sum);
  const float smoothing = job.label_smoothing;
  float entropy = (1 - smoothing) * row.label_weight(job) * (log_sum + (moments.max - label_z));
  if (smoothing > 0) {
    const float spread = moments.shortfall + moments.mass * log_sum;
    entropy += smoothing / static_cast<float>(job.classes) * spread;
  }
  const float log_partition = moments.max + log_sum;
  return {entropy, job.z_loss == 0 ? 0 : job.z_loss * log_partition * log_partition};
}

// The gradient by z is exp(z - max) * per_exp - w * per_weight, less at_label at the label.
struct RowGradient {
  float max;
  float per_exp;
  float per_weight;
  float at_label;

  MANYGPU_ANYWHERE RowGradient(const Job& job, const Row& row, Moments moments, Terms factors) {
    const float upstream = load_float(job.grad_output, row.offsets.of[MANYGPU_ROW_GRAD_OUTPUT]);
    const float entropy_scale = upstream * factors.entropy;
    max = moments.max;
    at_label = entropy_scale * (1 - job.label_smoothing) * row.label_weight(job);
    per_weight = entropy_scale * job.label_smoothing / static_cast<float>(job.classes);
    float per_probability = at_label + per_weight * moments.mass;
    if (job.z_loss != 0) {
      per_probability += upstream * factors.z_loss * 2 * job.z_loss * (max + logf(moments.sum));
    }
    per_exp = per_probability / moments.sum;
  }

  MANYGPU_ANYWHERE float softmax_part(float z) const {
    return exp_of_nonpositive(z - max) * per_exp;
  }

  MANYGPU_ANYWHERE float by_logit(Shaped logit, float subtracted) const {
    return fmaf(exp_of_nonpositive(logit.z - max), per_exp, -subtracted) * logit.slope;
  }
};

}  // namespace manygpu::cross_entropy

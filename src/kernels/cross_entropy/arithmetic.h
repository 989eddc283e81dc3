// What a thread does to a few neighbouring logits.
#pragma once

#include "device/packet.h"
#include "kernels/cross_entropy/row_math.h"

namespace manygpu::cross_entropy {

// The options that a kernel is compiled for. At the speed of Hopper's memory there is time for
// about 20 instructions per 16-bit logit, so the common options have kernels without the others.
enum class Kind {
  plain,     // no scale, cap or smoothing
  smoothed,  // scale, and smoothing without weights
  capped,    // scale, and a cap up to kLargestQuickCap
  general,
};

// The quick tanh is off by up to 6e-7 even near 0, and the cap multiplies that. Also, e^cap
// must leave room in float32 for a whole row's sum.
inline constexpr float kLargestQuickCap = 64;

inline Kind kind_of(const Job& job) {
  const bool smooths = job.label_smoothing != 0;
  if (job.softcap != 0) {
    return smooths || job.softcap > kLargestQuickCap ? Kind::general : Kind::capped;
  }
  if (smooths) return job.weight ? Kind::general : Kind::smoothed;
  return job.logit_scale == 1 ? Kind::plain : Kind::smoothed;
}

template <Kind kKind>
class Arithmetic {
 public:
  static constexpr bool kSmoothing = kKind == Kind::smoothed || kKind == Kind::general;

  MANYGPU_DEVICE explicit Arithmetic(const Job& job)
      : job_(job),
        exponent_scale_(kKind == Kind::capped ? 2 * kLog2E * job.logit_scale / job.softcap : 0) {}

  MANYGPU_DEVICE Shaped shape(float x) const { return shape(Floats<1>{x}).at[0]; }

  template <int kCount>
  MANYGPU_DEVICE void measure(Moments& moments, const Floats<kCount>& x, int64_t column) const {
    if constexpr (kKind == Kind::capped) return static_cast<void>(measure_capped(moments, x));
    const Logits<kCount> logits = shape(x);
    float max = moments.max;
    for (const Shaped& logit : logits.at) max = fmaxf(max, logit.z);
    moments.raise_max_to<kSmoothing>(max);
    float sum = exp_of_nonpositive(logits.at[0].z - max);
#pragma unroll
    for (int i = 1; i < kCount; ++i) sum += exp_of_nonpositive(logits.at[i].z - max);
    moments.sum += sum;
    if constexpr (kSmoothing) {
      const Floats<kCount> weights = smoothing_weights<kCount>(column);
      float mass = 0;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        moments.shortfall = fmaf(-weights.at[i], logits.at[i].z - max, moments.shortfall);
        mass += weights.at[i];
      }
      moments.mass += mass;
    }
  }

  // A cap keeps e^z within float32's range, so no maximum is needed. Returns e^z times a quarter of
  // tanh's slope, which is the gradient but for a factor that the whole row shares.
  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> measure_capped(Moments& moments, Floats<kCount> x) const {
    x = shares(x);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float share = x.at[i];
      const float power = power_of_two(fmaf(share, per_share(), kLog2E * job_.softcap));
      sum = i == 0 ? power : sum + power;
      x.at[i] = power * fmaf(-share, share, share);
    }
    moments.max = 0;
    moments.sum += sum;
    return x;
  }

  // Brings a capped sum near 1, so that a small upstream gradient can be divided by it.
  MANYGPU_DEVICE Moments settled(Moments moments) const {
    if (kKind == Kind::capped && moments.sum > 0) moments.raise_max_to<false>(__logf(moments.sum));
    return moments;
  }

  // From what `measure_capped` returned. The two factors' product could underflow.
  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> differentiate_measured(const RowGradient& gradient,
                                                       Floats<kCount> x) const {
    const float to_max = power_of_two(-gradient.max * kLog2E);
    for (float& each : x.at) each = each * to_max * capped_factor(gradient);
    return x;
  }

  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> differentiate(const RowGradient& gradient, Floats<kCount> x,
                                              int64_t column) const {
    if constexpr (kKind == Kind::capped && kCount > 1) return differentiate_capped(gradient, x);
    const Logits<kCount> logits = shape(x);
    const Floats<kCount> weights = smoothing_weights<kCount>(column);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Shaped& logit = logits.at[i];
      x.at[i] = kSmoothing ? gradient.by_logit(logit, weights.at[i] * gradient.per_weight)
                           : gradient.softmax_part(logit.z) * logit.slope;
    }
    return x;
  }

 private:
  template <int kCount>
  struct Logits {
    Shaped at[kCount];
  };

  // Each logit's share = 1 / (1 + e^2u). Then tanh u is 1 - 2 share, and its slope is
  // 4 share (1 - share). The special-function unit limits a cap's speed, so four logits get their
  // reciprocals from that of their product.
  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> shares(Floats<kCount> x) const {
    constexpr float kSaturated = 30;  // tanh is 1 from here on, and the product stays finite
    for (float& each : x.at) each = 1 + power_of_two(at_most(each * exponent_scale_, kSaturated));
    if constexpr (kCount == 1) {
      return {reciprocal(x.at[0])};
    } else {
      Floats<kCount> inverses;
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const float pairs[] = {x.at[i] * x.at[i + 1], x.at[i + 2] * x.at[i + 3]};
        const float inverse = reciprocal(pairs[0] * pairs[1]);
#pragma unroll
        for (int j = 0; j < 4; ++j)
          inverses.at[i + j] = inverse * pairs[1 - j / 2] * x.at[i + (j ^ 1)];
      }
      return inverses;
    }
  }

  MANYGPU_DEVICE Shaped capped_by(float share) const {
    return {fmaf(share, -2 * job_.softcap, job_.softcap),
            4 * job_.logit_scale * fmaf(-share, share, share)};
  }

  MANYGPU_DEVICE float per_share() const { return -2 * kLog2E * job_.softcap; }

  MANYGPU_DEVICE float capped_factor(const RowGradient& gradient) const {
    return 4 * job_.logit_scale * gradient.per_exp;
  }

  // The same as `softmax_part` times the slope, with the constants folded together.
  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> differentiate_capped(const RowGradient& gradient,
                                                     Floats<kCount> x) const {
    const float at_cap = (job_.softcap - gradient.max) * kLog2E;
    const float factor = capped_factor(gradient);
    x = shares(x);
    for (float& share : x.at) {
      share = power_of_two(fmaf(share, per_share(), at_cap)) * fmaf(-share, share, share) * factor;
    }
    return x;
  }

  template <int kCount, class Function>
  static MANYGPU_DEVICE Logits<kCount> map(const Floats<kCount>& x, Function function) {
    Logits<kCount> logits;
#pragma unroll
    for (int i = 0; i < kCount; ++i) logits.at[i] = function(x.at[i]);
    return logits;
  }

  template <int kCount>
  MANYGPU_DEVICE Logits<kCount> shape(const Floats<kCount>& values) const {
    const float scale = job_.logit_scale, cap = job_.softcap;
    if (kKind == Kind::plain) return map(values, [](float x) { return Shaped{x, 1}; });
    if constexpr (kKind == Kind::capped) {
      return map(shares(values), [&](float share) { return capped_by(share); });
    }
    if (kKind == Kind::general && cap != 0) {
      return map(values, [&](float x) { return capped(x, scale, cap); });
    }
    return map(values, [&](float x) { return Shaped{rounded_product(x, scale), scale}; });
  }

  template <int kCount>
  MANYGPU_DEVICE Floats<kCount> smoothing_weights(int64_t column) const {
    Floats<kCount> weights;
    for (float& weight : weights.at) weight = 1;
    if (kKind == Kind::general && job_.weight && job_.label_smoothing > 0) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) weights.at[i] = job_.weight[column + i];
    }
    return weights;
  }

  const Job& job_;
  const float exponent_scale_;
};

}  // namespace manygpu::cross_entropy

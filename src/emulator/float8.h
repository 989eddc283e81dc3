// Floats of 8 bits. AMD's "fp8" has 3 bits of fraction, and its "bf8" has 2.
#pragma once

#include <algorithm>
#include <cmath>

#include "numbers.h"

namespace manygpu::emulator {

// gfx942's formats are "FNUZ": they have no infinity, and their one NaN takes the place of -0.
// Later processors have those of the Open Compute Project, in which only bf8 has infinities.
template <int kFractionBits, bool kFnuz>
struct Float8 {
  static constexpr int kBias = (1 << (6 - kFractionBits)) - !kFnuz;
  static constexpr bool kHasInfinity = !kFnuz && kFractionBits == 2;
  static constexpr u32 kLargest = kFnuz ? 0x7f : kHasInfinity ? 0x7b : 0x7e;

  static f32 widened(u8 bits) {
    const u32 magnitude = bits & 0x7f;
    if (kFnuz && bits == 0x80) return NAN;
    const i32 exponent = std::max<i32>(magnitude >> kFractionBits, 1);
    const f32 finite = (magnitude - ((exponent - 1) << kFractionBits)) *
                       power_of_two(exponent - kBias - kFractionBits);
    const bool is_infinite = kHasInfinity && magnitude == kLargest + 1;
    const f32 value = magnitude <= kLargest ? finite : is_infinite ? INFINITY : NAN;
    return bits & 0x80 ? -value : value;
  }

  // To the nearest, or to even. Too large a number does not saturate.
  static u8 rounded(f32 value) {
    const u32 sign = bits_of(value) >> 24 & 0x80;
    if (value != value) return kFnuz ? 0x80 : sign | 0x7f;
    const i32 exponent = std::max(i32(bits_of(value) >> 23 & 0xff) - 127 + kBias, 1);
    const f64 steps = std::rint(std::fabs(value) * power_of_two(kBias + kFractionBits - exponent));
    const u32 magnitude = std::min<f64>(((exponent - 1) << kFractionBits) + steps, kLargest + 1);
    if (kFnuz && magnitude == 0) return 0;
    return sign | magnitude;
  }
};

using Fp8 = Float8<3, false>;
using Bf8 = Float8<2, false>;
using Fp8Fnuz = Float8<3, true>;
using Bf8Fnuz = Float8<2, true>;

}  // namespace manygpu::emulator

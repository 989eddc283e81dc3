#pragma once

#include "backends/gpu/tuning.h"

namespace manygpu::four_bit {

// The most tokens for which a kernel beats dequantising and then a BLAS product.
struct Tuning {
  arch::Family family;
  int matrix_tokens;  // on matrix cores
  int narrow_tokens;  // likewise, with a scale per 32 columns
  int rows_tokens;    // without matrix cores
};

// clang-format off
inline constexpr Tuning kTunings[] = {
    {arch::Family::hopper,  128, 48, 8},  // H200: ahead at 128 tokens, behind at 192; the rest not measured
    {arch::Family::unknown,  64, 32, 8},  // not measured
};
// clang-format on

}  // namespace manygpu::four_bit

// AMD's matrix cores on 16-bit floats: sums[16, 16] += a[16, 16] @ b[16, 16], by MFMA or WMMA.
// Lane l holds a part of row l % 16 of a, and of column l % 16 of b and of sums.
#pragma once

#include <type_traits>

#include "device/number.h"
#include "device/wave_reduce.h"

namespace manygpu::matrix_tile {

inline constexpr int kSize = 16;
// How many lanes share a row of a. On gfx11 both halves of the wave hold all of it.
inline constexpr int kParts = MANYGPU_HAS_WMMA_GFX11 ? 1 : kWaveSize / kSize;
inline constexpr int kOperandWords = kSize / kParts / 2;
inline constexpr int kSums = kSize * kSize / kWaveSize;

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));
using Operand = Vector<uint32_t, kOperandWords>;
using Sums = Vector<float, kSums>;

MANYGPU_DEVICE int line() { return lane_index() % kSize; }
MANYGPU_DEVICE int part() { return lane_index() / kSize % kParts; }

MANYGPU_DEVICE int row_of_sum(int i) {
  const int group = lane_index() / kSize;
  return MANYGPU_HAS_WMMA_GFX11 ? 2 * i + group : kSums * group + i;
}

template <class T>
MANYGPU_DEVICE Sums multiply_add(Operand a_words, Operand b_words, Sums sums) {
  constexpr bool kHalf = std::is_same_v<T, Float16>;
  using Elements = Vector<std::conditional_t<kHalf, _Float16, short>, 2 * kOperandWords>;
  [[maybe_unused]] const auto a = bit_cast<Elements>(a_words), b = bit_cast<Elements>(b_words);
#if MANYGPU_HAS_WMMA_GFX12
  if constexpr (kHalf)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
  else
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums);
#elif MANYGPU_HAS_WMMA_GFX11
  if constexpr (kHalf)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
  else
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, sums);
#elif MANYGPU_HAS_MFMA
  if constexpr (kHalf) {
    return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
  } else {
#if MANYGPU_HAS_MFMA_BF16_1K
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, sums, 0, 0, 0);
#else
    sums = __builtin_amdgcn_mfma_f32_16x16x8bf16(a.lo, b.lo, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x8bf16(a.hi, b.hi, sums, 0, 0, 0);
#endif
  }
#else
  __builtin_trap();  // the host pass, which only parses kernels
#endif
}

}  // namespace manygpu::matrix_tile

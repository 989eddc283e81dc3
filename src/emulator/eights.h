// Eight lanes in one of the host's vector registers, for loops that a compiler vectorises badly.
#pragma once

#include <immintrin.h>

#include <array>

#include "numbers.h"

namespace manygpu::emulator {

using Eight [[gnu::vector_size(32)]] = u32;
using EightFloats [[gnu::vector_size(32)]] = f32;

inline constexpr Eight kZeroToSeven = {0, 1, 2, 3, 4, 5, 6, 7};

// All ones in the lanes whose bits are set.
inline Eight spread(u32 bits) { return Eight((bits & 1 << kZeroToSeven) != 0); }

// Places 8 to 15 are those of `b`.
template <int... kPlaces>
Eight pick(Eight a, Eight b) {
  return Eight{(kPlaces < 8 ? a : b)[kPlaces % 8]...};
}

template <class Combine>
u32 fold(Eight a, Combine combine) {
  a = combine(a, pick<4, 5, 6, 7, 0, 1, 2, 3>(a, a));
  a = combine(a, pick<2, 3, 0, 1, 6, 7, 4, 5>(a, a));
  return combine(a, pick<1, 0, 3, 2, 5, 4, 7, 6>(a, a))[0];
}

template <class Floats>
Floats multiply_add(f32 a, Floats b, Floats c) {
  for (u32 lane = 0; lane < sizeof c / 4; ++lane) c[lane] = __builtin_fmaf(a, b[lane], c[lane]);
  return c;
}

inline bool is_zero(Eight a) { return _mm256_testz_si256(__m256i(a), __m256i(a)); }

inline Eight load_two_fours(const u8* low, const u8* high) {
  return Eight(_mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(high),
                                   reinterpret_cast<const __m128i*>(low)));
}

inline EightFloats multiply_add(f32 a, EightFloats b, EightFloats c) {
  return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c);
}

// The low and the high words of the products.
inline std::array<Eight, 2> multiply(Eight a, Eight b) {
  const __m256i even = _mm256_mul_epu32(__m256i(a), __m256i(b));
  const __m256i odd =
      _mm256_mul_epu32(_mm256_srli_epi64(__m256i(a), 32), _mm256_srli_epi64(__m256i(b), 32));
  return {Eight(_mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xaa)),
          Eight(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xaa))};
}

inline u32 top_bits(Eight a) { return _mm256_movemask_ps(__m256(a)); }

// The low 16 bits of each lane are an f16.
inline EightFloats from_halves(Eight a) {
  const __m256i low = __m256i(a & 0xffff);
  return _mm256_cvtph_ps(
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

}  // namespace manygpu::emulator

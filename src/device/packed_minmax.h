// Minimum or maximum, then ReLU, of the signed integers of type `T` that are packed in a word.
#pragma once

#include <type_traits>

#include "device/vendor.h"

namespace manygpu {

template <class T>
using WordOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

namespace minmax_detail {

template <bool kMax, class T>
MANYGPU_DEVICE T pick(T a, T b) {
  return (kMax ? a > b : a < b) ? a : b;
}

template <class T, bool kMax>
MANYGPU_DEVICE WordOf<T> pick_lanes(WordOf<T> a, WordOf<T> b) {
  if constexpr (sizeof(T) >= 4) {
    return pick<kMax, T>(a, b);
  } else {
#if MANYGPU_HAS_PACKED_MATH
    using Pair = int16_t __attribute__((ext_vector_type(2)));
    const Pair x = bit_cast<Pair>(a), y = bit_cast<Pair>(b);
    return bit_cast<uint32_t>(kMax ? __builtin_elementwise_max(x, y)
                                   : __builtin_elementwise_min(x, y));
#else
    // The upper half of the winning word is the winning upper half.
    return __byte_perm(pick<kMax, int>(a << 16, b << 16), pick<kMax, int>(a, b), 0x7632);
#endif
  }
}

template <class T>
inline constexpr bool kHasDpx =
    sizeof(T) == 1 ? MANYGPU_HAS_DPX_S8X4 : sizeof(T) < 8 && MANYGPU_HAS_DPX;

#if defined(__CUDACC__)

// Before 13.4, ptxas can drop a negation or misjudge a comparison when it fuses one of these
// instructions with the next. It does not fuse across a lop3, even one that changes nothing.
inline constexpr bool kFusesSafely = __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1304;

template <class T, bool kMax>
MANYGPU_DEVICE uint32_t dpx_relu(uint32_t a, uint32_t b) {
#define MANYGPU_DPX(lanes)                                                              \
  if constexpr (kMax) asm("max.relu." lanes " %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b)); \
  if constexpr (!kMax) asm("min.relu." lanes " %0, %1, %2;" : "=r"(a) : "r"(a), "r"(b))
  if constexpr (sizeof(T) == 1) {
    MANYGPU_DPX("s8x4");
  } else if constexpr (sizeof(T) == 2) {
    MANYGPU_DPX("s16x2");
  } else {
    MANYGPU_DPX("s32");
  }
#undef MANYGPU_DPX
  if constexpr (!kFusesSafely) asm("lop3.b32 %0, %0, 0, 0, 0xf0;" : "+r"(a));
  return a;
}

template <class T, bool kMax>
MANYGPU_DEVICE uint32_t dpx_relu(uint32_t a, uint32_t b, uint32_t c) {
  if constexpr (kFusesSafely && sizeof(T) == 4) {
    return kMax ? __vimax3_s32_relu(a, b, c) : __vimin3_s32_relu(a, b, c);
  } else if constexpr (kFusesSafely && sizeof(T) == 2) {
    return kMax ? __vimax3_s16x2_relu(a, b, c) : __vimin3_s16x2_relu(a, b, c);
  } else {
    return dpx_relu<T, kMax>(dpx_relu<T, kMax>(a, b), c);
  }
}

#else

template <class T, bool kMax, class... Words>
MANYGPU_DEVICE uint32_t dpx_relu(Words...);

#endif

// Joins the upper bytes of the 16-bit halves of two words.
MANYGPU_DEVICE uint32_t interleave_upper_bytes(uint32_t even, uint32_t odd) {
  return (even >> 8 & 0x00ff00ff) | (odd & 0xff00ff00);
}

}  // namespace minmax_detail

// Takes two or three words.
template <class T, bool kMax, class... Words>
MANYGPU_DEVICE WordOf<T> extreme_relu(WordOf<T> first, Words... others) {
  using namespace minmax_detail;
  if constexpr (kHasDpx<T>) {
    return dpx_relu<T, kMax>(first, others...);
  } else if constexpr (sizeof(T) == 1) {
    // The upper byte of the winning 16-bit lane is the winning upper byte.
    return interleave_upper_bytes(extreme_relu<int16_t, kMax>(first << 8, others << 8 ...),
                                  extreme_relu<int16_t, kMax>(first, others...));
  } else {
    ((first = pick_lanes<T, kMax>(first, others)), ...);
    return pick_lanes<T, true>(first, 0);
  }
}

}  // namespace manygpu

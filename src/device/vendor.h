// What lets one source compile as CUDA, as HIP and, for shared arithmetic, as plain C++.
#pragma once

#include <cstdint>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#include <manygpu/catalog.h>
#define MANYGPU_DEVICE __device__ __forceinline__
#define MANYGPU_ANYWHERE __host__ __device__ __forceinline__
#define MANYGPU_NO_UNROLL _Pragma("unroll 1")
#else
#define MANYGPU_ANYWHERE inline __attribute__((always_inline))
#define MANYGPU_NO_UNROLL
#endif

// Marks a kernel parameter that is indexed or passed on by reference: nvcc would copy it to
// local memory.
#if defined(__CUDACC__)
#define MANYGPU_IN_PLACE const __grid_constant__
#else
#define MANYGPU_IN_PLACE const
#endif

namespace manygpu {

template <class To, class From>
MANYGPU_ANYWHERE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
#if defined(__CUDACC__)
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

template <class Integer>
MANYGPU_ANYWHERE constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
MANYGPU_ANYWHERE constexpr Integer round_up(Integer value, Integer multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace manygpu

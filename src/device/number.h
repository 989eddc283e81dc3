// The 16-bit float types, as plain bits: the vendors' headers differ and are slow to compile.
#pragma once

#include "abi/backend.h"
#include "device/vendor.h"

namespace manygpu {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

MANYGPU_ANYWHERE float to_float(float value) { return value; }

MANYGPU_ANYWHERE float to_float(BFloat16 value) {
  return bit_cast<float>(uint32_t{value.bits} << 16);
}

MANYGPU_ANYWHERE float to_float(Float16 value) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#elif defined(__HIP_DEVICE_COMPILE__)
  return bit_cast<_Float16>(value.bits);
#else
  // Selects in place of branches, so that loops over this vectorise.
  const uint32_t magnitude = value.bits & 0x7fffu;
  const uint32_t rebias = magnitude >= 0x7c00u ? 224u << 23 : 112u << 23;
  const uint32_t normal = (magnitude << 13) + rebias;
  const uint32_t subnormal = bit_cast<uint32_t>(static_cast<int32_t>(magnitude) * 0x1p-24f);
  const uint32_t sign = (value.bits & 0x8000u) << 16;
  return bit_cast<float>(sign | (magnitude < 0x400u ? subnormal : normal));
#endif
}

// Rounds to nearest, ties to even.
template <class T>
MANYGPU_ANYWHERE T from_float(float value);

template <>
MANYGPU_ANYWHERE float from_float<float>(float value) {
  return value;
}

template <>
MANYGPU_ANYWHERE BFloat16 from_float<BFloat16>(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  BFloat16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fffu + ((bits >> 16) & 1)) >> 16;
  return {static_cast<uint16_t>(value != value ? 0x7fffu : rounded)};
#endif
}

template <>
MANYGPU_ANYWHERE Float16 from_float<Float16>(float value) {
#if defined(__CUDA_ARCH__)
  Float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#elif defined(__HIP_DEVICE_COMPILE__)
  return bit_cast<Float16>(static_cast<_Float16>(value));
#else
  const uint32_t magnitude = bit_cast<uint32_t>(value) & 0x7fffffffu;
  const uint32_t normal = (magnitude - (112u << 23) + 0xfffu + ((magnitude >> 13) & 1)) >> 13;
  // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) & 0x7ffu;
  const uint32_t finite = magnitude < (113u << 23) ? subnormal : normal;
  const uint32_t beyond = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  const uint32_t sign = (bit_cast<uint32_t>(value) >> 16) & 0x8000u;
  return {static_cast<uint16_t>(sign | (magnitude < (143u << 23) ? finite : beyond))};
#endif
}

MANYGPU_ANYWHERE constexpr int size_of(ManygpuType type) {
  if (type == MANYGPU_INT8 || type == MANYGPU_UINT8) return 1;
  if (type == MANYGPU_INT64 || type == MANYGPU_FLOAT64) return 8;
  return type == MANYGPU_FLOAT32 || type == MANYGPU_INT32 || type == MANYGPU_UINT32 ? 4 : 2;
}

// The loads below take their type at run time: for values read once per row, not in hot loops.
MANYGPU_ANYWHERE int64_t load_integer(const void* data, ManygpuType type, int64_t index) {
  if (type == MANYGPU_INT64) return static_cast<const int64_t*>(data)[index];
  if (type == MANYGPU_INT32) return static_cast<const int32_t*>(data)[index];
  if (type == MANYGPU_UINT32) return static_cast<const uint32_t*>(data)[index];
  if (type == MANYGPU_INT16) return static_cast<const int16_t*>(data)[index];
  if (type == MANYGPU_UINT16) return static_cast<const uint16_t*>(data)[index];
  if (type == MANYGPU_INT8) return static_cast<const int8_t*>(data)[index];
  return static_cast<const uint8_t*>(data)[index];
}

MANYGPU_ANYWHERE float load_float(const void* data, ManygpuType type, int64_t index) {
  if (type == MANYGPU_FLOAT32) return static_cast<const float*>(data)[index];
  if (type == MANYGPU_BFLOAT16) return to_float(static_cast<const BFloat16*>(data)[index]);
  if (type == MANYGPU_FLOAT16) return to_float(static_cast<const Float16*>(data)[index]);
  if (type == MANYGPU_FLOAT64) return static_cast<float>(static_cast<const double*>(data)[index]);
  return static_cast<float>(load_integer(data, type, index));
}

MANYGPU_ANYWHERE float load_float(const ManygpuNumbers& numbers, int64_t index) {
  return numbers.data ? load_float(numbers.data, numbers.type, index) : numbers.constant;
}

// Calls `visit` with a value of the C++ type for MANYGPU_FLOAT16, _BFLOAT16 or _FLOAT32.
template <class Visit>
void with_float_type(ManygpuType type, Visit&& visit) {
  if (type == MANYGPU_FLOAT16) return visit(Float16{});
  if (type == MANYGPU_BFLOAT16) return visit(BFloat16{});
  return visit(float{});
}

}  // namespace manygpu

// Sixteen bytes, the widest access that a thread can make, and their conversion to floats.
#pragma once

#include "device/number.h"

namespace manygpu {

using Packet = uint4;

template <class T>
inline constexpr int kPerPacket = sizeof(Packet) / sizeof(T);

template <int kCount>
struct Floats {
  float at[kCount];
};

MANYGPU_ANYWHERE bool is_packet_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % sizeof(Packet) == 0;
}

MANYGPU_DEVICE Packet load_global(const Packet* address) {
#if defined(__HIP__)
  // clang 19 makes a slower, flat load of a pointer that was once compared with null.
  using Words = uint32_t __attribute__((ext_vector_type(4)));
  const Words words = *(const __attribute__((address_space(1))) Words*)address;
  return {words.x, words.y, words.z, words.w};
#else
  return *address;
#endif
}

template <class T>
MANYGPU_DEVICE Floats<kPerPacket<T>> unpack(Packet packet) {
  const uint32_t words[] = {packet.x, packet.y, packet.z, packet.w};
  Floats<kPerPacket<T>> values;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 4) {
      values.at[i] = bit_cast<float>(words[i]);
    } else {
      values.at[2 * i] = to_float(T{static_cast<uint16_t>(words[i])});
      values.at[2 * i + 1] = to_float(T{static_cast<uint16_t>(words[i] >> 16)});
    }
  }
  return values;
}

// Rounds two floats to a 16-bit type, in one word.
template <class T>
MANYGPU_DEVICE uint32_t pack_pair(float low, float high) {
  return from_float<T>(low).bits | uint32_t{from_float<T>(high).bits} << 16;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
template <>
MANYGPU_DEVICE uint32_t pack_pair<BFloat16>(float low, float high) {
  uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

template <>
MANYGPU_DEVICE uint32_t pack_pair<Float16>(float low, float high) {
  uint32_t word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#endif

template <class T>
MANYGPU_DEVICE Packet pack(const Floats<kPerPacket<T>>& values) {
  uint32_t words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 4) {
      words[i] = bit_cast<uint32_t>(values.at[i]);
    } else {
      words[i] = pack_pair<T>(values.at[2 * i], values.at[2 * i + 1]);
    }
  }
  return {words[0], words[1], words[2], words[3]};
}

// Element by element, for memory that is strided or not aligned.
template <class T>
MANYGPU_DEVICE Packet gather(const T* first, int64_t stride) {
  uint32_t words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 4) {
      words[i] = bit_cast<uint32_t>(first[i * stride]);
    } else {
      words[i] = first[2 * i * stride].bits | uint32_t{first[(2 * i + 1) * stride].bits} << 16;
    }
  }
  return {words[0], words[1], words[2], words[3]};
}

template <class T>
MANYGPU_DEVICE void scatter(Packet packet, T* first, int64_t stride) {
  const uint32_t words[] = {packet.x, packet.y, packet.z, packet.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 4) {
      first[i * stride] = bit_cast<T>(words[i]);
    } else {
      first[2 * i * stride].bits = static_cast<uint16_t>(words[i]);
      first[(2 * i + 1) * stride].bits = static_cast<uint16_t>(words[i] >> 16);
    }
  }
}

}  // namespace manygpu

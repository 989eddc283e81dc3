// Shared memory by 32-bit address, on NVIDIA, for loops in which every instruction counts.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

// Keeps a value in its register: nvcc would work it out again on each turn of a loop.
template <class T>
MANYGPU_DEVICE T pinned(T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

template <class T>
MANYGPU_DEVICE T& shared_at(uint32_t address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// Without a branch. `packet` keeps its value unless `wanted`.
MANYGPU_DEVICE void load_shared_if(bool wanted, uint32_t address, uint4& packet) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.shared.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(packet.x), "+r"(packet.y), "+r"(packet.z), "+r"(packet.w)
               : "r"(address), "r"(int{wanted}));
}

}  // namespace manygpu

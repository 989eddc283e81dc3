// The dot product of four signed bytes, by the target's own instruction where it has one.
#pragma once

#include "device/packet.h"

namespace manygpu {

MANYGPU_DEVICE int dot4(uint32_t a, uint32_t b, int sum) {
#if MANYGPU_HAS_DP4A
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
#elif MANYGPU_HAS_SUDOT4
  return __builtin_amdgcn_sudot4(/*signed=*/true, a, /*signed=*/true, b, sum, /*clamp=*/false);
#elif MANYGPU_HAS_SDOT4
  return __builtin_amdgcn_sdot4(a, b, sum, /*clamp=*/false);
#else
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  }
  return sum;
#endif
}

MANYGPU_DEVICE int dot16(Packet a, Packet b, int sum) {
  return dot4(a.w, b.w, dot4(a.z, b.z, dot4(a.y, b.y, dot4(a.x, b.x, sum))));
}

}  // namespace manygpu

// Each builtin is used only for the targets that have it.
#include "check.h"

__device__ int dot4(int a, int b) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(true, a, true, b, 0, false);
#else
  return __builtin_amdgcn_sdot4(a, b, 0, false);
#endif
}

__device__ Float4 multiply(const float* a, const float* b, int lane) {
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  return __builtin_amdgcn_mfma_f32_16x16x4f32(a[lane], b[lane], Float4{}, 0, 0, 0);
#else
  Float4 sums{};
  for (int i = 0; i < 4; ++i) sums[i] = product_at(a, b, lane, i);
  return sums;
#endif
}

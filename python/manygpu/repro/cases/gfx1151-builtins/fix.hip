// Each builtin is used only for the targets that have it.
#include "check.h"

__device__ void multiply(Data& data, int lane, int x, int y) {
#if defined(__GFX11__) || defined(__GFX12__)
  data.dots[lane] = __builtin_amdgcn_sudot4(true, x, true, y, 0, false);
#else
  data.dots[lane] = __builtin_amdgcn_sdot4(x, y, 0, false);
#endif
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  data.products[lane] =
      __builtin_amdgcn_mfma_f32_16x16x4f32(data.a[lane], data.b[lane], Float4{}, 0, 0, 0);
#else
  for (int i = 0; i < 4; ++i) data.products[lane][i] = product_at(data.a, data.b, lane, i);
#endif
}

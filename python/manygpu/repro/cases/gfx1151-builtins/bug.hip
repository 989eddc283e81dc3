// Written for CDNA. RDNA 3 replaced sdot4 with sudot4, and no RDNA has MFMA.
#include "check.h"

__device__ void multiply(Data& data, int lane, int x, int y) {
  data.dots[lane] = __builtin_amdgcn_sdot4(x, y, 0, false);
  data.products[lane] =
      __builtin_amdgcn_mfma_f32_16x16x4f32(data.a[lane], data.b[lane], Float4{}, 0, 0, 0);
}

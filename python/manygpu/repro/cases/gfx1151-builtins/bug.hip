// Written for CDNA. RDNA 3 replaced sdot4 with sudot4, and no RDNA has MFMA.
#include "check.h"

__device__ int dot4(int a, int b) { return __builtin_amdgcn_sdot4(a, b, 0, false); }

__device__ Float4 multiply(const float* a, const float* b, int lane) {
  return __builtin_amdgcn_mfma_f32_16x16x4f32(a[lane], b[lane], Float4{}, 0, 0, 0);
}

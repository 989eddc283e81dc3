#include <manygpu/catalog.h>

#include "common.h"

#if defined(MANYGPU_WARP_SIZE) && !MANYGPU_HAS_MFMA
#error "this source must be built only for targets that have MFMA"
#endif

__global__ void negate_kernel(float* values) { values[threadIdx.x] = -values[threadIdx.x]; }

TINY_EXPORT void negate(float* values, int count) { negate_kernel<<<1, count>>>(values); }

#include <manygpu/catalog.h>

#include "common.h"

#ifdef __HIP_DEVICE_COMPILE__
#include "device_only.h"
#endif

__global__ void negate_kernel(float* values) { values[threadIdx.x] = -values[threadIdx.x]; }

TINY_EXPORT void negate(float* values, int count) { negate_kernel<<<1, count>>>(values); }

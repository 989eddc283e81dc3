#include "common.h"

__global__ void scale_kernel(float* values) { values[threadIdx.x] *= kFactor; }

TINY_EXPORT void scale(float* values, int count) { scale_kernel<<<1, count>>>(values); }

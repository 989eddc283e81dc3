#include "scale.h"

__constant__ float offsets[2] = {0.25f, 0.75f};

__global__ void scale_kernel(float* values, int count, float factor) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = values[i] * factor + offsets[i % 2];
}

void scale_on_gpu(float* values, int count, float factor) {
  scale_kernel<<<(count + 127) / 128, 128>>>(values, count, factor);
}

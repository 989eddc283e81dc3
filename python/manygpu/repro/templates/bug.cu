// Exit with 1 when the bug shows, 0 when the answers are right, and 2 on any other trouble.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int kCount = 64;

extern "C" __global__ void kernel(float* values) { values[threadIdx.x] *= 2; }

static void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("%s\n", cudaGetErrorString(status));
  std::exit(2);
}

int main() {
  float in[kCount], out[kCount], *device;
  for (int i = 0; i < kCount; ++i) in[i] = i + 0.25f;  // whole numbers can hide a conversion
  require(cudaMalloc(&device, sizeof in));
  require(cudaMemcpy(device, in, sizeof in, cudaMemcpyHostToDevice));
  kernel<<<1, kCount>>>(device);
  require(cudaGetLastError());
  require(cudaMemcpy(out, device, sizeof out, cudaMemcpyDeviceToHost));
  for (int i = 0; i < kCount; ++i) {
    if (out[i] == 2 * in[i]) continue;
    std::printf("element %d is %g, and should be %g\n", i, out[i], 2 * in[i]);
    return 1;
  }
  std::printf("all %d answers are right\n", kCount);
  return 0;
}

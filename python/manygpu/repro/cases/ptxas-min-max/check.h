// Every triple of a few small numbers, held against the host's answer.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

constexpr int kValues[] = {-20, -3, 0, 1, 7, 50};
constexpr int kCount = 6 * 6 * 6;

__device__ int max_with_negated(int a, int b, int c);

extern "C" __global__ void largest(const int4* in, int* out) {
  const int4 triple = in[threadIdx.x];
  out[threadIdx.x] = max_with_negated(triple.x, triple.y, triple.z);
}

static void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("%s\n", cudaGetErrorString(status));
  std::exit(2);
}

int main() {
  int4 in[kCount], *device_in;
  int out[kCount], *device_out;
  for (int i = 0; i < kCount; ++i) in[i] = {kValues[i / 36], kValues[i / 6 % 6], kValues[i % 6], 0};
  require(cudaMalloc(&device_in, sizeof in));
  require(cudaMalloc(&device_out, sizeof out));
  require(cudaMemcpy(device_in, in, sizeof in, cudaMemcpyHostToDevice));
  largest<<<1, kCount>>>(device_in, device_out);
  require(cudaGetLastError());
  require(cudaMemcpy(out, device_out, sizeof out, cudaMemcpyDeviceToHost));
  int wrong = 0;
  for (int i = 0; i < kCount; ++i) {
    const int a = in[i].x, b = in[i].y, c = in[i].z, right = std::max({a, -b, c});
    if (out[i] != right && !wrong++) {
      std::printf("a = %d, b = %d, c = %d gives %d, not %d\n", a, b, c, out[i], right);
    }
  }
  std::printf("%d of %d answers are wrong\n", wrong, kCount);
  return wrong != 0;
}

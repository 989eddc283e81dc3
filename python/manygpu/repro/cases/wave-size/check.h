// Each wave sums its lanes, and the host adds up the waves' sums.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int kThreads = 256, kMostWaves = kThreads / 32;

int host_wave_size();

extern "C" __global__ void sum_by_wave(int* sums) {
  int sum = threadIdx.x;
  for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % warpSize == 0) sums[threadIdx.x / warpSize] = sum;
}

static void require(hipError_t status) {
  if (status == hipSuccess) return;
  std::printf("%s\n", hipGetErrorString(status));
  std::exit(2);
}

int main() {
  int sums[kMostWaves], *device;
  require(hipMalloc(&device, sizeof sums));
  sum_by_wave<<<1, kThreads>>>(device);
  require(hipGetLastError());
  require(hipMemcpy(sums, device, sizeof sums, hipMemcpyDeviceToHost));
  const int waves = kThreads / host_wave_size(), right = kThreads * (kThreads - 1) / 2;
  int total = 0;
  for (int wave = 0; wave < waves; ++wave) total += sums[wave];
  std::printf("%d waves add up to %d, and the sum is %d\n", waves, total, right);
  return total != right;
}

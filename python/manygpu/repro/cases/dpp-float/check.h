// The first step of a sum across lanes, held against the host's answer.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int kLanes = 32, kRow = 16, kRowShiftLeft8 = 0x108;

__device__ float from_eight_lanes_up(float value);

extern "C" __global__ void add_neighbour(float* values) {
  const float value = values[threadIdx.x];
  values[threadIdx.x] = value + from_eight_lanes_up(value);
}

static void require(hipError_t status) {
  if (status == hipSuccess) return;
  std::printf("%s\n", hipGetErrorString(status));
  std::exit(2);
}

int main() {
  float in[kLanes], out[kLanes], *device;
  for (int i = 0; i < kLanes; ++i) in[i] = i + 0.25f;  // whole numbers would hide the bug
  require(hipMalloc(&device, sizeof in));
  require(hipMemcpy(device, in, sizeof in, hipMemcpyHostToDevice));
  add_neighbour<<<1, kLanes>>>(device);
  require(hipGetLastError());
  require(hipMemcpy(out, device, sizeof out, hipMemcpyDeviceToHost));
  int wrong = 0;
  for (int i = 0; i < kLanes; ++i) {
    const float right = in[i] + (i % kRow + 8 < kRow ? in[i + 8] : 0);
    if (out[i] != right && !wrong++) std::printf("lane %d has %g, not %g\n", i, out[i], right);
  }
  std::printf("%d of %d lanes are wrong\n", wrong, kLanes);
  return wrong != 0;
}

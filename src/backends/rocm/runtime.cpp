#include "backends/gpu/runtime.h"

#include <hip/hip_runtime_api.h>

#include "backends/error.h"
#include "backends/rocm/runtime_binding.h"

namespace manygpu::runtime {
namespace {

void check(hipError_t status, const char* action) {
  if (status == hipSuccess) return;
  const std::string cause = MANYGPU_HIP(hipGetErrorString)(status);
  // The runtime is shared with the framework, which would take this error for its own.
  static_cast<void>(MANYGPU_HIP(hipGetLastError)());
  throw Error(MANYGPU_FAILED, std::string("HIP could not ") + action + ": " + cause);
}

}  // namespace

Properties properties_of(int device) {
  // The headers name the layout that ROCm 6.0 introduced, which ROCm 7 keeps.
  hipDeviceProp_t properties{};
  check(MANYGPU_HIP(hipGetDeviceProperties)(&properties, device), "query the GPU");
  return {.target = properties.gcnArchName,
          .sm_version = 0,
          .warp_size = properties.warpSize,
          .compute_units = properties.multiProcessorCount,
          .shared_memory = static_cast<int>(properties.sharedMemPerBlock)};
}

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(MANYGPU_HIP(hipGetDevice)(&current), "find the current GPU");
  if (current == device) return;
  check(MANYGPU_HIP(hipSetDevice)(device), "switch to the array's GPU");
  previous_ = current;
  switched_ = true;
}

DeviceScope::~DeviceScope() {
  if (switched_) static_cast<void>(MANYGPU_HIP(hipSetDevice)(static_cast<int>(previous_)));
}

void lift_limits(const void*, int) {}  // AMD's defaults are the hardware's limits

void launch(const void* kernel, const LaunchShape& shape, void** arguments, void* stream) {
  check(hipLaunchKernel(kernel, dim3(static_cast<unsigned>(shape.blocks)), dim3(shape.threads),
                        arguments, shape.shared_bytes, static_cast<hipStream_t>(stream)),
        "launch a kernel");
}

void synchronize(void* stream) {
  check(MANYGPU_HIP(hipStreamSynchronize)(static_cast<hipStream_t>(stream)), "finish a kernel");
}

}  // namespace manygpu::runtime

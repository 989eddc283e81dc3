#include "backends/gpu/runtime.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "backends/error.h"

namespace manygpu::runtime {
namespace {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  std::string message = std::string("CUDA could not ") + action + ": " + cudaGetErrorString(status);
  if (status == cudaErrorInsufficientDriver) {
    message += "; this library needs an NVIDIA driver for CUDA " +
               std::to_string(CUDART_VERSION / 1000) + " or later";
  }
  throw Error(MANYGPU_FAILED, message);
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

// Going back with cudaSetDevice would create a context, and its memory, on a GPU that had none.
struct Contexts {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  int (*get)(void**) = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
  int (*set)(void*) = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"));
};

const Contexts& contexts() {
  static const Contexts instance;
  return instance;
}

}  // namespace

Properties properties_of(int device) {
  const int version = 10 * attribute(cudaDevAttrComputeCapabilityMajor, device) +
                      attribute(cudaDevAttrComputeCapabilityMinor, device);
  return {.target = "sm_" + std::to_string(version),
          .sm_version = version,
          .warp_size = attribute(cudaDevAttrWarpSize, device),
          .compute_units = attribute(cudaDevAttrMultiProcessorCount, device),
          .shared_memory = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)};
}

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current), "find the current GPU");
  if (current == device) return;
  void* context = nullptr;
  contexts().get(&context);
  check(cudaSetDevice(device), "switch to the array's GPU");
  previous_ = reinterpret_cast<intptr_t>(context);
  switched_ = true;
}

DeviceScope::~DeviceScope() {
  if (switched_) contexts().set(reinterpret_cast<void*>(previous_));
}

void lift_limits(const void* kernel, int shared_memory) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  const int dynamic = shared_memory - static_cast<int>(attributes.sharedSizeBytes);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, dynamic),
        "raise a kernel's shared memory");
  if (attributes.ptxVersion >= 90) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "raise a kernel's cluster size");
  }
}

void launch(const void* kernel, const LaunchShape& shape, void** arguments, void* stream) {
  cudaLaunchAttribute attributes[2]{};
  unsigned count = 0;
  if (shape.cluster_size > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster_size), 1, 1};
  }
  if (shape.starts_early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>(shape.blocks)),
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
                                  .stream = static_cast<cudaStream_t>(stream),
                                  .attrs = attributes,
                                  .numAttrs = count};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

void synchronize(void* stream) {
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "finish a kernel");
}

}  // namespace manygpu::runtime

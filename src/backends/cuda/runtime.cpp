#include "backends/gpu/runtime.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <unordered_map>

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

// The library does not link the driver, which the runtime has loaded by the time these are used.
struct Driver {
  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(dlsym(library, name));
  }

  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  decltype(&cuCtxGetCurrent) get_context = find<decltype(get_context)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context = find<decltype(set_context)>("cuCtxSetCurrent");
  decltype(&cuCtxGetDevice) get_device = find<decltype(get_device)>("cuCtxGetDevice");
  decltype(&cuLaunchKernelEx) launch = find<decltype(launch)>("cuLaunchKernelEx");
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

// The handle belongs to no context, so it serves every device.
CUfunction handle_of(const void* kernel) {
  thread_local std::unordered_map<const void*, cudaKernel_t> handles;
  cudaKernel_t& handle = handles[kernel];
  if (!handle) check(cudaGetKernel(&handle, kernel), "load a kernel");
  return reinterpret_cast<CUfunction>(handle);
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

// Going back with cudaSetDevice would create a context, and its memory, on a GPU that had none.
DeviceScope::DeviceScope(int device) {
  CUcontext context = nullptr;
  CUdevice current = -1;
  driver().get_context(&context);
  if (context && driver().get_device(&current) == CUDA_SUCCESS && current == device) return;
  check(cudaSetDevice(device), "switch to the array's GPU");
  previous_ = reinterpret_cast<intptr_t>(context);
  switched_ = true;
}

DeviceScope::~DeviceScope() {
  if (switched_) driver().set_context(reinterpret_cast<CUcontext>(previous_));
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

// Straight to the driver: the runtime's own launch costs the host half a microsecond more.
void launch(const void* kernel, const LaunchShape& shape, void** arguments, void* stream) {
  CUlaunchAttribute attributes[2]{};
  unsigned count = 0;
  if (shape.cluster_size > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(shape.cluster_size), 1, 1};
  }
  if (shape.starts_early) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(shape.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(shape.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(shape.shared_bytes),
                              .hStream = static_cast<CUstream>(stream),
                              .attrs = attributes,
                              .numAttrs = count};
  // The two interfaces number their errors alike.
  check(static_cast<cudaError_t>(driver().launch(&config, handle_of(kernel), arguments, nullptr)),
        "launch a kernel");
}

void synchronize(void* stream) {
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "finish a kernel");
}

}  // namespace manygpu::runtime

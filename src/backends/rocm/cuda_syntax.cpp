// What clang calls for <<<>>> and for device variables, beyond registration.cpp. Other projects
// use both; manygpu's own kernels use neither.
#include <hip/hip_runtime_api.h>

#include "backends/rocm/runtime_binding.h"

asm(".hidden __hipPushCallConfiguration, __hipRegisterVar");

extern "C" hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                                 hipStream_t stream) {
  return MANYGPU_HIP(__hipPushCallConfiguration)(blocks, threads, shared_bytes, stream);
}

// Kernels reach a variable without this. It serves only the host, as in hipMemcpyToSymbol.
extern "C" void __hipRegisterVar(void**, void*, char*, char*, int, size_t, int, int) {}

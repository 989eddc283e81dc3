// clang's start-up code registers kernels as the library loads, where an error cannot be reported.
// These definitions take those calls, and replay them once a runtime has been found.
#include <hip/hip_runtime_api.h>

#include <list>
#include <vector>

#include "backends/rocm/runtime_binding.h"

namespace {

struct Kernel {
  const void* host_handle;
  char* name;
};

struct FatBinary {
  const void* data;
  std::vector<Kernel> kernels;
};

std::list<FatBinary>& fat_binaries() {
  static std::list<FatBinary> instance;
  return instance;
}

}  // namespace

#pragma GCC visibility push(hidden)
extern "C" {

void** __hipRegisterFatBinary(const void* data) {
  return reinterpret_cast<void**>(&fat_binaries().emplace_back(FatBinary{data, {}}));
}

void __hipRegisterFunction(void** binary, const void* host_handle, char* name, const char*,
                           unsigned, void*, void*, void*, void*, int*) {
  reinterpret_cast<FatBinary*>(binary)->kernels.push_back({host_handle, name});
}

// The library is never unloaded, and at exit the runtime may have gone first.
void __hipUnregisterFatBinary(void**) {}

}  // extern "C"
#pragma GCC visibility pop

static void register_kernels() {
  static const bool registered [[maybe_unused]] = [] {
    for (const FatBinary& binary : fat_binaries()) {
      void** module = MANYGPU_HIP(__hipRegisterFatBinary)(binary.data);
      for (const Kernel& kernel : binary.kernels) {
        MANYGPU_HIP(__hipRegisterFunction)(module, kernel.host_handle, kernel.name, kernel.name, -1,
                                           nullptr, nullptr, nullptr, nullptr, nullptr);
      }
    }
    return true;
  }();
}

// Each kernel has a host stub for the <<<>>> syntax, which calls these two. HIP's header exports
// them, which would let a runtime's own definitions take their place.
asm(".hidden __hipPopCallConfiguration, hipLaunchKernel");

extern "C" hipError_t __hipPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared_bytes,
                                                hipStream_t* stream) {
  return MANYGPU_HIP(__hipPopCallConfiguration)(blocks, threads, shared_bytes, stream);
}

extern "C" hipError_t hipLaunchKernel(const void* kernel, dim3 blocks, dim3 threads,
                                      void** arguments, size_t shared_bytes, hipStream_t stream) {
  register_kernels();
  return MANYGPU_HIP(hipLaunchKernel)(kernel, blocks, threads, arguments, shared_bytes, stream);
}

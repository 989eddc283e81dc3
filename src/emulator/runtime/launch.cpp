// Registration, modules and launches.
#include "../fault.h"
#include "state.h"

namespace manygpu::emulator {
namespace {

struct FatBinaryWrapper {
  u32 magic, version;
  const void* bundle;
};

struct Configuration {
  Dim3 grid, block;
  size_t dynamic_lds;
  void* stream;
};

thread_local std::vector<Configuration> configurations;

Kernel& kernel_of(Function& function, const Locked& state) {
  if (!function.kernel) {
    KernelSpec spec{.error = "its code could not be loaded"};
    state->loader(function.code, function.name.c_str(), &spec);
    if (spec.error) throw Fault{spec.error};
    function.kernel = std::make_unique<Kernel>(spec, Isa::of(state->device.name));
  }
  return *function.kernel;
}

Status launch(const void* handle, const Launch& launch) {
  const Locked state;
  if (!state->loader) return report(kNoDevice);
  const auto found = state->functions.find(handle);
  if (found == state->functions.end()) {
    return report_fault("a kernel that was never registered was launched");
  }
  Function& function = found->second;
  std::string problem;
  try {
    dispatch(state->device, kernel_of(function, state), launch);
    state->launched.insert(function.name);
    return kSuccess;
  } catch (const Fault& fault) {
    problem = fault.message;
  } catch (const std::bad_alloc&) {
    problem = "the host has too little memory for it";
  }
  return report_fault("kernel " + function.name + " on " + state->device.name + ": " + problem);
}

void forget(const void* code) {
  const Locked state;
  std::erase_if(state->functions, [&](const auto& entry) { return entry.second.code == code; });
}

}  // namespace

MANYGPU_EXPORT const void* __hipRegisterFatBinary(const FatBinaryWrapper* wrapper) {
  return wrapper->bundle;
}

MANYGPU_EXPORT void __hipUnregisterFatBinary(const void* bundle) { forget(bundle); }

MANYGPU_EXPORT void __hipRegisterFunction(const void* bundle, const void* handle, const char*,
                                          const char* name) {
  Locked()->functions.try_emplace(handle, Function{bundle, name, nullptr});
}

// Kernels find their variables in the loaded image. The host cannot reach them.
MANYGPU_EXPORT void __hipRegisterVar() {}

MANYGPU_EXPORT Status __hipPushCallConfiguration(Dim3 grid, Dim3 block, size_t dynamic_lds,
                                                 void* stream) {
  configurations.push_back({grid, block, dynamic_lds, stream});
  return kSuccess;
}

MANYGPU_EXPORT Status __hipPopCallConfiguration(Dim3* grid, Dim3* block, size_t* dynamic_lds,
                                                void** stream) {
  if (configurations.empty()) return report(kInvalidValue);
  const Configuration& last = configurations.back();
  *grid = last.grid, *block = last.block, *dynamic_lds = last.dynamic_lds, *stream = last.stream;
  configurations.pop_back();
  return kSuccess;
}

MANYGPU_EXPORT Status hipLaunchKernel(const void* handle, Dim3 grid, Dim3 block, void** arguments,
                                      size_t dynamic_lds, void*) {
  return launch(handle, {grid, block, dynamic_lds, arguments});
}

// The caller's bytes stand for the module, so they must last until it is unloaded.
MANYGPU_EXPORT Status hipModuleLoadData(const void** module, const void* code_object) {
  *module = code_object;
  return kSuccess;
}

MANYGPU_EXPORT Status hipModuleUnload(const void* module) {
  forget(module);
  return kSuccess;
}

MANYGPU_EXPORT Status hipModuleGetFunction(const void** handle, const void* module,
                                           const char* name) {
  // Small numbers, which no host function has for its address.
  static uintptr_t handles_given = 0;
  const Locked state;
  *handle = reinterpret_cast<const void*>(++handles_given);
  state->functions.try_emplace(*handle, Function{module, name, nullptr});
  return kSuccess;
}

MANYGPU_EXPORT Status hipModuleLaunchKernel(const void* handle, u32 grid_x, u32 grid_y, u32 grid_z,
                                            u32 block_x, u32 block_y, u32 block_z, u32 dynamic_lds,
                                            void*, void** arguments, void** packed_arguments) {
  if (packed_arguments) return report(kInvalidValue);
  return launch(handle,
                {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_lds, arguments});
}

}  // namespace manygpu::emulator

// Finds a function in the back end that serves a GPU. It suits any binding library.
#pragma once

#include "abi/backend.h"

namespace manygpu::extension {

// DLPack's numbers.
enum DeviceType { kCpu = 1, kCuda = 2, kRocm = 10 };

// Pinned memory counts as the CPU's, and managed memory as its GPU's.
constexpr int plain_device_type(int type) {
  constexpr int kCudaHost = 3, kRocmHost = 11, kCudaManaged = 13;
  return type == kCudaHost || type == kRocmHost ? kCpu : type == kCudaManaged ? kCuda : type;
}

// Throws, listing what was built, if no back end has code for that GPU.
void* gpu_function(const char* name, int device_type, int device_id);

}  // namespace manygpu::extension

// MANYGPU_FUNCTION(scale, x.device_type(), x.device_id())(arguments), for a function that the back
// ends declare with MANYGPU_EXPORT.
#define MANYGPU_FUNCTION(name, device_type, device_id) \
  reinterpret_cast<decltype(&name)>(manygpu::extension::gpu_function(#name, device_type, device_id))

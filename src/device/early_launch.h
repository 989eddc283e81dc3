// A kernel launched with LaunchShape::starts_early may start while the one before it still runs.
#pragma once

#include "device/vendor.h"

namespace manygpu {

// Such a kernel calls this before it touches global memory.
MANYGPU_DEVICE void wait_for_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

MANYGPU_DEVICE void let_next_kernel_start() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace manygpu

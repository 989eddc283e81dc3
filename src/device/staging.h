// Copies from global to shared memory on every GPU. From sm_80 on, they pass through no register,
// so a thread can have any number of them under way.
#pragma once

#include "device/packet.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#include "device/async_copy.h"
#endif

namespace manygpu {

MANYGPU_DEVICE void start_staging(Packet* shared, const Packet* global) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  copy_16_async(shared_address(shared), global);
#else
  *shared = load_global(global);
#endif
}

// The whole block calls this, and then sees what all its threads have staged.
MANYGPU_DEVICE void finish_staging() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  commit_copies();
  wait_for_copies<0>();
#endif
  __syncthreads();
}

}  // namespace manygpu

// NVIDIA's barriers for a part of a block. `threads` counts all that come, in whole warps.
#pragma once

#include "device/vendor.h"

namespace manygpu {

MANYGPU_DEVICE void meet_at_named_barrier(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

MANYGPU_DEVICE void arrive_at_named_barrier(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

}  // namespace manygpu

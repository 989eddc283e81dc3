// Copies from global to shared memory that pass through no register, on sm_80 and later.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

// Each copy fills its destination with zeros, and reads nothing, unless `real`.
MANYGPU_DEVICE void copy_16_async(uint32_t shared, const void* global, bool real = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
               "r"(real ? 16 : 0)
               : "memory");
}

// For a few bytes of a line whose rest is wanted soon.
MANYGPU_DEVICE void copy_4_async(uint32_t shared, const void* global, bool real = true) {
  asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(shared), "l"(global),
               "r"(real ? 4 : 0)
               : "memory");
}

MANYGPU_DEVICE void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Closes a group of this thread's copies, which may be empty.
MANYGPU_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
MANYGPU_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace manygpu

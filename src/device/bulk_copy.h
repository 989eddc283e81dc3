// Copies by the copy engine of sm_90 and later, and the barrier on which they complete.
#pragma once

#include "device/vendor.h"

namespace manygpu {

MANYGPU_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Lives in shared memory. A phase ends when all arrivals and all expected bytes are in.
class TransferBarrier {
 public:
  MANYGPU_DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  // Goes between `init` and the first copy: the engine does not see ordinary stores in order.
  static MANYGPU_DEVICE void publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  MANYGPU_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  MANYGPU_DEVICE void arrive_expecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  MANYGPU_DEVICE void wait(uint32_t parity) {
    uint32_t done;
    do {
      asm volatile(
          "{ .reg .pred p;"
          "  mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          "  selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address()), "r"(parity)
          : "memory");
    } while (!done);
  }

  MANYGPU_DEVICE uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

// On sm_120 the older spelling, `shared::cluster`, compiles to a call into the driver.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define MANYGPU_OWN_SHARED "shared::cta"
#else
#define MANYGPU_OWN_SHARED "shared::cluster"
#endif

// Both addresses and `bytes` are multiples of 16.
MANYGPU_DEVICE void bulk_load(void* shared, const void* global, uint32_t bytes,
                              TransferBarrier& barrier) {
  asm volatile("cp.async.bulk." MANYGPU_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(shared_address(shared)),
               "l"(global), "r"(bytes), "r"(barrier.address())
               : "memory");
}

}  // namespace manygpu

// Thread-block clusters, on sm_90 and later.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

// A block may touch a peer's shared memory only once the peer has said that it is ready.
MANYGPU_DEVICE void announce_to_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

MANYGPU_DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

MANYGPU_DEVICE uint32_t address_in_peer(uint32_t own_address, int peer) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(own_address), "r"(peer));
  return address;
}

// Stores to the peer's `slot`, and counts 16 bytes on the peer's `barrier`.
MANYGPU_DEVICE void send_to_peer(int peer, void* slot, uint4 value, TransferBarrier& barrier) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(address_in_peer(shared_address(slot), peer)),
      "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w),
      "r"(address_in_peer(barrier.address(), peer))
      : "memory");
}

}  // namespace manygpu

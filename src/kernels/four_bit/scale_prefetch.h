// Asks L2 for scales. That may go before the wait for the previous kernel, whose writes L2 sees.
#pragma once

#include "device/async_copy.h"
#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

MANYGPU_DEVICE void prefetch_scale(const Weight& weight, uint64_t block) {
  const size_t size = weight.nested_absmax ? 1 : sizeof(float);
  prefetch_to_l2(static_cast<const char*>(weight.absmax) + block * size);
  if (weight.nested_absmax)
    prefetch_to_l2(weight.nested_absmax + block / MANYGPU_NESTED_BLOCK_SIZE);
}

// What all nested scales share. By one whole warp.
MANYGPU_DEVICE void prefetch_nested_map(const Weight& weight) {
  if (!weight.nested_absmax) return;
  prefetch_to_l2(weight.nested_map + lane_index() * (MANYGPU_NESTED_CODES / kLanes));
  if (weight.nested_offset.data) prefetch_to_l2(weight.nested_offset.data);
}

}  // namespace manygpu::four_bit

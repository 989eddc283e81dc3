#pragma once

#include "abi/backend.h"
#include "device/vendor.h"

namespace manygpu {

struct Offsets {
  int64_t of[MANYGPU_MAX_OPERANDS];
};

// Where each operand keeps the element that a contiguous array would keep at `index`.
MANYGPU_ANYWHERE Offsets offsets_at(const ManygpuLayout& layout, uint64_t index) {
  Offsets offsets{};
  MANYGPU_NO_UNROLL
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    const uint64_t outer = axis == 0 ? 0 : index / layout.shape[axis];
    const int64_t position = index - outer * layout.shape[axis];
    for (int operand = 0; operand < MANYGPU_MAX_OPERANDS; ++operand) {
      offsets.of[operand] += position * layout.strides[operand][axis];
    }
    index = outer;
  }
  return offsets;
}

}  // namespace manygpu

// Copies of a matrix's boxes by the copy engine of sm_90 and later (TMA).
//
// In shared memory a box is lines of 128 bytes, from an address that is a multiple of 1024. What
// lies outside the matrix is loaded as zeros, and is not stored.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

inline constexpr int kBoxLineBytes = 128;

// The driver fills it in. A kernel takes it as, or inside, a MANYGPU_IN_PLACE parameter.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// Where a box keeps a byte: each line has its 16-byte pieces in another order.
MANYGPU_DEVICE int offset_in_box(int line, int byte) {
  return line * kBoxLineBytes + (byte ^ line % 8 * 16);
}

// The same for lines of any power of two from 16 to 128 bytes. The order repeats every eight lines.
MANYGPU_DEVICE int swizzled(int offset, int line_bytes) {
  return offset ^ (offset / 8 & (line_bytes - 16));
}

MANYGPU_DEVICE void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

MANYGPU_DEVICE void load_box(void* shared, const TensorMap& map, int row, int column,
                             TransferBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
      "l"(&map), "r"(column), "r"(row), "r"(barrier.address())
      : "memory");
}

// Loads the map's count of boxes, one after another. `line` counts lines along the row.
MANYGPU_DEVICE void load_boxes(void* shared, const TensorMap& map, int row, int line,
                               TransferBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {0, %2, %3}], [%4];" ::"r"(shared_address(shared)),
      "l"(&map), "r"(row), "r"(line), "r"(barrier.address())
      : "memory");
}

MANYGPU_DEVICE void prefetch_box(const TensorMap& map, int row, int column) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map),
               "r"(column), "r"(row)
               : "memory");
}

MANYGPU_DEVICE void prefetch_boxes(const TensorMap& map, int row, int line) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {0, %1, %2}];" ::"l"(&map),
               "r"(row), "r"(line)
               : "memory");
}

// Each thread that wrote to a box calls this before the barrier that precedes `store_box`.
MANYGPU_DEVICE void publish_box() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

MANYGPU_DEVICE void store_box(const void* shared, const TensorMap& map, int row, int column) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(column), "r"(row), "r"(shared_address(shared))
      : "memory");
}

// Returns when all but the latest `kPending` of this thread's stores have read their boxes.
template <int kPending>
MANYGPU_DEVICE void wait_for_stored_boxes() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

}  // namespace manygpu

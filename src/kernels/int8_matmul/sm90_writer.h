// How a warp's sixteen rows of sums leave its registers: 32 columns at a time, through shared
// memory and the copy engine, or by plain stores where the rows are not aligned for that.
#pragma once

#include "device/tensor_map.h"
#include "device/wave_reduce.h"
#include "kernels/int8_matmul/launch.h"

namespace manygpu::int8_matmul {

constexpr int kChunkRows = 16;
constexpr int kChunkColumns = kBoxLineBytes / sizeof(int32_t);
constexpr int kChunkSums = kChunkRows * kChunkColumns / kWaveSize;  // in a lane
constexpr int kChunkBytes = kChunkRows * kBoxLineBytes;
constexpr int kWriterBytes = 2 * kChunkBytes;

struct Destination {
  TensorMap map;
  bool is_mapped;
  int32_t* sums;
  int rows;
  int columns;
};

class Writer {
 public:
  MANYGPU_DEVICE Writer(const Destination& to, char* shared) : to_(to), shared_(shared) {}

  // `sums` is in wgmma's order.
  MANYGPU_DEVICE void write(const int* sums, int first_row, int first_column) {
    if (first_row >= to_.rows || first_column >= to_.columns) return;
    to_.is_mapped ? write_box(sums, first_row, first_column)
                  : write_singly(sums, first_row, first_column);
  }

  // Shared memory must outlast the stores that read it.
  MANYGPU_DEVICE void finish() const { wait_for_stored_boxes<0>(); }

 private:
  static MANYGPU_DEVICE int row_of(int nth) { return lane_index() / 4 + nth / 2 % 2 * 8; }
  static MANYGPU_DEVICE int column_of(int nth) {
    return nth / 4 * 8 + lane_index() % 4 * 2 + nth % 2;
  }

  MANYGPU_DEVICE void write_box(const int* sums, int first_row, int first_column) {
    char* box = shared_ + side_ * kChunkBytes;
    side_ ^= 1;
    if (lane_index() == 0) wait_for_stored_boxes<1>();
    __syncwarp();
#pragma unroll
    for (int nth = 0; nth < kChunkSums; nth += 2) {
      const int offset = offset_in_box(row_of(nth), column_of(nth) * sizeof(int32_t));
      *reinterpret_cast<int2*>(box + offset) = {sums[nth], sums[nth + 1]};
    }
    publish_box();
    __syncwarp();
    if (lane_index() == 0) store_box(box, to_.map, first_row, first_column);
  }

  MANYGPU_DEVICE void write_singly(const int* sums, int first_row, int first_column) const {
#pragma unroll
    for (int nth = 0; nth < kChunkSums; ++nth) {
      const int row = first_row + row_of(nth), column = first_column + column_of(nth);
      if (row < to_.rows && column < to_.columns)
        to_.sums[int64_t{row} * to_.columns + column] = sums[nth];
    }
  }

  const Destination& to_;
  char* shared_;
  int side_ = 0;
};

}  // namespace manygpu::int8_matmul

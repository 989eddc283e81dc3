#pragma once

#include <cstdint>

namespace manygpu::runtime {

// `data` and `row_bytes` are multiples of 16.
struct BoxedMatrix {
  const void* data;
  int element_bytes;  // 1 or 4
  int64_t rows;
  int64_t columns;
  int64_t row_bytes;
  int box_rows;             // each a line
  int boxes = 0;            // side by side, for `load_boxes`; the rows must then be whole lines
  int line_bytes = 128;     // or 64, 32 or 16
  int fetched_bytes = 256;  // that L2 brings from memory at once: 64, 128 or 256
};

// Fills in a TensorMap of device/tensor_map.h, for the current device.
void encode_tensor_map(void* map, const BoxedMatrix& matrix);

}  // namespace manygpu::runtime

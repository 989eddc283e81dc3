#include "backends/cuda/tensor_map.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "backends/error.h"

namespace manygpu::runtime {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

// The library does not link the driver, so it asks the runtime.
Encoder find_encoder() {
  constexpr int kFirstVersion = 12000;
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kFirstVersion,
                                   cudaEnableDefault, nullptr);
  if (!function) {
    throw Error(MANYGPU_FAILED, "the NVIDIA driver has no cuTensorMapEncodeTiled; update it");
  }
  return reinterpret_cast<Encoder>(function);
}

CUresult encode(void* map, const BoxedMatrix& matrix) {
  static const Encoder encoder = find_encoder();
  const cuuint32_t line = matrix.line_bytes / matrix.element_bytes, rank = matrix.boxes ? 3 : 2;
  const cuuint64_t columns = matrix.columns;
  const cuuint64_t extents[] = {matrix.boxes ? line : columns, cuuint64_t(matrix.rows),
                                columns / line};
  const cuuint64_t strides[] = {cuuint64_t(matrix.row_bytes), cuuint64_t(matrix.line_bytes)};
  const cuuint32_t box[] = {line, cuuint32_t(matrix.box_rows), cuuint32_t(matrix.boxes)};
  const cuuint32_t steps[] = {1, 1, 1};
  const auto type =
      matrix.element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_INT32;
  const auto swizzle = matrix.line_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : matrix.line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                       : matrix.line_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                 : CU_TENSOR_MAP_SWIZZLE_NONE;
  const auto promotion = matrix.fetched_bytes == 256   ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                         : matrix.fetched_bytes == 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                                       : CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
  return encoder(static_cast<CUtensorMap*>(map), type, rank, const_cast<void*>(matrix.data),
                 extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace

void encode_tensor_map(void* map, const BoxedMatrix& matrix) {
  const CUresult status = encode(map, matrix);
  if (status == CUDA_SUCCESS) return;
  throw Error(MANYGPU_FAILED, "CUDA could not describe a matrix to the copy engine: driver error " +
                                  std::to_string(status));
}

}  // namespace manygpu::runtime

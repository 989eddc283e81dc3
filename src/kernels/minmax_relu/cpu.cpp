// Threads share the elements, and walk them in runs along the last axis.
#include <algorithm>

#include "backends/cpu/parallel.h"
#include "backends/error.h"
#include "kernels/minmax_relu/element.h"

namespace manygpu::minmax_relu {
namespace {

template <class T>
MANYGPU_VECTORISED void run_along_last_axis(const Job& job, int64_t first, int64_t count) {
  const Offsets offsets = offsets_at(job.layout, first);
  const T* a = static_cast<const T*>(job.a) + offsets.of[0];
  const T* b = static_cast<const T*>(job.b) + offsets.of[1];
  const T* c = static_cast<const T*>(job.c) + offsets.of[2];
  T* result = static_cast<T*>(job.result) + first;
  const auto stride = [&](int input) { return job.layout.strides[input][job.layout.rank - 1]; };
  const int64_t a_stride = stride(0), b_stride = stride(1), c_stride = stride(2);
  const ManygpuExtreme extreme = job.extreme;
  if (a_stride == 1 && b_stride == 1 && c_stride == 1) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[i] = relu_of(extreme, a[i], b[i], c[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    result[i] = relu_of(extreme, a[i * a_stride], b[i * b_stride], c[i * c_stride]);
  }
}

void run_range(const Job& job, int64_t begin, int64_t end) {
  const int64_t extent = job.layout.shape[job.layout.rank - 1];
  while (begin < end) {
    const int64_t count = std::min(end - begin, extent - begin % extent);
    with_integer_type(job.type, [&]<class T>(T) { run_along_last_axis<T>(job, begin, count); });
    begin += count;
  }
}

}  // namespace
}  // namespace manygpu::minmax_relu

ManygpuStatus manygpu_minmax_relu(ManygpuCall* call, const ManygpuMinmaxRelu* given) {
  using namespace manygpu;
  return status_of(call, [&] {
    const minmax_relu::Job job = minmax_relu::with_three_inputs(*given);
    call->variant = "cpu";
    cpu::parallel_for(job.count, 1,
                      [&](int64_t begin, int64_t end) { minmax_relu::run_range(job, begin, end); });
  });
}

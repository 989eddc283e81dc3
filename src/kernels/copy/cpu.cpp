#include "backends/cpu/parallel.h"
#include "backends/error.h"
#include "kernels/copy/element.h"

ManygpuStatus manygpu_copy(ManygpuCall* call, const ManygpuCopy* job) {
  using namespace manygpu;
  return status_of(call, [&] {
    cpu::parallel_for(job->count, job->layout.rank, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) copy::copy_element(*job, i);
    });
  });
}

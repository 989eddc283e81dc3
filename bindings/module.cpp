#include "backend.h"
#include "call.h"
#include "operations.h"

namespace manygpu {
void bind_arch(nanobind::module_& module);
}

NB_MODULE(_core, module) {
  manygpu::bind_arch(module);
  manygpu::bind_libraries(module);
  manygpu::bind_tuning(module);
  manygpu::bind_cross_entropy(module);
  manygpu::bind_four_bit(module);
  manygpu::bind_int8_matmul(module);
  manygpu::bind_minmax_relu(module);
}

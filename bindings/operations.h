#pragma once

#include <nanobind/nanobind.h>

namespace manygpu {

void bind_cross_entropy(nanobind::module_& module);
void bind_four_bit(nanobind::module_& module);
void bind_int8_matmul(nanobind::module_& module);
void bind_minmax_relu(nanobind::module_& module);

}  // namespace manygpu

#pragma once

#include <nanobind/nanobind.h>

namespace manygpu {

void bind_cross_entropy(nanobind::module_& module);

}  // namespace manygpu

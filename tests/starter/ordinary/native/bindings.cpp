#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "scale.h"

namespace nb = nanobind;

static void scale(nb::ndarray<float, nb::ndim<1>, nb::c_contig> x, float factor) {
  const int count = static_cast<int>(x.size());
  if (x.device_type() == nb::device::cpu::value) {
    for (int i = 0; i < count; ++i) x(i) = x(i) * factor + (i % 2 ? 0.75f : 0.25f);
  } else {
    scale_on_gpu(x.data(), count, factor);
  }
}

NB_MODULE(_core, module) { module.def("scale", scale); }

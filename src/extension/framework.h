// Asks an array's framework for what DLPack leaves out, through manygpu's own adapters.
#pragma once

#include <manygpu/frameworks.h>
#include <nanobind/eval.h>

#include <utility>

#include "extension/array.h"
#include "extension/loader.h"

namespace manygpu::extension::detail {

inline nb::object adapter_of(const std::string& name, nb::handle array) {
  static PyObject* adapter_for = nullptr;  // the GIL guards it
  if (!adapter_for) {
    nb::dict scope;
    scope["__name__"] = "manygpu_frameworks";
    scope["__builtins__"] = nb::module_::import_("builtins");
    nb::exec(nb::str(kFrameworksSource), scope);
    adapter_for =
        nb::module_::import_("functools").attr("cache")(scope["adapter_for"]).release().ptr();
  }
  nb::object adapter = nb::handle(adapter_for)(array.type());
  if (!adapter.is_none()) return adapter;
  throw nb::type_error((name + " is a " + nb::inst_name(array).c_str() +
                        "; it must be a plain array with __dlpack__, such as NumPy's or PyTorch's")
                           .c_str());
}

template <class Ask>
nb::object naming_the_argument(const std::string& name, Ask ask) {
  try {
    return ask();
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    nb::raise_from(error, PyExc_TypeError, "%s cannot be read through DLPack: %s", name.c_str(),
                   nb::str(error.value()).c_str());
  }
}

// The DLPack device type, and the index.
inline std::pair<int, int> device_of(const std::string& name, nb::handle array) {
  const nb::object adapter = adapter_of(name, array);
  const nb::object device =
      naming_the_argument(name, [&] { return adapter.attr("device")(array); });
  const int type = plain_device_type(nb::cast<int>(device[0]));
  return {type, type == kCpu ? 0 : nb::cast<int>(device[1])};
}

// The framework orders the array's pending work before `stream`.
inline Array view(const std::string& name, nb::handle array, nb::handle stream,
                  std::initializer_list<ManygpuType> types, int rank) {
  const nb::object adapter = adapter_of(name, array);
  const nb::object exported =
      naming_the_argument(name, [&] { return adapter.attr("export")(array, stream); });
  nb::ndarray<nb::ro> tensor;
  if (!nb::try_cast(exported[0], tensor, false)) {
    throw nb::type_error((name + ".__dlpack__ did not return a DLPack capsule").c_str());
  }
  // PyTorch exports such a view without its sign.
  if (nb::hasattr(array, "is_neg") && array.attr("is_neg")().ptr() == Py_True) {
    throw nb::type_error((name + " is a lazily negated view; call resolve_neg() on it").c_str());
  }
  const bool is_bfloat16 = nb::cast<bool>(exported[1]);
  const ManygpuType type =
      require_type(name, is_bfloat16 ? "bfloat16" : type_name(tensor.dtype()), types);
  require_rank(name, static_cast<int>(tensor.ndim()), rank);
  require_dense(name, tensor);
  return {.object = nb::borrow(array),
          .data = const_cast<void*>(tensor.data()),
          .type = type,
          .shape = {tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()},
          .owner = tensor};
}

}  // namespace manygpu::extension::detail

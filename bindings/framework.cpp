#include "framework.h"

#include <unordered_map>

#include "arguments.h"

namespace manygpu {
namespace {

const DLPackExchangeAPI* exchange_table(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), kName)) return nullptr;
  auto* header = static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  const auto* table = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return table && table->dltensor_from_py_object_no_sync ? table : nullptr;
}

[[noreturn]] void refuse_export(const char* name, nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw std::move(error);
  const nb::str cause(nb::str(error.value()).attr("partition")("\n")[0]);
  nb::raise_from(error, PyExc_TypeError, "%s cannot be read through DLPack: %s", name,
                 cause.c_str());
}

struct Exported {
  DLTensor tensor;
  uint64_t flags;
};

// The capsule stays unconsumed, so its own destructor releases the tensor.
Exported open_capsule(const char* name, nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
    return {static_cast<DLManagedTensor*>(managed)->dl_tensor, 0};
  }
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* managed = static_cast<DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed->version.major == DLPACK_MAJOR_VERSION) return {managed->dl_tensor, managed->flags};
  }
  raise_type_error(name, ".__dlpack__ did not return a capsule of DLPack version 0 or 1");
}

}  // namespace

const Framework& Framework::of(const char* name, nb::handle object) {
  // The GIL guards it. It is never destroyed, since Python has gone by then.
  static auto& known = *new std::unordered_map<PyObject*, Framework>;
  const nb::handle type = object.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;

  const nb::object adapter =
      nb::module_::import_("manygpu.ops.frameworks").attr("adapter_for")(type);
  if (adapter.is_none()) {
    refuse_type(name, object,
                "a plain array with __dlpack__, such as NumPy's, PyTorch's, CuPy's or JAX's");
  }
  Framework framework{.exchange = exchange_table(type),
                      .adapter = adapter,
                      .empty = adapter.attr("empty"),
                      .new_empty = adapter.attr("new_empty"),
                      .is_negated = nb::getattr(type, "is_neg", nb::none()),
                      .has_streams = nb::cast<bool>(adapter.attr("has_streams"))};
  type.inc_ref();  // so that no other type can take its address
  return known.emplace(type.ptr(), std::move(framework)).first->second;
}

// Such a view is the imaginary part of a conjugate, so a dense array need not be asked.
void Framework::require_true_values(const Array& array) const {
  if (is_negated.is_none() || (array.is_contiguous() && array.shape.count() != 1)) return;
  if (is_negated(array.object).ptr() == Py_True) {
    raise_type_error(array.name, " is a lazily negated view; pass ", array.name, ".resolve_neg()");
  }
}

Array Framework::view_directly(const char* name, nb::handle object) const {
  DLTensor tensor;
  if (exchange->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    nb::python_error error;
    refuse_export(name, error);
  }
  Array array(name, nb::borrow(object), tensor, {});
  require_true_values(array);
  return array;
}

Array Framework::view_on_stream(const char* name, nb::handle object, nb::handle stream) const {
  nb::object exported;
  try {
    exported = adapter.attr("export")(object, stream);
  } catch (nb::python_error& error) {
    refuse_export(name, error);
  }
  const nb::object capsule = exported[0];
  auto [tensor, flags] = open_capsule(name, capsule);
  if (nb::cast<bool>(exported[1])) tensor.dtype.code = kDLBfloat;
  Array array(name, nb::borrow(object), tensor, capsule);
  array.is_writable = !(flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED));
  require_true_values(array);
  return array;
}

Place Framework::place_of(const char* name, nb::handle object) const {
  if (exchange) return view_directly(name, object).place;
  nb::object device;
  try {
    device = adapter.attr("device")(object);
  } catch (nb::python_error& error) {
    refuse_export(name, error);
  }
  const auto type = static_cast<DLDeviceType>(integer(name, device[0]));
  return Place::of({type, static_cast<int32_t>(integer(name, device[1]))}, name);
}

}  // namespace manygpu

#include "call.h"

#include "abi/copy.h"
#include "arguments.h"
#include "device/number.h"

namespace manygpu {
namespace {

thread_local std::string forced_knobs;
thread_local const char* last_variant = "";

DLDevice dlpack_device(Place place) {
  if (place.vendor == Vendor::cpu) return {kDLCPU, 0};
  return {place.vendor == Vendor::nvidia ? kDLCUDA : kDLROCM, place.index};
}

nb::handle interned_name_of(ManygpuType type) {
  static PyObject* names[MANYGPU_UINT32 + 1];  // the GIL guards it
  if (!names[type]) names[type] = PyUnicode_InternFromString(name_of(type));
  if (!names[type]) throw nb::python_error();
  return names[type];
}

}  // namespace

Call::Call(const char* name, nb::handle leading) : framework_(Framework::of(name, leading)) {
  if (framework_.exchange) leading_ = framework_.view_directly(name, leading);
  place_ = leading_ ? leading_->place : framework_.place_of(name, leading);
  backend_ = Backend::serving(place_);

  abi_.device = place_.index;
  abi_.stream = nullptr;
  abi_.wait = !framework_.has_streams;
  abi_.forced = forced_knobs.c_str();
  abi_.allocate = allocate_for_backend;
  abi_.allocator = this;
  abi_.variant = "";
  if (place_.vendor != Vendor::cpu && framework_.exchange) {
    const DLDevice device = dlpack_device(place_);
    if (framework_.exchange->current_work_stream(device.device_type, device.device_id,
                                                 &abi_.stream) != 0) {
      throw nb::python_error();
    }
  } else if (place_.vendor != Vendor::cpu) {
    const nb::object stream = framework_.adapter.attr("stream")(leading);
    abi_.stream = reinterpret_cast<void*>(nb::cast<uintptr_t>(stream));
  }
  if (!leading_) leading_ = view(framework_, name, leading);
}

Call::~Call() {
  for (DLManagedTensorVersioned* tensor : scratch_tensors_) {
    if (tensor->deleter) tensor->deleter(tensor);
  }
}

nb::object Call::dlpack_stream() const {
  if (place_.vendor == Vendor::cpu) return nb::none();
  constexpr uintptr_t kCudaDefaultStream = 1;  // DLPack forbids 0 there
  const auto stream = reinterpret_cast<uintptr_t>(abi_.stream);
  return nb::int_(stream == 0 && place_.vendor == Vendor::nvidia ? kCudaDefaultStream : stream);
}

Array Call::view(const Framework& framework, const char* name, nb::handle object) const {
  const bool in_order = place_.vendor == Vendor::cpu || framework.exchange == framework_.exchange;
  return framework.exchange && in_order ? framework.view_directly(name, object)
                                        : framework.view_on_stream(name, object, dlpack_stream());
}

Array Call::input(const char* name, nb::handle object) const {
  const Framework& framework = Framework::of(name, object);
  if (framework.exchange && framework.exchange == framework_.exchange) {
    if (Array array = framework.view_directly(name, object); array.place == place_) return array;
  }
  const Place place = framework.place_of(name, object);
  if (place != place_) {
    raise_value_error(name, " is on ", place.text(), ", but ", leading_->name, " is on ",
                      place_.text(), "; move them to one device");
  }
  return view(framework, name, object);
}

std::optional<Array> Call::input_unless_number(const char* name, nb::handle object) const {
  if (PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr())) return {};
  if (!nb::hasattr(object, "__dlpack__")) return {};
  const Place place = Framework::of(name, object).place_of(name, object);
  const bool on_host_alone = place.vendor == Vendor::cpu && place_.vendor != Vendor::cpu;
  if (on_host_alone && nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0))) return {};
  return input(name, object);
}

nb::object Call::new_array(const Shape& shape, ManygpuType type) const {
  const auto extents = nb::steal<nb::tuple>(PyTuple_New(shape.rank()));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    PyTuple_SetItem(extents.ptr(), axis, PyLong_FromLongLong(shape[axis]));
  }
  if (type == leading_->type && !framework_.new_empty.is_none()) {
    return framework_.new_empty(leading_->object, nb::arg("size") = extents);
  }
  return framework_.empty(leading_->object, extents, interned_name_of(type));
}

Array Call::output(const Shape& shape, ManygpuType type) const {
  const nb::object object = new_array(shape, type);
  Array array = view(Framework::of("the result", object), "the result", object);
  if (array.place != place_ || array.type != type || !(array.shape == shape) ||
      !array.is_contiguous()) {
    raise_type_error("the framework of ", leading_->name, " could not make a contiguous ",
                     name_of(type), " array of shape ", shape.text(), " on ", place_.text());
  }
  return array;
}

void Call::require_overwritable(std::initializer_list<const Array*> others) const {
  constexpr const char* kAdvice = "; pass a copy, or inplace=False";
  const char* name = leading_->name;
  framework_.adapter.attr("require_mutable")(leading_->object, name);
  if (!leading_->is_writable) raise_value_error(name, " is read-only", kAdvice);
  if (leading_->may_overlap_itself()) {
    raise_value_error(name, " has elements that share memory, so it cannot be overwritten",
                      kAdvice);
  }
  for (const Array* other : others) {
    if (other && other->may_overlap(*leading_)) {
      raise_value_error(other->name, " lies in the memory of ", name,
                        ", which would be overwritten", kAdvice);
    }
  }
}

void Call::note_overwritten() const {
  framework_.adapter.attr("note_overwritten")(leading_->object);
}

const void* Call::contiguous(const Array& array, ManygpuType type, size_t alignment) {
  const bool aligned = reinterpret_cast<uintptr_t>(array.data) % alignment == 0;
  if (array.type == type && array.is_contiguous() && aligned) return array.data;
  const int64_t count = array.shape.count();
  const ManygpuCopy copy{.source = array.data,
                         .destination = scratch(count * size_of(type)),
                         .source_type = array.type,
                         .destination_type = type,
                         .count = count,
                         .layout = layout_over(array.shape, {&array})};
  run("manygpu_copy", copy);
  return copy.destination;
}

// It goes back when the call returns. That is safe, since allocators reuse memory in stream order.
void* Call::scratch(size_t bytes) {
  int64_t extent = static_cast<int64_t>(bytes);
  if (framework_.exchange) {
    DLTensor prototype{
        .device = dlpack_device(place_), .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &extent};
    DLManagedTensorVersioned* tensor = nullptr;
    const auto ignore_error = [](void*, const char*, const char*) {};
    if (framework_.exchange->managed_tensor_allocator(&prototype, &tensor, nullptr, ignore_error) ==
        0) {
      scratch_tensors_.push_back(tensor);
      return static_cast<char*>(tensor->dl_tensor.data) + tensor->dl_tensor.byte_offset;
    }
    // The slower way below raises the framework's own out-of-memory error, which callers catch.
  }
  const Array array = output({extent}, MANYGPU_UINT8);
  scratch_objects_.push_back(nb::make_tuple(array.object, array.owner ? array.owner : nb::none()));
  return array.data;
}

void* Call::allocate_for_backend(ManygpuCall* abi, size_t bytes) noexcept {
  auto* call = static_cast<Call*>(abi->allocator);
  const nb::gil_scoped_acquire gil;
  try {
    return call->scratch(bytes);
  } catch (...) {
    call->allocation_failure_ = std::current_exception();
    return nullptr;
  }
}

void Call::finish(ManygpuStatus status) {
  if (allocation_failure_) std::rethrow_exception(allocation_failure_);
  check_status(status, abi_);
  last_variant = abi_.variant;
}

void bind_tuning(nb::module_& module) {
  module.def("force_knobs", [](const char* knobs) {
    const nb::str previous(forced_knobs.c_str());
    forced_knobs = knobs;
    return previous;
  });
  module.def("last_variant", [] { return last_variant; });
}

}  // namespace manygpu

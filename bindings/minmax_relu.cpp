#include "abi/minmax_relu.h"

#include "arguments.h"
#include "call.h"
#include "operations.h"

namespace manygpu {
namespace {

Array input_like_leading(const Call& call, const char* name, nb::handle object) {
  const Array& a = call.leading();
  Array array = call.input(name, object);
  if (array.type != a.type) {
    raise_type_error(name, " has dtype ", name_of(array.type), "; it must be ", name_of(a.type),
                     ", the dtype of a");
  }
  array.require_shape(a.shape, "the shape of a");
  return array;
}

template <ManygpuExtreme kExtreme>
nb::object minmax_relu(nb::handle a_object, nb::handle b_object, nb::handle c_object) {
  Call call("a", a_object);
  const Array& a = call.leading();
  a.require_type({MANYGPU_INT8, MANYGPU_INT16, MANYGPU_INT32, MANYGPU_INT64});
  const Array b = input_like_leading(call, "b", b_object);
  std::optional<Array> c;
  if (!c_object.is_none()) c = input_like_leading(call, "c", c_object);
  const Array result = call.output(a.shape, a.type);
  call.run("manygpu_minmax_relu",
           ManygpuMinmaxRelu{.extreme = kExtreme,
                             .type = a.type,
                             .count = a.shape.count(),
                             .a = a.data,
                             .b = b.data,
                             .c = c ? c->data : nullptr,
                             .layout = layout_over(a.shape, {&a, &b, c ? &*c : nullptr}),
                             .result = result.data});
  return result.object;
}

}  // namespace

void bind_minmax_relu(nb::module_& module) {
  const auto a = nb::arg("a").none(), b = nb::arg("b").none(), c = nb::arg("c").none();
  module.def("min_relu", minmax_relu<MANYGPU_MINIMUM>, a, b, c);
  module.def("max_relu", minmax_relu<MANYGPU_MAXIMUM>, a, b, c);
}

}  // namespace manygpu

// One call of another project's operation, for nanobind. Its leading array decides the device, the
// stream, the back end and the kind of array that comes back.
#pragma once

#include <optional>

#include "extension/framework.h"

namespace manygpu::extension {

class Call {
 public:
  Call(const char* name, nanobind::handle leading)
      : name_(name),
        leading_(nanobind::borrow(leading)),
        adapter_(detail::adapter_of(name, leading)),
        device_(detail::device_of(name, leading)),
        stream_(on_cpu() ? 0 : nanobind::cast<uintptr_t>(adapter_.attr("stream")(leading))) {}

  bool on_cpu() const { return device_.first == kCpu; }

  // Throws TypeError or ValueError unless the argument is such an array, on this call's device.
  Array input(const char* name, nanobind::handle object, std::initializer_list<ManygpuType> types,
              int rank = kAnyRank) const {
    if (!object.is(leading_) && detail::device_of(name, object) != device_) {
      throw nanobind::value_error(
          (name + (" and " + name_) + " are on different devices; move them to one").c_str());
    }
    return detail::view(name, object, dlpack_stream(), types, rank);
  }

  // A new array from the leading array's framework. Its values are not set.
  Array output(const std::vector<int64_t>& shape, ManygpuType type) const {
    nanobind::list extents;
    for (const int64_t extent : shape) extents.append(extent);
    const nanobind::object result =
        adapter_.attr("empty")(leading_, nanobind::tuple(extents), detail::kTypeNames[type]);
    return input("the result", result, {type});
  }

  // Runs `ManygpuStatus function(ManygpuCall*, const Job*)` of the back end for this GPU.
  template <class Job>
  void run(const char* function, const Job& job) const {
    const auto entry = reinterpret_cast<ManygpuStatus (*)(ManygpuCall*, const Job*)>(
        gpu_function(function, device_.first, device_.second));
    ManygpuCall call{};
    call.device = device_.second;
    call.stream = reinterpret_cast<void*>(stream_);
    call.wait = !nanobind::cast<bool>(adapter_.attr("has_streams"));
    call.forced = call.variant = "";
    call.allocate = [](ManygpuCall*, size_t) -> void* { return nullptr; };  // output() serves
    std::optional<nanobind::gil_scoped_release> released;
    if (call.wait) released.emplace();
    const ManygpuStatus status = entry(&call, &job);
    released.reset();
    if (status == MANYGPU_BAD_VALUE) throw nanobind::value_error(call.error);
    if (status != MANYGPU_OK) throw std::runtime_error(call.error);
  }

 private:
  nanobind::object dlpack_stream() const {
    if (on_cpu()) return nanobind::none();
    constexpr uintptr_t kCudaDefaultStream = 1;  // DLPack forbids 0 there
    return nanobind::int_(stream_ == 0 && device_.first == kCuda ? kCudaDefaultStream : stream_);
  }

  std::string name_;
  nanobind::object leading_;
  nanobind::object adapter_;
  std::pair<int, int> device_;
  uintptr_t stream_;
};

}  // namespace manygpu::extension

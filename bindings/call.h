// One call of an operation. Its leading array decides the device, the stream, the back end and
// the kind of array that comes back.
#pragma once

#include <vector>

#include "backend.h"
#include "framework.h"

namespace manygpu {

class Call {
 public:
  Call(const char* name, nb::handle leading);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Array& leading() const { return *leading_; }

  // Another argument, which must be on the same device.
  Array input(const char* name, nb::handle object) const;

  // Nothing for a number, or for an array of one number that the host can read without waiting.
  std::optional<Array> input_unless_number(const char* name, nb::handle object) const;

  Array output(const Shape& shape, ManygpuType type) const;

  // Throws unless the leading array can be overwritten while `others` are read. Null is no array.
  void require_overwritable(std::initializer_list<const Array*> others) const;
  void note_overwritten() const;

  // The array's data if it is contiguous, aligned and of `type` (its own, or float32); else a copy.
  const void* contiguous(const Array& array, ManygpuType type, size_t alignment = 1);

  // Runs the back end's function of that name.
  template <class Job>
  void run(const char* function, const Job& job) {
    using Function = ManygpuStatus (*)(ManygpuCall*, const Job*);
    const auto entry = reinterpret_cast<Function>(backend_->entry(function));
    std::optional<nb::gil_scoped_release> released;
    if (place_.vendor == Vendor::cpu || abi_.wait) released.emplace();
    const ManygpuStatus status = entry(&abi_, &job);
    released.reset();
    finish(status);
  }

 private:
  Array view(const Framework& framework, const char* name, nb::handle object) const;
  nb::object new_array(const Shape& shape, ManygpuType type) const;
  nb::object dlpack_stream() const;
  void* scratch(size_t bytes);
  static void* allocate_for_backend(ManygpuCall* abi, size_t bytes) noexcept;
  void finish(ManygpuStatus status);

  const Framework& framework_;
  Place place_;
  std::optional<Array> leading_;
  std::optional<Backend> backend_;
  ManygpuCall abi_;
  std::vector<nb::object> scratch_objects_;
  std::vector<DLManagedTensorVersioned*> scratch_tensors_;
  std::exception_ptr allocation_failure_;
};

void bind_tuning(nb::module_& module);

}  // namespace manygpu

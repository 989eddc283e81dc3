// Loads a back end when the first array for it arrives.
#pragma once

#include "array.h"

namespace manygpu {

class Backend {
 public:
  // Throws, listing what was built, if no library has code for `place`.
  static Backend serving(Place place);

  // `literal` is remembered by its address.
  void* entry(const char* literal) const;

 private:
  void* symbol(const char* name) const;
  explicit Backend(void* handle) : handle_(handle) {}
  static Backend load(const char* file);
  static Backend find(Place place);

  void* handle_;
};

// Turns a failed status into the matching Python exception.
void check_status(ManygpuStatus status, const ManygpuCall& call);

void bind_libraries(nb::module_& module);

}  // namespace manygpu

// A session with NVIDIA's management library, which unlike CUDA may be used before a fork.
#pragma once

#include <dlfcn.h>

#include <string>

namespace manygpu::arch {

class Nvml {
 public:
  using Device = void*;

  // As nvmlMemory_t.
  struct Memory {
    unsigned long long total, free, used;
  };

  // As nvmlDeviceAttributes_t.
  struct Attributes {
    unsigned multiprocessors, engines_and_slices[7];
    unsigned long long memory_mib;
  };

  // The library is never unloaded, as it may have registered handlers that run at exit.
  explicit Nvml(const std::string& library) : library_(dlopen(library.c_str(), RTLD_LAZY)) {
    if (library_) status_ = status_of("nvmlInit_v2");
  }
  ~Nvml() {
    if (is_open()) call("nvmlShutdown");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  bool is_open() const { return status_ == 0; }

  // Empty where the session is open or NVML is not installed.
  std::string error() const {
    if (!library_ || is_open()) return "";
    const auto describe =
        reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
    return describe ? describe(status_) : "NVML error " + std::to_string(status_);
  }

  // False also where an old driver lacks the function.
  template <class... Arguments>
  bool call(const char* function, Arguments... arguments) const {
    return status_of(function, arguments...) == 0;
  }

  template <class T, class... Arguments>
  T value(const char* function, Arguments... arguments) const {
    T result{};
    return call(function, arguments..., &result) ? result : T{};
  }

  template <class... Arguments>
  std::string text(const char* function, Arguments... arguments) const {
    char result[256] = {};
    return call(function, arguments..., result, unsigned{sizeof(result) - 1}) ? result : "";
  }

 private:
  static constexpr int kFunctionNotFound = 13;

  template <class... Arguments>
  int status_of(const char* function, Arguments... arguments) const {
    const auto entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
    return entry ? entry(arguments...) : kFunctionNotFound;
  }

  void* library_;
  int status_ = kFunctionNotFound;
};

}  // namespace manygpu::arch

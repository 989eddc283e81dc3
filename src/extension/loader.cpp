#include "extension/loader.h"

#include <dlfcn.h>
#include <manygpu/libraries.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

namespace manygpu::extension {
namespace {

void* open_beside_module(const char* file) {
  Dl_info module;
  dladdr(reinterpret_cast<void*>(&open_beside_module), &module);
  const std::string own = module.dli_fname;
  const std::string path = own.substr(0, own.rfind('/') + 1) + file;
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  throw std::runtime_error(std::string("could not load ") + dlerror() +
                           "; the back ends must be installed in the module's own folder");
}

void* symbol(void* backend, const char* name, const char* advice) {
  if (void* address = dlsym(backend, name)) return address;
  throw std::runtime_error(std::string(dlerror()) + "; " + advice);
}

[[noreturn]] void refuse_gpu(int type, int index, const std::string& target) {
  std::string built;
  for (const Library& library : kLibraries) built += std::string(" ") + library.targets;
  throw std::runtime_error(
      std::string(MANYGPU_PROJECT " has no code for ") + (type == kCuda ? "NVIDIA" : "AMD") +
      " GPU " + std::to_string(index) + (target.empty() ? "" : " (" + target + ")") +
      ": it was built for" + (built.empty() ? " no GPU" : built) +
      "; install it again from source with MANYGPU_TARGETS set to that GPU's target");
}

void* find_backend(int type, int index) {
  if (type != kCuda && type != kRocm) {
    throw std::invalid_argument("DLPack device type " + std::to_string(type) +
                                " is not an NVIDIA or AMD GPU; move the array to one");
  }
  const std::string vendor = type == kCuda ? "nvidia" : "amd";
  std::string target, failure;
  for (const Library& library : kLibraries) {
    if (library.vendor != vendor) continue;
    void* backend = open_beside_module(library.file);
    ManygpuCall call{};
    call.device = index;
    call.forced = "";
    const ManygpuStatus status = reinterpret_cast<decltype(&manygpu_open_device)>(symbol(
        backend, "manygpu_open_device", "add the library with manygpu_add_backend()"))(&call);
    if (status == MANYGPU_OK) return backend;
    (status == MANYGPU_NO_CODE ? target : failure) = call.error;
  }
  if (!failure.empty()) throw std::runtime_error(failure);
  refuse_gpu(type, index, target);
}

}  // namespace

void* gpu_function(const char* name, int device_type, int device_id) {
  static std::mutex mutex;
  static std::map<std::pair<int, int>, void*> backends;
  const int type = plain_device_type(device_type);
  const std::lock_guard lock(mutex);
  void*& backend = backends[{type, device_id}];
  if (!backend) backend = find_backend(type, device_id);
  return symbol(backend, name, "declare the function with MANYGPU_EXPORT, in a GPU source");
}

}  // namespace manygpu::extension

#include "backend.h"

#include <dlfcn.h>
#include <manygpu/libraries.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <stdexcept>
#include <vector>

#include "arguments.h"

namespace manygpu {
namespace {

std::string library_folder() {
  Dl_info module;
  dladdr(reinterpret_cast<void*>(&library_folder), &module);
  const std::string path = module.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + "lib/";
}

// The libraries that may serve a GPU, in the order to try them.
std::vector<Library> candidates(Place place) {
  std::vector<Library> found;
  if (place.vendor == Vendor::amd) {
    std::ranges::copy_if(kLibraries, std::back_inserter(found), [](const Library& library) {
      return library.vendor == std::string_view("amd");
    });
    return found;
  }
  const nb::object names =
      nb::module_::import_("manygpu.ops._cuda_choice").attr("candidates")(place.index);
  for (nb::handle name : names) {
    for (const Library& library : kLibraries) {
      if (name.equal(nb::str(library.name))) found.push_back(library);
    }
  }
  return found;
}

[[noreturn]] void refuse_gpu(Place place, const std::string& target) {
  std::string built = "the CPU";
  for (const Library& library : kLibraries) built += join(", ", library.targets);
  const std::string gpu = target.empty() ? place.text() : join(place.text(), " (", target, ")");
  throw std::runtime_error(
      join("manygpu has no code for ", gpu, ": it was built for ", built,
           "; install it again from source with MANYGPU_TARGETS set to that GPU's target"));
}

}  // namespace

Backend Backend::load(const char* file) {
  const std::string path = library_folder() + file;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    throw std::runtime_error(join("could not load ", dlerror(), "; install manygpu again"));
  }
  const Backend backend(handle);
  const int version =
      reinterpret_cast<decltype(&manygpu_abi_version)>(backend.symbol("manygpu_abi_version"))();
  if (version != MANYGPU_ABI_VERSION) {
    throw std::runtime_error(join(path, " has interface version ", version, ", not ",
                                  MANYGPU_ABI_VERSION, "; install manygpu again"));
  }
  return backend;
}

Backend Backend::find(Place place) {
  if (place.vendor == Vendor::cpu) return load(MANYGPU_CPU_LIBRARY);
  // The best library's fault is the one to tell: a worse one may only lack a newer driver.
  ManygpuCall told{};
  ManygpuStatus fault = MANYGPU_NO_CODE;
  for (const Library& library : candidates(place)) {
    const Backend backend = load(library.file);
    ManygpuCall call{.device = place.index, .forced = ""};
    const ManygpuStatus status = reinterpret_cast<decltype(&manygpu_open_device)>(
        backend.symbol("manygpu_open_device"))(&call);
    if (status == MANYGPU_OK) return backend;
    if (fault == MANYGPU_NO_CODE) {
      fault = status;
      told = call;
    }
  }
  if (fault != MANYGPU_NO_CODE) check_status(fault, told);
  refuse_gpu(place, told.error);
}

Backend Backend::serving(Place place) {
  static std::vector<std::pair<Place, Backend>> known;  // the GIL guards it
  for (const auto& [each, backend] : known) {
    if (each == place) return backend;
  }
  const Backend backend = find(place);
  known.emplace_back(place, backend);
  return backend;
}

void* Backend::entry(const char* literal) const {
  static std::map<std::pair<void*, const char*>, void*> known;  // the GIL guards it
  void*& address = known[{handle_, literal}];
  if (!address) address = symbol(literal);
  return address;
}

void* Backend::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) throw std::runtime_error(join(dlerror(), "; install manygpu again"));
  return address;
}

void check_status(ManygpuStatus status, const ManygpuCall& call) {
  if (status == MANYGPU_BAD_VALUE) throw nb::value_error(call.error);
  if (status != MANYGPU_OK) throw std::runtime_error(call.error);
}

void bind_libraries(nb::module_& module) {
  module.def("libraries", [] {
    nb::list libraries;
    for (const Library& library : kLibraries) {
      const nb::object targets = nb::str(library.targets).attr("split")();
      libraries.append(nb::make_tuple(library.name, library.vendor, library.toolchain, targets));
    }
    return libraries;
  });
}

}  // namespace manygpu

#include "api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

namespace manygpu::emulator {
namespace {

thread_local Status last_error = kSuccess;
thread_local bool has_unheard_refusal = false;

struct Errors {
  bool has_settings = false;
  Status unsynchronised = kSuccess;
};

void read_settings() {
  const std::vector<std::string> fields = ask({"device"});
  const auto number = [&](int at) { return std::stoul(fields.at(at)); };
  static_cast<Settings&>(device()) = {fields.at(0).substr(0, fields[0].find(':')),
                                      fields[0],
                                      u32(number(1)),
                                      u32(number(2)),
                                      number(3),
                                      u32(number(4)),
                                      number(5) != 0,
                                      number(6) != 0,
                                      number(7) != 0};
  device().is_hip_6 = !has_callback() && is_linked_to_hip_6();
}

Status report(const Fault& fault) {
  report_finding(fault);
  return the<Errors>().unsynchronised = fault.kind == kUnsupported ? kNotSupported : kLaunchFailure;
}

Status hear(Status status) {
  if (status != kSuccess && std::exchange(has_unheard_refusal, false)) withdraw_pending_finding();
  return status;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_runtime() {
  static std::recursive_mutex& mutex = []() -> auto& {
    // A child must not inherit the state in the middle of another thread's call.
    pthread_atfork([] { the<std::recursive_mutex>().lock(); },
                   [] { the<std::recursive_mutex>().unlock(); },
                   [] { new (&the<std::recursive_mutex>()) std::recursive_mutex; });
    return the<std::recursive_mutex>();
  }();
  return std::unique_lock(mutex);
}

Status run_call(void (*body)(const void*), const void* state) {
  const auto lock = lock_runtime();
  try {
    require(is_supervised(), kNoDevice);
    if (!std::exchange(the<Errors>().has_settings, true)) read_settings();
    body(state);
    // Before HIP 7, the last error is the last call's result.
    return device().is_hip_6 ? last_error = kSuccess : kSuccess;
  } catch (const Status status) {
    return status == kNotReady ? status : last_error = status;
  } catch (const Fault& fault) {
    return last_error = report(fault);
  } catch (const std::exception& error) {
    return last_error = report({formatted("the emulator failed: %s", error.what()), kUnsupported});
  }
}

void synchronise() {
  const Status status = std::exchange(the<Errors>().unsynchronised, kSuccess);
  require(status == kSuccess, status);
}

void fail_later(Status status) {
  if (status != kSuccess) the<Errors>().unsynchronised = status;
}

void note_refusal(Fault fault, bool is_returned) {
  fault.kind = "bad-launch";
  fault.add("launched_by", in_files(callers()));
  if (device().strict) throw fault;
  fault.message += ", and the program never asks for the error";
  if (!is_returned && !std::exchange(has_unheard_refusal, true)) report_pending_finding(fault);
}

HIP_CALL hipPeekAtLastError() { return hear(last_error); }
HIP_CALL hipGetLastError() { return hear(std::exchange(last_error, kSuccess)); }
HIP_ALIAS(hipExtGetLastError, hipGetLastError);

HIP_CALL hipGetProcAddress(const char* name, void** function, int, u64, int* outcome) {
  return api([&] {
    require(name);
    Dl_info own;
    dladdr(reinterpret_cast<void*>(hipGetLastError), &own);
    void* library = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    at(function) = dlsym(library, (std::string(name) + "R0600").c_str());
    if (!*function) *function = dlsym(library, name);
    if (outcome) *outcome = !*function;
    require(*function);
  });
}

HIP_CALL hipGetDriverEntryPoint(const char* name, void** function, u64 flags, int* outcome) {
  return hipGetProcAddress(name, function, 0, flags, outcome);
}
HIP_ALIAS(hipGetDriverEntryPoint_spt, hipGetDriverEntryPoint);

// For manygpu.emulator.Emulator, whose supervisor is in this process. Each call makes a new device.
MANYGPU_EXPORT void manygpu_emulator_connect(Callback callback) {
  const auto lock = lock_runtime();
  use_callback(callback);
  the<Errors>() = {};
  last_error = kSuccess;
  device().executed = 0;
  forget_loaded_code();
}

MANYGPU_EXPORT bool manygpu_emulator_confine(const void* start, size_t size) {
  return device().memory.confine(u64(start), size);
}

MANYGPU_EXPORT u64 manygpu_emulator_executed() { return device().executed; }

}  // namespace manygpu::emulator

// What the stand-in runtime remembers. It has one device, and every call finishes before it
// returns.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "../dispatch.h"

namespace manygpu::emulator {

// hipError_t
enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kLaunchFailure = 719,
};

struct Function {
  const void* code;  // its fat binary or code object
  std::string name;
  std::unique_ptr<Kernel> kernel;  // for the selected device, from its first launch
};

struct State {
  std::recursive_mutex mutex;
  Device device;
  Loader loader = nullptr;
  std::map<const void*, Function> functions;  // by handle
  std::set<std::string> launched;
  std::string first_fault, last_fault;
};

// Holds the runtime's lock for as long as it lives.
class Locked {
 public:
  Locked();
  State* operator->() const { return &state_; }

 private:
  State& state_;
  std::lock_guard<std::recursive_mutex> lock_;
};

// Keeps an error for hipGetLastError, and returns it.
Status report(Status status);
Status report_fault(const std::string& message);

}  // namespace manygpu::emulator

// What every HIP call shares. There is one device.
#pragma once

#include <mutex>

#include "../code_object.h"
#include "../supervisor.h"

#define HIP_CALL MANYGPU_EXPORT Status
// Another name for a call of the same file, such as its form for a thread's own default stream.
#define HIP_ALIAS(other, name) MANYGPU_EXPORT [[gnu::alias(#name)]] decltype(name) other

namespace manygpu::emulator {

// hipError_t. The body of a call throws one to return it.
enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kInvalidPitch = 12,
  kInvalidSymbol = 13,
  kInvalidDirection = 21,
  kInvalidDeviceFunction = 98,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kUnsupportedLimit = 215,
  kContextInUse = 216,
  kFileNotFound = 301,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kLaunchFailure = 719,
  kCooperativeLaunchTooLarge = 720,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureUnjoined = 904,
  kCaptureImplicit = 906,
  kCapturedEvent = 907,
  kGraphUpdateFailure = 910,
  kUnknown = 999,
};

// Never destroyed: libraries call the runtime as the process exits.
template <class T>
T& the() {
  static T& one = *new T;
  return one;
}

// Holds back the calls of other threads.
std::unique_lock<std::recursive_mutex> lock_runtime();
// Its settings are there from the first call on.
inline Device& device() { return the<Device>(); }

Status run_call(void (*body)(const void*), const void* state);

// Runs a call's body under the lock. It may throw a Status, or a Fault to be reported.
template <class Body>
Status api(const Body& body) {
  return run_call([](const void* state) { (*static_cast<const Body*>(state))(); }, &body);
}

inline void require(bool holds, Status otherwise = kInvalidValue) {
  if (!holds) throw otherwise;
}

// What a caller's pointer points to.
template <class T>
T& at(T* pointer) {
  require(pointer);
  return *pointer;
}

inline void require_device(int ordinal) { require(ordinal == 0, kInvalidDevice); }

// A kernel's fault is also the result of the next call that waits for the device.
void synchronise();
// The same, for work that failed after its own call had returned.
void fail_later(Status status);
// The launch was refused, which is a finding unless the program asks for the error.
void note_refusal(Fault fault, bool is_returned);
void forget_loaded_code();
bool is_linked_to_hip_6();

// Objects whose addresses are the program's handles.
template <class T>
class Handles {
 public:
  T* add(T object = {}) {
    auto owner = std::make_unique<T>(std::move(object));
    T* handle = owner.get();
    return (objects_[handle] = std::move(owner)).get();
  }
  bool has(const T* handle) const { return objects_.contains(handle); }
  T& operator[](const T* handle) const {
    require(has(handle), kInvalidHandle);
    return *objects_.at(handle);
  }
  void remove(const T* handle) { require(objects_.erase(handle), kInvalidHandle); }
  const auto& all() const { return objects_; }

 private:
  std::map<const T*, std::unique_ptr<T>> objects_;
};

template <class T>
Handles<T>& handles() {
  return the<Handles<T>>();
}

}  // namespace manygpu::emulator

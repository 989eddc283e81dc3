// Allocation, copies and synchronisation.
#include "state.h"

namespace manygpu::emulator {
namespace {

// hipMemcpyKind
enum Direction : int { kHostToDevice = 1, kDeviceToHost = 2, kDeviceToDevice = 3 };

bool is_allocated(const void* start, size_t size) {
  return Locked()->device.memory.is_allocated(start, size);
}

}  // namespace

MANYGPU_EXPORT Status hipMalloc(void** start, size_t size) {
  *start = size ? Locked()->device.memory.allocate(size) : nullptr;
  return report(*start || !size ? kSuccess : kOutOfMemory);
}

MANYGPU_EXPORT Status hipMallocManaged(void** start, size_t size, unsigned) {
  return hipMalloc(start, size);
}

MANYGPU_EXPORT Status hipFree(void* start) {
  return report(!start || Locked()->device.memory.release(start) ? kSuccess : kInvalidValue);
}

MANYGPU_EXPORT Status hipMemcpy(void* to, const void* from, size_t size, Direction direction) {
  if (size == 0) return kSuccess;
  const bool to_device = direction == kHostToDevice || direction == kDeviceToDevice;
  const bool from_device = direction == kDeviceToHost || direction == kDeviceToDevice;
  if ((to_device && !is_allocated(to, size)) || (from_device && !is_allocated(from, size))) {
    return report(kInvalidValue);
  }
  std::memmove(to, from, size);
  return kSuccess;
}

MANYGPU_EXPORT Status hipMemset(void* start, int byte, size_t size) {
  if (size == 0) return kSuccess;
  if (!is_allocated(start, size)) return report(kInvalidValue);
  std::memset(start, byte, size);
  return kSuccess;
}

MANYGPU_EXPORT Status hipMemcpyAsync(void* to, const void* from, size_t size, Direction direction,
                                     void*) {
  return hipMemcpy(to, from, size, direction);
}

MANYGPU_EXPORT Status hipMemsetAsync(void* start, int byte, size_t size, void*) {
  return hipMemset(start, byte, size);
}

// Code that checks only these still hears of a fault, until someone takes it.
MANYGPU_EXPORT Status hipDeviceSynchronize() {
  return report(Locked()->first_fault.empty() ? kSuccess : kLaunchFailure);
}

MANYGPU_EXPORT Status hipStreamSynchronize(void*) { return hipDeviceSynchronize(); }

}  // namespace manygpu::emulator

// Questions about the device.
#include "state.h"

namespace manygpu::emulator {
namespace {

// Few, so that a kernel which sizes its grid by them loops even over a small input.
constexpr u32 kComputeUnits = 4;
constexpr u64 kMemory = u64{1} << 30;

// Offsets into hipDeviceProp_tR0600, and values of hipDeviceAttribute_t, in ROCm 6.4 and 7.2.
constexpr size_t kPropertiesSize = 1472, kMemoryOffset = 288, kArchitectureOffset = 1160;

struct Property {
  size_t offset;
  int attribute;
  u32 value;
};

std::vector<Property> properties_of(const Device& device) {
  const auto minor = u32(device.name[device.name.size() - 2] - '0');
  return {
      {296, 74, device.shared_memory},   // sharedMemPerBlock
      {304, 71, 65536},                  // regsPerBlock
      {308, 87, device.wave_size},       // warpSize
      {320, 56, Device::kMaxBlockSize},  // maxThreadsPerBlock
      {324, 26, Device::kMaxBlockSize},  // maxThreadsDim
      {328, 27, Device::kMaxBlockSize},
      {332, 28, Device::kMaxBlockSize},
      {336, 29, Device::kMaxGrid.x},  // maxGridSize
      {340, 30, Device::kMaxGrid.y},
      {344, 31, Device::kMaxGrid.z},
      {360, 23, u32(Isa::of(device.name).major)},
      {364, 61, minor},
      {388, 63, kComputeUnits},             // multiProcessorCount
      {624, 57, 2048},                      // maxThreadsPerMultiProcessor
      {696, 75, device.shared_memory},      // sharedMemPerBlockOptin
      {1416, 10002, device.shared_memory},  // maxSharedMemoryPerMultiProcessor
  };
}

Status check_device(int index) {
  return report(!Locked()->loader ? kNoDevice : index == 0 ? kSuccess : kInvalidDevice);
}

}  // namespace

MANYGPU_EXPORT Status hipInit(unsigned) { return check_device(0); }
MANYGPU_EXPORT Status hipSetDevice(int index) { return check_device(index); }

MANYGPU_EXPORT Status hipGetDevice(int* index) {
  *index = 0;
  return check_device(0);
}

MANYGPU_EXPORT Status hipGetDeviceCount(int* count) {
  *count = Locked()->loader != nullptr;
  return check_device(0);
}

MANYGPU_EXPORT Status hipGetDevicePropertiesR0600(u8* properties, int index) {
  if (const Status status = check_device(index)) return status;
  const Locked state;
  const std::string& name = state->device.name_with_settings;
  std::memset(properties, 0, kPropertiesSize);
  ("emulated " + name).copy(reinterpret_cast<char*>(properties), 255);
  name.copy(reinterpret_cast<char*>(properties + kArchitectureOffset), 255);
  store_as<u64>(properties + kMemoryOffset, kMemory);
  for (const Property& property : properties_of(state->device)) {
    store_as(properties + property.offset, property.value);
  }
  return kSuccess;
}

MANYGPU_EXPORT Status hipDeviceGetAttribute(int* value, int attribute, int index) {
  if (const Status status = check_device(index)) return status;
  for (const Property& property : properties_of(Locked()->device)) {
    if (property.attribute != attribute) continue;
    *value = property.value;
    return kSuccess;
  }
  return report(kInvalidValue);
}

MANYGPU_EXPORT Status hipMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kMemory;
  return check_device(0);
}

}  // namespace manygpu::emulator

// Questions about the device, its limits, and contexts.
#include <cstdio>

#include "work.h"

namespace manygpu::emulator {
namespace {

// Offsets into hipDeviceProp_tR0600, and values of hipDeviceAttribute_t, in ROCm 6 and 7.
constexpr size_t kPropertiesSize = 1472, kUuidOffset = 256, kMemoryOffset = 288;
constexpr size_t kArchitectureOffset = 1160;
constexpr int kNone = -1, kVersion6 = 60443484, kVersion7 = 70253211;
constexpr char kUuid[] = "manygpu emulator";

struct Property {
  int offset, attribute;
  u32 value;
};

// Those that are not listed are 0, as for surfaces.
std::vector<Property> properties() {
  const Device& gpu = device();
  const u32 lds = gpu.shared_memory, threads = Device::kMaxBlockSize, units = Device::kComputeUnits;
  const u32 side = has_textures() ? kLargestTexture : 0;
  return {
      {296, 74, lds},            // sharedMemPerBlock
      {304, 71, 65536},          // regsPerBlock
      {308, 87, gpu.wave_size},  // warpSize
      {312, 58, 0x7fffffff},     // memPitch
      {320, 56, threads},        // maxThreadsPerBlock
      {324, 26, threads},        // maxThreadsDim
      {328, 27, threads},
      {332, 28, threads},
      {336, 29, Device::kMaxGrid.x},  // maxGridSize
      {340, 30, Device::kMaxGrid.y},
      {344, 31, Device::kMaxGrid.z},
      {348, 5, 1000000},      // clockRate
      {352, 83, 0x7fffffff},  // totalConstMem
      {360, 23, u32(Isa::of(gpu.name).major)},
      {364, 61, u32(gpu.name[gpu.name.size() - 2] - '0')},  // minor
      {368, 81, 256},                                       // textureAlignment
      {376, 82, 256},                                       // texturePitchAlignment
      {384, 12, 1},                                         // deviceOverlap
      {388, 63, units},                                     // multiProcessorCount
      {400, 3, 1},                                          // canMapHostMemory
      {408, 39, side},                                      // maxTexture1D
      {416, 41, side * side},                               // maxTexture1DLinear
      {420, 43, side},                                      // maxTexture2D
      {424, 44, side},
      {576, 8, 1},                         // concurrentKernels
      {600, 2, 1},                         // asyncEngineCount
      {604, 85, 1},                        // unifiedAddressing
      {608, 60, 1000000},                  // memoryClockRate
      {612, 59, 256},                      // memoryBusWidth
      {616, 19, 4 << 20},                  // l2CacheSize
      {624, 57, Device::kThreadsPerUnit},  // maxThreadsPerMultiProcessor
      {628, 78, 1},                        // streamPrioritiesSupported
      {632, 14, 1},                        // globalL1CacheSupported
      {636, 20, 1},                        // localL1CacheSupported
      {640, 76, lds},                      // sharedMemPerMultiprocessor
      {648, 72, 65536},                    // regsPerMultiprocessor
      {652, 24, 1},                        // managedMemory
      {676, 9, 1},                         // concurrentManagedAccess
      {684, 4, 1},                         // canUseHostPointerForRegisteredMem
      {688, 10, 1},                        // cooperativeLaunch
      {696, 75, lds},                      // sharedMemPerBlockOptin
      {712, 25, Device::kBlocksPerUnit},   // maxBlocksPerMultiProcessor
      {728, 90, 1},                        // hostRegisterSupported
      {744, 88, 1},                        // memoryPoolsSupported
      {1416, 10002, lds},                  // maxSharedMemoryPerMultiProcessor
      {1424, 10000, 1000000},              // clockInstructionRate
      {1428, kNone, 0x97ff},               // arch: atomics, doubles, votes, ...
      {kNone, 84, 0x7fffffff},             // TotalGlobalMem
      {kNone, 10014, has_textures()},      // ImageSupport
      {kNone, 10015, units},               // PhysicalMultiProcessorCount
      {kNone, 10016, 1},                   // FineGrainSupport
      {kNone, 10017, 100000},              // WallClockRate
      {kNone, 10018, 1},                   // NumberOfXccs
      {kNone, 10019, 256},                 // MaxAvailableVgprsPerThread
  };
}

// What a program may set and read back, though it changes nothing here.
struct Preferences {
  u32 flags = 0;
  int cache = 0, banks = 1;
};

thread_local std::vector<void*> contexts;

template <class T>
Status answer(T* to, std::type_identity_t<T> value, int ordinal = 0) {
  return api([&] { require_device(ordinal), at(to) = value; });
}

Status check_ordinal(int ordinal) {
  return api([&] { require_device(ordinal); });
}

size_t& limit(int which) {
  require(which >= 0 && which < 3, kUnsupportedLimit);
  return the<Limits>().values[which];
}

}  // namespace

HIP_CALL hipInit(u32 flags) {
  return api([&] { require(flags == 0); });
}
HIP_CALL hipDriverGetVersion(int* version) {
  return api([&] { at(version) = device().is_hip_6 ? kVersion6 : kVersion7; });
}
HIP_ALIAS(hipRuntimeGetVersion, hipDriverGetVersion);
HIP_CALL hipSetDevice(int ordinal) { return check_ordinal(ordinal); }
HIP_CALL hipGetDevice(int* ordinal) { return answer(ordinal, 0); }
HIP_ALIAS(hipCtxGetDevice, hipGetDevice);
HIP_CALL hipDeviceGet(int* handle, int ordinal) { return answer(handle, 0, ordinal); }
HIP_CALL hipChooseDeviceR0600(int* ordinal, const void*) { return answer(ordinal, 0); }

HIP_CALL hipGetDeviceCount(int* count) {
  if (count) *count = 0;
  return answer(count, 1);
}

HIP_CALL hipDeviceGetName(char* name, int size, int ordinal) {
  return api([&] {
    require_device(ordinal), require(name && size > 0);
    std::snprintf(name, size, "emulated %s", device().name_with_features.c_str());
  });
}

HIP_CALL hipGetDevicePropertiesR0600(char* to, int ordinal) {
  return api([&] {
    require_device(ordinal), require(to);
    std::memset(to, 0, kPropertiesSize);
    hipDeviceGetName(to, 256, 0);
    device().name_with_features.copy(to + kArchitectureOffset, 255);
    std::memcpy(to + kUuidOffset, kUuid, 16);
    store_as<u64>(to + kMemoryOffset, total_memory());
    for (const Property& property : properties()) {
      if (property.offset != kNone) store_as(to + property.offset, property.value);
    }
  });
}

HIP_CALL hipDeviceGetAttribute(int* value, int attribute, int ordinal) {
  return api([&] {
    require_device(ordinal);
    require((attribute >= 0 && attribute <= 92) || (attribute >= 10000 && attribute <= 10020));
    at(value) = 0;
    for (const Property& property : properties()) {
      if (property.attribute == attribute) *value = property.value;
    }
  });
}

HIP_CALL hipDeviceComputeCapability(int* major, int* minor, int ordinal) {
  const Status status = hipDeviceGetAttribute(major, 23, ordinal);
  return status ? status : hipDeviceGetAttribute(minor, 61, ordinal);
}

HIP_CALL hipDeviceGetUuid(char* uuid, int ordinal) {
  return api([&] { require_device(ordinal), std::memcpy(&at(uuid), kUuid, 16); });
}

HIP_CALL hipDeviceGetPCIBusId(char* text, int size, int ordinal) {
  return api([&] {
    require_device(ordinal), require(text && size > 0);
    std::snprintf(text, size, "0000:00:00.0");
  });
}

HIP_CALL hipDeviceGetByPCIBusId(int* ordinal, const char* text) {
  return api(
      [&] { require(text && std::string_view(text).starts_with("0000:00:00")), at(ordinal) = 0; });
}

HIP_CALL hipDeviceTotalMem(size_t* bytes, int ordinal) {
  return answer(bytes, total_memory(), ordinal);
}

HIP_CALL hipDeviceCanAccessPeer(int* can, int one, int other) {
  return answer(can, 0, one | other);
}
HIP_CALL hipDeviceEnablePeerAccess(int, u32) { return check_ordinal(kNone); }
HIP_CALL hipDeviceDisablePeerAccess(int) { return check_ordinal(kNone); }

HIP_CALL hipDeviceSynchronize() {
  return api([] { refuse_during_any_capture(kCaptureUnsupported), await_device(), synchronise(); });
}
HIP_ALIAS(hipCtxSynchronize, hipDeviceSynchronize);

HIP_CALL hipDeviceReset() {
  return api(
      [] { await_device(), device().memory.release_the_programs(), the<Preferences>() = {}; });
}

HIP_CALL hipDeviceGetLimit(size_t* value, int which) {
  return api([&] { at(value) = limit(which); });
}

HIP_CALL hipDeviceSetLimit(int which, size_t value) {
  return api([&] { require(which != 0 || value <= 128 << 10), limit(which) = value; });
}

HIP_CALL hipSetDeviceFlags(u32 flags) {
  return api([&] { require(flags < 32), the<Preferences>().flags = flags; });
}
HIP_CALL hipGetDeviceFlags(u32* flags) { return answer(flags, the<Preferences>().flags); }

HIP_CALL hipDeviceSetCacheConfig(int choice) { return answer(&the<Preferences>().cache, choice); }
HIP_CALL hipDeviceGetCacheConfig(int* choice) { return answer(choice, the<Preferences>().cache); }
HIP_CALL hipDeviceSetSharedMemConfig(int banks) { return answer(&the<Preferences>().banks, banks); }
HIP_CALL hipDeviceGetSharedMemConfig(int* banks) { return answer(banks, the<Preferences>().banks); }

// As in AMD's runtime, every context of a device is the same one.
HIP_CALL hipDevicePrimaryCtxRetain(void** context, int ordinal) {
  return answer(context, &device(), ordinal);
}
HIP_CALL hipDevicePrimaryCtxRelease(int ordinal) { return check_ordinal(ordinal); }

// AMD's runtime does no more in these, and programs ignore the errors.
HIP_ALIAS(hipDevicePrimaryCtxReset, hipDevicePrimaryCtxRelease);
HIP_CALL hipDevicePrimaryCtxSetFlags(int ordinal, u32) {
  return api([&] { require_device(ordinal), throw kContextInUse; });
}
HIP_CALL hipProfilerStart() {
  return api([] { throw kNotSupported; });
}
HIP_ALIAS(hipProfilerStop, hipProfilerStart);
HIP_ALIAS(hipCtxGetApiVersion, hipProfilerStart);

HIP_CALL hipDevicePrimaryCtxGetState(int ordinal, u32* flags, int* active) {
  return api(
      [&] { require_device(ordinal), at(flags) = the<Preferences>().flags, at(active) = 1; });
}

HIP_CALL hipCtxCreate(void** context, u32, int ordinal) {
  return api([&] { require_device(ordinal), contexts.push_back(at(context) = &device()); });
}

HIP_CALL hipCtxPushCurrent(void* context) {
  return api([&] { require(context == &device()), contexts.push_back(context); });
}

HIP_CALL hipCtxPopCurrent(void** context) {
  return api([&] {
    require(!contexts.empty());
    if (context) *context = contexts.back();
    contexts.pop_back();
  });
}

HIP_CALL hipCtxDestroy(void* context) {
  return api([&] { require(context == &device()); });
}

HIP_CALL hipCtxSetCurrent(void* context) {
  return api([&] { require(!context || context == &device()); });
}
HIP_CALL hipCtxGetCurrent(void** context) { return answer(context, &device()); }

HIP_ALIAS(hipCtxGetFlags, hipGetDeviceFlags);
HIP_ALIAS(hipCtxGetCacheConfig, hipDeviceGetCacheConfig);
HIP_ALIAS(hipCtxSetCacheConfig, hipDeviceSetCacheConfig);
HIP_ALIAS(hipCtxGetSharedMemConfig, hipDeviceGetSharedMemConfig);
HIP_ALIAS(hipCtxSetSharedMemConfig, hipDeviceSetSharedMemConfig);

HIP_CALL hipSetValidDevices(const int* ordinals, int count) {
  return api([&] {
    for (int each = 0; each < count; ++each) require_device(at(ordinals + each));
  });
}

}  // namespace manygpu::emulator

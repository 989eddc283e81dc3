#pragma once

#include <manygpu/catalog.h>

#include <cstdint>
#include <string_view>

namespace manygpu {

inline constexpr int kMaxDevices = 256;

struct Device {
  int index;
  arch::Family family;
  uint64_t capabilities;  // of the code that the runtime loads, which may be older than the GPU
  int warp_size;
  int compute_units;
  int shared_memory;  // the most that one block can get

  bool has(uint64_t wanted) const { return (capabilities & wanted) == wanted; }

  // This device, held to what another processor can do, so that it takes that one's paths.
  Device posing_as(std::string_view processor) const;
};

// Throws MANYGPU_NO_CODE unless this library was built for it.
const Device& open_device(int index);

}  // namespace manygpu

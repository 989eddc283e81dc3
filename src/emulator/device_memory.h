// The memory that kernels may touch. It is host memory, so a device address is a host address.
#pragma once

#include <map>

#include "numbers.h"

namespace manygpu::emulator {

struct Range {
  u64 start = 0;
  u64 size = 0;

  bool holds(u64 address, u64 bytes) const {
    return address - start <= size && bytes <= size - (address - start);
  }
};

void poison(void* start, u64 size);

class DeviceMemory {
 public:
  void* allocate(u64 size);
  bool release(void* start);

  // For what the runtime itself shows to a kernel: its arguments and its code object.
  void map(const void* start, u64 size);
  void unmap(const void* start);

  bool confine(u64 start, u64 size);
  bool is_allocated(const void* start, u64 size) const;

  // The reachable range that holds these bytes; a fault if there is none.
  Range reach(u64 address, u64 bytes) const;

 private:
  struct Region {
    Range whole;
    Range reachable;
    bool owned;
  };

  const Region* at_or_before(u64 address) const;

  std::map<u64, Region> regions_;
};

}  // namespace manygpu::emulator

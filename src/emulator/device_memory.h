// The memory that kernels may touch. It is host memory, so a device address is a host address.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "fault.h"

namespace manygpu::emulator {

struct Range {
  u64 start = 0;
  u64 size = 0;

  bool holds(u64 address, u64 bytes) const {
    return address - start <= size && bytes <= size - (address - start);
  }
};

void poison(void* start, u64 size);

// Where an address of this process is in the file that it was loaded from, if there is one.
struct HostPlace {
  std::string file;
  u64 offset;
};

HostPlace locate(const void* address);

enum class Memory : u8 {
  device,
  managed,
  pinned,
  registered,  // the program's own
  graph,       // an allocation node's, which every launch of the graph uses again
  runtime,     // code objects, arguments and the like
};

// Return addresses in the program, the innermost first.
using Callers = std::array<void*, 6>;

Callers callers();
// A line for each call: its address in a file, and that file.
std::string in_files(const Callers& callers);

struct Region {
  Range whole;
  Range reachable;
  Memory kind;
  bool owned = false;
  bool freed = false;
  u32 flags = 0;
  const void* pool = nullptr;
  u64 serial = 0;
  Callers allocated_by = {}, freed_by = {};
};

class DeviceMemory {
 public:
  // No address is given out twice, so a use after free is always seen.
  void* allocate(u64 size, Memory kind, u32 flags = 0, const void* pool = nullptr,
                 u64 alignment = 4096);
  void release(const void* start);
  // For a graph's allocation, which keeps its address when it is freed.
  void revive(const void* start);
  void release_the_programs();

  // For memory that someone else owns.
  void map(const void* start, u64 size, Memory kind = Memory::runtime, u32 flags = 0);
  void unmap(const void* start);

  bool confine(u64 start, u64 size);
  // It may have been freed.
  std::optional<Region> find(const void* address) const;
  // Also true between two allocations, where none of the program's own memory can be.
  bool is_among_allocations(const void* address) const {
    return u64(address) >= kFirstAddress && u64(address) < next_;
  }
  u64 used() const { return used_; }

  // The reachable range that holds these bytes; a fault if there is none. The last `spare` of them
  // need not be in it.
  Range reach(u64 address, u64 bytes, u64 spare = 0) const;

 private:
  static constexpr u64 kFirstAddress = u64{0x2000} << 32;  // far from where Linux puts anything

  const Region* at_or_before(u64 address) const;
  const Region* nearest(u64 address) const;

  mutable std::mutex mutex_;
  std::map<u64, Region> regions_;
  std::deque<u64> freed_;
  u64 next_ = kFirstAddress;
  u64 used_ = 0;
  u64 allocations_ = 0;
};

}  // namespace manygpu::emulator

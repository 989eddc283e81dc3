#include "device_memory.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unwind.h>

#include <climits>
#include <cstdlib>

#include "eights.h"

namespace manygpu::emulator {
namespace {

constexpr u64 kPage = 4096;
constexpr size_t kRememberedFrees = 100'000;
// The first allocations lie this far apart. All cannot, as Linux limits the number of mappings.
constexpr u64 kNear = 1 << 24, kSpreadAllocations = 16'384;

// The gap keeps an overrun from landing in the next allocation.
u64 with_gap(u64 size) { return (size + 4 * kPage) / kPage * kPage; }

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

Fault fault_near(const Region& region, u64 address, u64 bytes) {
  const i64 offset = address - region.reachable.start;
  const char* problem = region.freed ? "are used after it was freed" : "are out of bounds";
  Fault fault{formatted("%lu bytes at offset %ld of an allocation of %lu bytes %s", bytes, offset,
                        region.reachable.size, problem),
              region.freed ? "use-after-free" : kOutOfBounds};
  fault.add("allocation_address", region.reachable.start);
  fault.add("allocation_size", region.reachable.size);
  fault.add("allocation_offset", offset);
  fault.add("allocated_by", in_files(region.allocated_by));
  fault.add("freed_by", in_files(region.freed_by));
  return fault;
}

}  // namespace

Callers callers() {
  struct Found {
    Callers addresses = {};
    size_t count = 0;
  } found;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* state) {
        Found& found = *static_cast<Found*>(state);
        char* address = reinterpret_cast<char*>(_Unwind_GetIP(frame));
        if (address < __ehdr_start || address >= __etext) found.addresses[found.count++] = address;
        return found.count == found.addresses.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &found);
  return found.addresses;
}

std::string in_files(const Callers& callers) {
  std::string lines;
  for (const void* address : callers) {
    const auto [file, offset] = locate(address);
    if (!file.empty()) lines += formatted("%lu %s\n", offset - 1, file.c_str());
  }
  return lines;
}

HostPlace locate(const void* address) {
  Dl_info info;
  link_map* object = nullptr;
  if (!dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP)) return {};
  char path[PATH_MAX];
  if (!realpath(*object->l_name ? object->l_name : "/proc/self/exe", path)) return {};
  return {path, u64(address) - object->l_addr};
}

void poison(void* start, u64 size) {
  auto* bytes = static_cast<u8*>(start);
  const Eight pattern = Eight{} + kPoison;
  for (; size >= sizeof pattern; size -= sizeof pattern, bytes += sizeof pattern)
    store_as(bytes, pattern);
  if (size) std::memcpy(bytes, &pattern, size);
}

void* DeviceMemory::allocate(u64 size, Memory kind, u32 flags, const void* pool, u64 alignment) {
  if (size >> 44) return nullptr;
  const std::lock_guard lock(mutex_);
  next_ = (next_ + alignment - 1) / alignment * alignment;
  void* start = mmap(reinterpret_cast<void*>(next_), with_gap(size), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  next_ += with_gap(size) + (allocations_ < kSpreadAllocations ? kNear : 0);
  if (size >> 22) madvise(start, size, MADV_HUGEPAGE);  // poison fills every page anyway
  const Range range{u64(start), size};
  Region& region = regions_[range.start] = {range, range, kind, true, false, flags, pool};
  if (kind == Memory::runtime) return start;
  poison(start, size + 64);  // a widened scalar load may read a little further
  region.serial = ++allocations_;
  region.allocated_by = callers();
  used_ += size;
  return start;
}

void DeviceMemory::release(const void* start) {
  const std::lock_guard lock(mutex_);
  Region& region = regions_.at(u64(start));
  region.freed = true;
  region.freed_by = callers();
  if (region.kind == Memory::graph) return;
  munmap(const_cast<void*>(start), with_gap(region.whole.size));
  if (region.kind != Memory::runtime) used_ -= region.whole.size;
  freed_.push_back(u64(start));
  if (freed_.size() > kRememberedFrees) {
    if (const auto oldest = regions_.find(freed_.front());
        oldest != regions_.end() && oldest->second.freed) {
      regions_.erase(oldest);
    }
    freed_.pop_front();
  }
}

void DeviceMemory::revive(const void* start) {
  if (!start) return;
  const std::lock_guard lock(mutex_);
  Region& region = regions_.at(u64(start));
  region.freed = false;
  region.freed_by = {};
  poison(const_cast<void*>(start), region.whole.size);
}

void DeviceMemory::release_the_programs() {
  std::vector<u64> starts;
  for (const auto& [start, region] : regions_) {
    if (region.owned && !region.freed && region.kind == Memory::device) starts.push_back(start);
  }
  for (const u64 start : starts) release(reinterpret_cast<void*>(start));
}

void DeviceMemory::map(const void* start, u64 size, Memory kind, u32 flags) {
  const std::lock_guard lock(mutex_);
  const Range range{u64(start), size};
  Region& region = regions_[range.start] = {range, range, kind, false, false, flags};
  if (kind == Memory::registered) region.allocated_by = callers();
}

void DeviceMemory::unmap(const void* start) {
  const std::lock_guard lock(mutex_);
  regions_.erase(u64(start));
}

const Region* DeviceMemory::at_or_before(u64 address) const {
  auto after = regions_.upper_bound(address);
  return after == regions_.begin() ? nullptr : &(--after)->second;
}

// The allocation that a stray address most likely came from.
const Region* DeviceMemory::nearest(u64 address) const {
  const Region* before = at_or_before(address);
  if (before && before->whole.holds(address, 1)) return before;
  const u64 past = before ? address - before->whole.start - before->whole.size : kNear;
  // Beside a part of the program's own memory there are its other variables.
  const auto reach_of = [](const Region& region) {
    return region.owned ? kNear : region.kind == Memory::registered ? kPage : 0;
  };
  const auto after = regions_.upper_bound(address);
  if (after != regions_.end() && after->first - address < std::min(past, reach_of(after->second))) {
    return &after->second;
  }
  return before && past < reach_of(*before) ? before : nullptr;
}

bool DeviceMemory::confine(u64 start, u64 size) {
  const std::lock_guard lock(mutex_);
  const Region* region = at_or_before(start);
  if (!region || region->freed || !region->whole.holds(start, size)) return false;
  regions_[region->whole.start].reachable = {start, size};
  return true;
}

std::optional<Region> DeviceMemory::find(const void* address) const {
  const std::lock_guard lock(mutex_);
  const Region* region = at_or_before(u64(address));
  if (!region || !region->whole.holds(u64(address), 1)) return std::nullopt;
  return *region;
}

Range DeviceMemory::reach(u64 address, u64 bytes, u64 spare) const {
  const std::lock_guard lock(mutex_);
  const Region* region = at_or_before(address);
  if (region && !region->freed && region->reachable.holds(address, bytes - spare)) {
    return region->reachable;
  }
  if ((region = nearest(address))) throw fault_near(*region, address, bytes);
  throw Fault{formatted("%lu bytes at address %#lx are out of bounds: no allocation is there",
                        bytes, address),
              kOutOfBounds};
}

}  // namespace manygpu::emulator

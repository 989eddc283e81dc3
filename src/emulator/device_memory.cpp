#include "device_memory.h"

#include <cstdlib>

#include "fault.h"

namespace manygpu::emulator {

void poison(void* start, u64 size) {
  auto* bytes = static_cast<u8*>(start);
  const u32 pattern[8] = {kPoison, kPoison, kPoison, kPoison, kPoison, kPoison, kPoison, kPoison};
  for (; size >= sizeof pattern; size -= sizeof pattern, bytes += sizeof pattern) {
    std::memcpy(bytes, pattern, sizeof pattern);
  }
  if (size) std::memcpy(bytes, pattern, size);
}

void* DeviceMemory::allocate(u64 size) {
  constexpr u64 kAlignment = 256;
  // The gap keeps an overrun from landing in the next allocation.
  constexpr u64 kGap = 4096;
  if (size >> 47) return nullptr;
  const u64 padded = (size + kGap) / kAlignment * kAlignment;
  void* start = std::aligned_alloc(kAlignment, padded);
  if (!start) return nullptr;
  poison(start, padded);
  const Range range{u64(start), size};
  regions_[range.start] = {range, range, true};
  return start;
}

bool DeviceMemory::release(void* start) {
  const auto found = regions_.find(u64(start));
  if (found == regions_.end() || !found->second.owned) return false;
  regions_.erase(found);
  std::free(start);
  return true;
}

void DeviceMemory::map(const void* start, u64 size) {
  const Range range{u64(start), size};
  regions_[range.start] = {range, range, false};
}

void DeviceMemory::unmap(const void* start) { regions_.erase(u64(start)); }

const DeviceMemory::Region* DeviceMemory::at_or_before(u64 address) const {
  auto after = regions_.upper_bound(address);
  return after == regions_.begin() ? nullptr : &(--after)->second;
}

bool DeviceMemory::confine(u64 start, u64 size) {
  const Region* region = at_or_before(start);
  if (!region || !region->whole.holds(start, size)) return false;
  regions_[region->whole.start].reachable = {start, size};
  return true;
}

bool DeviceMemory::is_allocated(const void* start, u64 size) const {
  const Region* region = at_or_before(u64(start));
  return region && region->whole.holds(u64(start), size);
}

Range DeviceMemory::reach(u64 address, u64 bytes) const {
  const Region* region = at_or_before(address);
  if (region && region->reachable.holds(address, bytes)) return region->reachable;
  constexpr u64 kNear = 1 << 20;
  if (region && address - region->whole.start < region->whole.size + kNear) {
    fail("%lu bytes at offset %ld of an allocation of %lu bytes are out of bounds", bytes,
         i64(address - region->reachable.start), region->reachable.size);
  }
  fail("%lu bytes at address %#lx are out of bounds: no allocation is there", bytes, address);
}

}  // namespace manygpu::emulator

// Allocation, and questions about pointers.
#include "memory.h"

#include <unistd.h>

#include "work.h"

namespace manygpu::emulator {
namespace {

// hipMemoryType
int type_of(const Region& region) {
  if (region.kind == Memory::pinned || region.kind == Memory::registered) return 1;
  return region.kind == Memory::managed ? 3 : 2;
}

struct PointerAttributes {
  int type, device;
  const void *device_pointer, *host_pointer;
  int is_managed;
  u32 flags;
};

Region known_region(const void* address) {
  const auto region = region_at(address);
  require(region.has_value());
  return *region;
}

Status allocate_into(void** start, size_t size, Memory kind, u32 flags = 0) {
  return api([&] {
    at(start) = nullptr;
    refuse_unless_capture_is_relaxed();
    *start = allocate(size, kind, flags);
  });
}

Status check_advice(const void* start, size_t size) {
  return api([&] { require(size && known_region(start).whole.holds(u64(start), size)); });
}

// On a GPU the address may be another allocation's by now, and that one would be freed.
void refuse_second_free(const void* start) {
  const auto region = device().memory.find(start);
  if (!region || !region->freed) return;
  try {
    device().memory.reach(u64(start), 1);
  } catch (Fault& fault) {
    fault.message = formatted("an allocation of %lu bytes is freed twice", region->whole.size);
    report_finding(fault);
  }
  throw kInvalidValue;
}

}  // namespace

// Half of the host's, since all of it is the host's.
u64 total_memory() {
  static const u64 total = u64(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2 >> 20 << 20;
  return total;
}

void* allocate(size_t size, Memory kind, u32 flags, const void* pool) {
  if (size == 0) return nullptr;
  require(size <= total_memory() - device().memory.used(), kOutOfMemory);
  void* start = device().memory.allocate(size, kind, flags, pool);
  require(start, kOutOfMemory);
  return start;
}

std::optional<Region> region_at(const void* address) {
  const auto region = device().memory.find(address);
  return region && !region->freed ? region : std::nullopt;
}

void release(void* start) {
  if (!start) return;
  refuse_second_free(start);
  const Region region = known_region(start);
  require(region.whole.start == u64(start) && region.owned && region.kind != Memory::runtime);
  if (region.pool) return_to_pool(region);
  device().memory.release(start);
}

HIP_CALL hipMalloc(void** start, size_t size) { return allocate_into(start, size, Memory::device); }

HIP_CALL hipExtMallocWithFlags(void** start, size_t size, u32 flags) {
  return allocate_into(start, size, Memory::device, flags);
}

HIP_CALL hipMallocManaged(void** start, size_t size, u32 flags) {
  return allocate_into(start, size, Memory::managed, flags);
}

HIP_CALL hipHostMalloc(void** start, size_t size, u32 flags) {
  return allocate_into(start, size, Memory::pinned, flags);
}
HIP_ALIAS(hipHostAlloc, hipHostMalloc);
HIP_CALL hipMallocHost(void** start, size_t size) { return hipHostMalloc(start, size, 0); }
HIP_ALIAS(hipMemAllocHost, hipMallocHost);

HIP_CALL hipMallocPitch(void** start, size_t* pitch, size_t width, size_t height) {
  return api([&] {
    refuse_unless_capture_is_relaxed();
    require(width >> 40 == 0 && (width == 0 || height < (u64{1} << 50) / width), kOutOfMemory);
    at(pitch) = (width + 255) / 256 * 256;
    at(start) = allocate(*pitch * height, Memory::device);
  });
}
HIP_ALIAS(hipMemAllocPitch, hipMallocPitch);

HIP_CALL hipMalloc3D(Pitched* to, Extent extent) {
  if (!to) return api([] { throw kInvalidValue; });
  to->width = extent.x, to->height = extent.y;
  return hipMallocPitch(&to->start, &to->pitch, extent.x, extent.y * extent.z);
}

HIP_CALL hipFree(void* start) {
  return api([&] {
    if (start) refuse_unless_capture_is_relaxed();
    await_device(), release(start);
  });
}
HIP_ALIAS(hipHostFree, hipFree);
HIP_ALIAS(hipFreeHost, hipFree);

HIP_CALL hipHostRegister(void* start, size_t size, u32 flags) {
  return api([&] {
    refuse_unless_capture_is_relaxed(), require(start && size);
    require(!region_at(start) && !region_at(static_cast<u8*>(start) + size - 1),
            kAlreadyRegistered);
    device().memory.map(start, size, Memory::registered, flags);
  });
}

HIP_CALL hipHostUnregister(void* start) {
  return api([&] {
    refuse_unless_capture_is_relaxed(), await_device();
    const auto region = region_at(start);
    require(region && region->kind == Memory::registered && region->whole.start == u64(start),
            kNotRegistered);
    device().memory.unmap(start);
  });
}

HIP_CALL hipHostGetDevicePointer(void** on_device, void* on_host, u32) {
  return api([&] { require(type_of(known_region(on_host)) != 2), at(on_device) = on_host; });
}

HIP_CALL hipHostGetFlags(u32* flags, void* start) {
  return api([&] { at(flags) = known_region(start).flags; });
}

HIP_CALL hipMemGetInfo(size_t* free, size_t* total) {
  return api([&] {
    if (free) *free = total_memory() - device().memory.used();
    if (total) *total = total_memory();
  });
}

HIP_CALL hipMemPtrGetInfo(void* start, size_t* size) {
  return api([&] { at(size) = start ? known_region(start).whole.size : 0; });
}

HIP_CALL hipMemGetAddressRange(u64* start, size_t* size, const void* address) {
  return api([&] {
    const auto region = region_at(address);
    require(region.has_value(), kNotFound);
    if (start) *start = region->whole.start;
    if (size) *size = region->whole.size;
  });
}

HIP_CALL hipPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  return api([&] {
    at(attributes) = {0, -2, nullptr, address, false, 0};
    if (const auto region = region_at(address)) {
      const int type = type_of(*region);
      *attributes = {type, 0, address, type == 2 ? nullptr : address, type == 3, region->flags};
    }
  });
}

// By hipPointer_attribute.
HIP_CALL hipPointerGetAttribute(void* value, int attribute, const void* address) {
  return api([&] {
    require(value);
    const Region region = known_region(address);
    switch (attribute) {
      case 1:
        return store_as(value, &device());
      case 2:
        return store_as<u32>(value, type_of(region));
      case 3:
        return store_as(value, address);
      case 4:
        return require(type_of(region) != 2), store_as(value, address);
      case 7:
        return store_as<u32>(value, region.serial);
      case 8:
        return store_as<u32>(value, region.kind == Memory::managed);
      case 9:
        return store_as<int>(value, 0);
      case 11:
        return store_as(value, region.whole.start);
      case 12:
        return store_as<u32>(value, region.whole.size);
      case 13:
        return store_as<u32>(value, 1);
      case 17:
        return store_as(value, region.pool);
    }
    lack("pointer attribute %d is unknown to the emulator", attribute);
  });
}

HIP_CALL hipDrvPointerGetAttributes(u32 count, const int* attributes, void** values,
                                    const void* address) {
  for (u32 each = 0; each < count; ++each) {
    if (const Status status = hipPointerGetAttribute(values[each], attributes[each], address)) {
      return status;
    }
  }
  return kSuccess;
}

// Managed memory never has to move, so advice about it is only checked.
HIP_CALL hipMemAdvise(const void* start, size_t size) { return check_advice(start, size); }
HIP_ALIAS(hipMemAdvise_v2, hipMemAdvise);
HIP_ALIAS(hipMemPrefetchAsync, hipMemAdvise);
HIP_ALIAS(hipMemPrefetchAsync_v2, hipMemAdvise);

HIP_CALL hipStreamAttachMemAsync(Stream*, const void* start, size_t size, u32) {
  return check_advice(start, size ? size : 1);
}

}  // namespace manygpu::emulator

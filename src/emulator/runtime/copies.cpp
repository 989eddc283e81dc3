// Copies and fills.
#include "work.h"

namespace manygpu::emulator {
namespace {

// hipMemcpyKind
enum Direction : int {
  kToDevice = 1,
  kToHost = 2,
  kOnDevice = 3,
  kByAddress = 4,
  kByEngine = 1024
};

struct DriverCopy {  // hip_Memcpy2D
  struct Side {
    size_t x, y;
    int type;  // hipMemoryType
    void *on_host, *on_device, *array;
    size_t pitch;

    Copy::Side side() const {
      return {
          type == 10 ? array : nullptr, {x, y, 0}, {type == 1 ? on_host : on_device, pitch, 0, 0}};
    }
  } from, to;
  size_t width, height;
};

// As in AMD's runtime, the addresses decide where memory is, whatever the direction says.
void check_bytes(const void* start, size_t size, bool must_be_known) {
  require(start);
  const auto region = device().memory.find(start);
  if (region && region->freed) device().memory.reach(u64(start), size);
  // A copy may run on from the part of a host buffer that is registered.
  if (region && region->kind == Memory::registered) return;
  require(region ? region->whole.holds(u64(start), size)
                 : !must_be_known && !device().memory.is_among_allocations(start));
}

u8* row_of(const Copy::Side& side, size_t y, size_t z) {
  const size_t row = (side.position.z + z) * side.memory.height + side.position.y + y;
  return static_cast<u8*>(side.memory.start) + row * side.memory.pitch + side.position.x;
}

Status submit(Stream* stream, const Work& work) {
  return api([&] { enqueue(stream, work); });
}

Status submit_and_wait(const Work& work) {
  return api([&] {
    refuse_during_any_capture(kCaptureImplicit);
    await(stream_of(nullptr)), synchronise(), perform(work);
  });
}

Copy rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
          size_t height, int direction) {
  return {{nullptr, {}, {const_cast<void*>(from), from_pitch, width, height}},
          {nullptr, {}, {to, to_pitch, width, height}},
          {width, height, 1},
          direction};
}

template <class Element>
Status fill(void* start, Element value, size_t count, Stream* stream) {
  return submit(stream, Fill{start, sizeof(Element), 1, 0, value, count});
}

}  // namespace

Copy Copy::linear(void* to, const void* from, size_t size, int direction) {
  return rows(to, size, from, size, size, 1, direction);
}

void perform(const Copy& copy) {
  const auto [width, height, depth] = copy.extent;
  const int direction = copy.direction;
  require((direction >= 0 && direction <= kByAddress) || direction == kByEngine, kInvalidDirection);
  if (copy.from.array || copy.to.array) lack("a copy of an array is unknown to the emulator");
  if (!width || !height || !depth) return;
  for (const Copy::Side* side : {&copy.from, &copy.to}) {
    require(side->memory.start);
    require(height * depth == 1 || width <= side->memory.pitch, kInvalidPitch);
    const u8* first = row_of(*side, 0, 0);
    check_bytes(first, row_of(*side, height - 1, depth - 1) + width - first, false);
  }
  // Anything else would be a pointer that the program never got from the runtime.
  require(direction == 0 || direction == kByAddress || region_at(row_of(copy.from, 0, 0)) ||
          region_at(row_of(copy.to, 0, 0)));
  for (size_t z = 0; z < depth; ++z) {
    for (size_t y = 0; y < height; ++y) {
      std::memmove(row_of(copy.to, y, z), row_of(copy.from, y, z), width);
    }
  }
}

void perform(const Fill& fill) {
  const size_t size = fill.element_size, bytes = fill.width * size;
  require(size == 1 || size == 2 || size == 4);
  if (!bytes || !fill.height) return;
  require(fill.height == 1 || bytes <= fill.pitch);
  check_bytes(fill.start, (fill.height - 1) * fill.pitch + bytes, true);
  for (size_t y = 0; y < fill.height; ++y) {
    u8* row = static_cast<u8*>(fill.start) + y * fill.pitch;
    if (size == 1) std::memset(row, fill.value, bytes);
    for (size_t at = 0; size > 1 && at < bytes; at += size) {
      size == 2 ? store_as<u16>(row + at, fill.value) : store_as(row + at, fill.value);
    }
  }
}

HIP_CALL hipMemcpy(void* to, const void* from, size_t size, int direction) {
  return submit_and_wait(Copy::linear(to, from, size, direction));
}
HIP_ALIAS(hipMemcpy_spt, hipMemcpy);

HIP_CALL hipMemcpyAsync(void* to, const void* from, size_t size, int direction, Stream* stream) {
  return submit(stream, Copy::linear(to, from, size, direction));
}
HIP_ALIAS(hipMemcpyAsync_spt, hipMemcpyAsync);

HIP_CALL hipMemcpyWithStream(void* to, const void* from, size_t size, int direction,
                             Stream* stream) {
  return api([&] {
    refuse_during_capture(stream_of(stream));
    enqueue(stream, Copy::linear(to, from, size, direction));
    await(stream_of(stream)), synchronise();
  });
}

HIP_CALL hipMemcpyDtoD(void* to, const void* from, size_t size) {
  return hipMemcpy(to, from, size, kOnDevice);
}
HIP_ALIAS(hipMemcpyHtoD, hipMemcpyDtoD);
HIP_ALIAS(hipMemcpyDtoH, hipMemcpyDtoD);

HIP_CALL hipMemcpyDtoDAsync(void* to, const void* from, size_t size, Stream* stream) {
  return hipMemcpyAsync(to, from, size, kOnDevice, stream);
}
HIP_ALIAS(hipMemcpyHtoDAsync, hipMemcpyDtoDAsync);
HIP_ALIAS(hipMemcpyDtoHAsync, hipMemcpyDtoDAsync);

HIP_CALL hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t size,
                            Stream* stream) {
  return api([&] {
    require_device(to_device | from_device);
    enqueue(stream, Copy::linear(to, from, size, kOnDevice));
  });
}

HIP_CALL hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t size) {
  return finished(hipMemcpyPeerAsync(to, to_device, from, from_device, size, nullptr));
}

HIP_CALL hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                     size_t height, int direction) {
  return submit_and_wait(rows(to, to_pitch, from, from_pitch, width, height, direction));
}
HIP_ALIAS(hipMemcpy2D_spt, hipMemcpy2D);

HIP_CALL hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                          size_t width, size_t height, int direction, Stream* stream) {
  return submit(stream, rows(to, to_pitch, from, from_pitch, width, height, direction));
}
HIP_ALIAS(hipMemcpy2DAsync_spt, hipMemcpy2DAsync);

HIP_CALL hipMemcpyParam2DAsync(const DriverCopy* copy, Stream* stream) {
  return api([&] {
    const auto& [from, to, width, height] = at(copy);
    enqueue(stream, Copy{from.side(), to.side(), {width, height, 1}, kByAddress});
  });
}

HIP_CALL hipMemcpyParam2D(const DriverCopy* copy) {
  return finished(hipMemcpyParam2DAsync(copy, nullptr));
}
HIP_ALIAS(hipDrvMemcpy2DUnaligned, hipMemcpyParam2D);

HIP_CALL hipMemcpy3DAsync(const Copy* copy, Stream* stream) {
  return api([&] { enqueue(stream, at(copy)); });
}
HIP_ALIAS(hipMemcpy3DAsync_spt, hipMemcpy3DAsync);
HIP_CALL hipMemcpy3D(const Copy* copy) { return finished(hipMemcpy3DAsync(copy, nullptr)); }
HIP_ALIAS(hipMemcpy3D_spt, hipMemcpy3D);

HIP_CALL hipMemcpyToSymbolAsync(const void* variable, const void* from, size_t size, size_t offset,
                                int direction, Stream* stream) {
  return api([&] {
    require(direction != kToHost, kInvalidDirection);
    enqueue(stream, Copy::linear(in_variable(variable, offset, size), from, size, direction));
  });
}
HIP_ALIAS(hipMemcpyToSymbolAsync_spt, hipMemcpyToSymbolAsync);

HIP_CALL hipMemcpyFromSymbolAsync(void* to, const void* variable, size_t size, size_t offset,
                                  int direction, Stream* stream) {
  return api([&] {
    require(direction != kToDevice, kInvalidDirection);
    enqueue(stream, Copy::linear(to, in_variable(variable, offset, size), size, direction));
  });
}
HIP_ALIAS(hipMemcpyFromSymbolAsync_spt, hipMemcpyFromSymbolAsync);

HIP_CALL hipMemcpyToSymbol(const void* variable, const void* from, size_t size, size_t offset,
                           int direction) {
  return finished(hipMemcpyToSymbolAsync(variable, from, size, offset, direction, nullptr));
}
HIP_ALIAS(hipMemcpyToSymbol_spt, hipMemcpyToSymbol);

HIP_CALL hipMemcpyFromSymbol(void* to, const void* variable, size_t size, size_t offset,
                             int direction) {
  return finished(hipMemcpyFromSymbolAsync(to, variable, size, offset, direction, nullptr));
}
HIP_ALIAS(hipMemcpyFromSymbol_spt, hipMemcpyFromSymbol);

HIP_CALL hipMemsetAsync(void* start, int value, size_t size, Stream* stream) {
  return fill<u8>(start, value, size, stream);
}
HIP_ALIAS(hipMemsetAsync_spt, hipMemsetAsync);
HIP_ALIAS(hipMemsetD8Async, hipMemsetAsync);
HIP_CALL hipMemset(void* start, int value, size_t size) {
  return finished(fill<u8>(start, value, size, {}));
}
HIP_ALIAS(hipMemset_spt, hipMemset);
HIP_ALIAS(hipMemsetD8, hipMemset);

HIP_CALL hipMemsetD16Async(void* start, u16 value, size_t count, Stream* stream) {
  return fill(start, value, count, stream);
}
HIP_CALL hipMemsetD16(void* start, u16 value, size_t count) {
  return finished(fill(start, value, count, {}));
}

HIP_CALL hipMemsetD32Async(void* start, u32 value, size_t count, Stream* stream) {
  return fill(start, value, count, stream);
}
HIP_CALL hipMemsetD32(void* start, u32 value, size_t count) {
  return finished(fill(start, value, count, {}));
}

HIP_CALL hipMemset2DAsync(void* start, size_t pitch, u32 value, size_t width, size_t height,
                          Stream* stream) {
  return submit(stream, Fill{start, 1, height, pitch, value, width});
}
HIP_ALIAS(hipMemset2DAsync_spt, hipMemset2DAsync);

HIP_CALL hipMemset2D(void* start, size_t pitch, u32 value, size_t width, size_t height) {
  return finished(hipMemset2DAsync(start, pitch, value, width, height, nullptr));
}
HIP_ALIAS(hipMemset2D_spt, hipMemset2D);

HIP_ALIAS(hipMemsetD2D8Async, hipMemset2DAsync);
HIP_ALIAS(hipMemsetD2D8, hipMemset2D);

HIP_CALL hipMemset3DAsync(Pitched to, u32 value, Extent extent, Stream* stream) {
  return api([&] {
    for (size_t z = 0; z < extent.z; ++z) {
      enqueue(stream,
              Fill{row_of({nullptr, {}, to}, 0, z), 1, extent.y, to.pitch, value, extent.x});
    }
  });
}
HIP_ALIAS(hipMemset3DAsync_spt, hipMemset3DAsync);

HIP_CALL hipMemset3D(Pitched to, u32 value, Extent extent) {
  return finished(hipMemset3DAsync(to, value, extent, nullptr));
}
HIP_ALIAS(hipMemset3D_spt, hipMemset3D);

HIP_CALL hipStreamWriteValue32(Stream* stream, void* to, u32 value, u32) {
  return fill(to, value, 1, stream);
}

HIP_CALL hipStreamWriteValue64(Stream* stream, u32* to, u64 value, u32) {
  const Status status = fill<u32>(to + 1, value >> 32, 1, stream);
  return status ? status : fill<u32>(to, value, 1, stream);
}

}  // namespace manygpu::emulator

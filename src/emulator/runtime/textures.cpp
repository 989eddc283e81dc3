// Arrays and texture objects, of one or two dimensions. An array is plain rows with no padding.
#include "../texture.h"
#include "work.h"

namespace manygpu::emulator {
namespace {

struct Array : Texels {};

struct Resource {  // hipResourceDesc
  enum Type : int { kArray, kMipmaps, kLinear, kPitched } type;
  void* start;
  ChannelFormat format;
  size_t width, height, pitch;  // of linear memory, only a width in bytes
};

void check_format(const ChannelFormat& format) {
  const int bits = format.bits[0], channels = format.channels();
  require((bits == 8 || bits == 16 || bits == 32) && channels != 3);
  require(u32(format.kind) < ChannelFormat::kFloat ||
          (format.kind == ChannelFormat::kFloat && bits > 8));
  for (int channel = 0; channel < channels; ++channel) require(format.bits[channel] == bits);
}

void require_textures() { require(has_textures(), kNotSupported); }

Texels texels_of(const Resource& resource) {
  const auto [type, start, format, width, height, pitch] = resource;
  if (type == Resource::kArray) return handles<Array>()[static_cast<Array*>(start)];
  require(start && (type == Resource::kLinear || type == Resource::kPitched));
  check_format(format);
  const u8* bytes = static_cast<u8*>(start);
  if (type == Resource::kLinear) return {bytes, format, width / format.bytes(), 1, width, false};
  require(height && height <= kLargestTexture && width <= pitch / format.bytes());
  return {bytes, format, width, height, pitch, true};
}

// `x` and `width` are in bytes.
Copy::Side part_of(const Array* handle, size_t x, size_t y, size_t width, size_t height) {
  const Array& array = handles<Array>()[handle];
  require(Range{0, array.pitch}.holds(x, width) && Range{0, array.height}.holds(y, height));
  return {nullptr, {x, y, 0}, {const_cast<u8*>(array.start), array.pitch, width, height}};
}

u8* run_in(const Array* handle, size_t x, size_t y) {
  const Array& array = handles<Array>()[handle];
  require(x < array.pitch && y < array.height);
  return const_cast<u8*>(array.start) + y * array.pitch + x;
}

}  // namespace

bool has_textures() {
  const Isa isa = Isa::of(device().name);
  return isa.major > 9 || !isa.architected_scratch;  // CDNA 3 and later have none
}

MANYGPU_EXPORT ChannelFormat hipCreateChannelDesc(int x, int y, int z, int w,
                                                  ChannelFormat::Kind kind) {
  return {{x, y, z, w}, kind};
}

HIP_CALL hipMallocArray(Array** array, const ChannelFormat* format, size_t width, size_t height,
                        u32) {
  return api([&] {
    refuse_unless_capture_is_relaxed(), require_textures(), check_format(at(format));
    require(array && width && width <= kLargestTexture && height <= kLargestTexture);
    const size_t rows = std::max<size_t>(height, 1), pitch = width * format->bytes();
    const auto* start = static_cast<u8*>(allocate(rows * pitch, Memory::device));
    *array = handles<Array>().add({{start, *format, width, rows, pitch, height != 0}});
  });
}

HIP_CALL hipFreeArray(Array* array) {
  return api([&] {
    refuse_unless_capture_is_relaxed();
    await_device(), release(const_cast<u8*>(handles<Array>()[array].start));
    handles<Array>().remove(array);
  });
}

HIP_CALL hipGetChannelDesc(ChannelFormat* format, const Array* array) {
  return api([&] { at(format) = handles<Array>()[array].format; });
}

HIP_CALL hipMemcpy2DToArrayAsync(Array* to, size_t x, size_t y, void* from, size_t pitch,
                                 size_t width, size_t height, int direction, Stream* stream) {
  return api([&] {
    const Copy::Side rows{nullptr, {}, {from, pitch, width, height}};
    enqueue(stream, Copy{rows, part_of(to, x, y, width, height), {width, height, 1}, direction});
  });
}
HIP_ALIAS(hipMemcpy2DToArrayAsync_spt, hipMemcpy2DToArrayAsync);

HIP_CALL hipMemcpy2DToArray(Array* to, size_t x, size_t y, void* from, size_t pitch, size_t width,
                            size_t height, int direction) {
  return finished(
      hipMemcpy2DToArrayAsync(to, x, y, from, pitch, width, height, direction, nullptr));
}
HIP_ALIAS(hipMemcpy2DToArray_spt, hipMemcpy2DToArray);

HIP_CALL hipMemcpy2DFromArrayAsync(void* to, size_t pitch, const Array* from, size_t x, size_t y,
                                   size_t width, size_t height, int direction, Stream* stream) {
  return api([&] {
    const Copy::Side rows{nullptr, {}, {to, pitch, width, height}};
    enqueue(stream, Copy{part_of(from, x, y, width, height), rows, {width, height, 1}, direction});
  });
}
HIP_ALIAS(hipMemcpy2DFromArrayAsync_spt, hipMemcpy2DFromArrayAsync);

HIP_CALL hipMemcpy2DFromArray(void* to, size_t pitch, const Array* from, size_t x, size_t y,
                              size_t width, size_t height, int direction) {
  return finished(
      hipMemcpy2DFromArrayAsync(to, pitch, from, x, y, width, height, direction, nullptr));
}
HIP_ALIAS(hipMemcpy2DFromArray_spt, hipMemcpy2DFromArray);

HIP_CALL hipMemcpyToArray(Array* to, size_t x, size_t y, const void* from, size_t size,
                          int direction) {
  return finished(
      api([&] { enqueue(nullptr, Copy::linear(run_in(to, x, y), from, size, direction)); }));
}

HIP_CALL hipMemcpyFromArray(void* to, const Array* from, size_t x, size_t y, size_t size,
                            int direction) {
  return finished(
      api([&] { enqueue(nullptr, Copy::linear(to, run_in(from, x, y), size, direction)); }));
}
HIP_ALIAS(hipMemcpyFromArray_spt, hipMemcpyFromArray);

HIP_CALL hipCreateTextureObject(Texture** handle, const Resource* resource, const Sampling* given,
                                const void* view) {
  return api([&] {
    require_textures(), require(handle);
    const Texels texels = texels_of(at(resource));
    Sampling sampling = at(given);
    const bool is_float = texels.format.kind == ChannelFormat::kFloat;
    sampling.gives_fractions &= !is_float;
    require(texels.width && (!sampling.gives_fractions || texels.format.bits[0] < 32));
    if (view || sampling.is_srgb ||
        (sampling.is_linear && !is_float && !sampling.gives_fractions)) {
      lack("a texture with a view, sRGB or filtered integers is unknown to the emulator");
    }
    for (Sampling::Edge& edge : sampling.edges) {
      if (!sampling.has_unit_coordinates && edge != Sampling::kBorder) edge = Sampling::kClamp;
    }
    Texture& texture =
        *new (allocate(sizeof(Texture), Memory::device)) Texture{{}, {}, texels, sampling};
    store_as(texture.image, &texture);
    texture.image[2] = (texels.height - 1) << 14;
    texture.image[3] = Texture::kMark;
    texture.image[10] = texels.width;
    texture.sampler[0] = !sampling.has_unit_coordinates << 15;
    texture.sampler[2] = !!sampling.is_linear << 20;
    *handle = &texture;
  });
}

HIP_CALL hipDestroyTextureObject(Texture* texture) {
  return api([&] { await_device(), release(texture); });
}

}  // namespace manygpu::emulator

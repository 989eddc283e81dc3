// A texture object. Only the emulator reads its descriptors, so they have a layout of its own, but
// for the few fields that AMD's device library takes out of them.
#pragma once

#include "numbers.h"

namespace manygpu::emulator {

struct ChannelFormat {  // hipChannelFormatDesc
  enum Kind : int { kSigned, kUnsigned, kFloat };

  int bits[4];
  Kind kind;

  int channels() const { return !!bits[0] + !!bits[1] + !!bits[2] + !!bits[3]; }
  u32 bytes() const { return channels() * bits[0] / 8; }
};

struct Texels {
  const u8* start;
  ChannelFormat format;
  u64 width, height, pitch;
  bool is_2d;  // which a texture of one row may be
};

struct Sampling {  // the start of hipTextureDesc
  enum Edge : int { kWrap, kClamp, kMirror, kBorder };

  Edge edges[3];
  int is_linear, gives_fractions, is_srgb;
  f32 border[4];
  int has_unit_coordinates;
};

struct Texture {
  // An image's first two words are the texture's address, and its fourth is this.
  static constexpr u32 kMark = 0x74786574;

  u32 image[12], sampler[8];
  Texels texels;
  Sampling sampling;
};

}  // namespace manygpu::emulator

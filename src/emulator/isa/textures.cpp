// Reads from textures of one or two dimensions.
#include <algorithm>
#include <cmath>

#include "../texture.h"
#include "addressing.h"
#include "groups.h"

namespace manygpu::emulator {
namespace {

using Texel = std::array<u32, 4>;

const Texture& texture_in(Wave& wave, u16 resource) {
  if (wave.s[resource + 3] != Texture::kMark) {
    lack("a descriptor that is no texture object's is unknown to the emulator");
  }
  wave.block->reach(wave.pair(resource), sizeof(Texture));
  const auto& texture = *reinterpret_cast<const Texture*>(wave.pair(resource));
  const Texels& texels = texture.texels;
  wave.block->reach(u64(texels.start),
                    (texels.height - 1) * texels.pitch + texels.width * texels.format.bytes());
  return texture;
}

u32 channel_value(const Texture& texture, const u8* from) {
  const ChannelFormat& format = texture.texels.format;
  const int bits = format.bits[0];
  u32 value = 0;
  std::memcpy(&value, from, bits / 8);
  if (format.kind == ChannelFormat::kFloat)
    return bits == 16 ? bits_of(half_of<f16>(value)) : value;
  const bool is_signed = format.kind == ChannelFormat::kSigned;
  if (is_signed) value = sign_extend(value, bits);
  if (!texture.sampling.gives_fractions) return value;
  return bits_of(std::max(f32(i32(value)) / low_bits(bits - is_signed), -1.0f));
}

// Zeros outside the texture.
Texel texel_at(const Texture& texture, u64 x, u64 y) {
  const auto& [start, format, width, height, pitch, is_2d] = texture.texels;
  if (x >= width || y >= height) return {};
  const bool is_float = format.kind == ChannelFormat::kFloat || texture.sampling.gives_fractions;
  Texel texel{0, 0, 0, is_float ? bits_of(1) : 1};
  for (int channel = 0; channel < format.channels(); ++channel) {
    const u8* from = start + y * pitch + x * format.bytes() + channel * format.bits[0] / 8;
    texel[channel] = channel_value(texture, from);
  }
  return texel;
}

i64 past_the_edge(i64 at, i64 size, Sampling::Edge edge) {
  if (edge == Sampling::kBorder) return at;
  if (edge == Sampling::kClamp) return std::clamp<i64>(at, 0, size - 1);
  const i64 period = edge == Sampling::kWrap ? size : 2 * size;
  const i64 place = (at % period + period) % period;
  return place < size ? place : period - 1 - place;
}

// The texels on both sides of a coordinate, and the weight of the second.
struct Neighbours {
  i64 first, second;
  f32 weight;
};

// The hardware keeps 8 bits of a coordinate's fraction.
Neighbours neighbours_of(f32 coordinate, i64 size, const Sampling& sampling, int axis) {
  const f64 place = f64{coordinate} * (sampling.has_unit_coordinates ? size : 1);
  const i64 fixed = std::isfinite(place) ? std::llrint(std::clamp(place, -1e12, 1e12) * 256) : 0;
  const i64 centred = fixed - (sampling.is_linear ? 128 : 0);
  const Sampling::Edge edge = sampling.edges[axis];
  return {past_the_edge(centred >> 8, size, edge), past_the_edge((centred >> 8) + 1, size, edge),
          (centred & 255) / 256.0f};
}

Texel blend(Texel first, const Texel& second, f32 weight) {
  for (int channel = 0; weight != 0 && channel < 4; ++channel) {
    first[channel] =
        bits_of(float_of(first[channel]) * (1 - weight) + float_of(second[channel]) * weight);
  }
  return first;
}

Texel sample(const Texture& texture, f32 across, std::optional<f32> down) {
  const Neighbours x = neighbours_of(across, texture.texels.width, texture.sampling, 0);
  const Neighbours y =
      down ? neighbours_of(*down, texture.texels.height, texture.sampling, 1) : Neighbours{};
  if (!texture.sampling.is_linear) return texel_at(texture, x.first, y.first);
  const auto row = [&](i64 at) {
    return blend(texel_at(texture, x.first, at), texel_at(texture, x.second, at), x.weight);
  };
  return blend(row(y.first), row(y.second), y.weight);
}

// A run of registers, or a list of single ones in brackets.
std::vector<u16> coordinate_registers(const Statement& statement) {
  std::string_view text = statement.operand_text(1);
  if (remove_prefix(text, "[")) remove_suffix(text, "]");
  std::vector<u16> registers;
  for (std::string_view part : split(text, ',')) {
    remove_prefix(part, " ");
    const Operand run = Operand::parse(part, statement.context.registers);
    for (int at = 0; at < run.count; ++at) registers.push_back(run.vector(run.count) + at);
  }
  return registers;
}

template <class Read>
Action read_texels(const Statement& statement, u32 channels, Read read) {
  const u16 to = statement.operand(0).vector(std::popcount(channels));
  return [=, resource = statement.operand(2).scalar_destination()](Wave& wave) {
    if (!wave.exec()) return;
    const Texture& texture = texture_in(wave, resource);
    for_each_lane(wave.exec(), [&](int lane) {
      const Texel texel = read(texture, wave, lane);
      u16 next = to;
      for_each_lane(channels, [&](int channel) { wave.v[next++][lane] = texel[channel]; });
    });
  };
}

Action decode_sample(Statement& statement) {
  statement.expect_operands(4);
  std::vector<u16> place = coordinate_registers(statement);
  // gfx9's encoding has only the first register. The texture says whether the next one counts.
  const bool follows_texture = statement.context.isa.major == 9;
  if (follows_texture) place = {place[0], u16(place[0] + 1)};
  const std::string_view shape = statement.take("dim").value_or("SQ_RSRC_IMG_2D");
  if (place.size() > 2 || !is_among(shape, "SQ_RSRC_IMG_1D SQ_RSRC_IMG_2D")) {
    lack("a texture of this shape is unknown to the emulator");
  }
  const u32 channels = statement.take_number("dmask", 1);
  return read_texels(statement, channels, [=](const Texture& texture, Wave& wave, int lane) {
    const auto coordinate = [&](int axis) { return float_of(wave.v[place[axis]][lane]); };
    const bool is_2d = follows_texture ? texture.texels.is_2d : place.size() > 1;
    return sample(texture, coordinate(0), is_2d ? coordinate(1) : std::optional<f32>());
  });
}

}  // namespace

Action decode_texture(Statement& statement) {
  std::string_view name = statement.mnemonic;
  if (is_among(name, "image_sample image_sample_lz")) return decode_sample(statement);
  if (!remove_prefix(name, "buffer_load_format_") || !is_among(name, "x xy xyz xyzw") ||
      !statement.take_flag("idxen")) {
    return nullptr;
  }
  // Code that is not optimised has offsets, which are 0.
  const bool has_offset = statement.take_flag("offen");
  const u16 index = statement.operand(1).vector(1 + has_offset);
  const Uniform skipped(statement.operand(3), Kind::b32);
  return read_texels(statement, low_bits(name.size()),
                     [=](const Texture& texture, Wave& wave, int lane) {
                       if (skipped(wave) || (has_offset && wave.v[index + 1][lane])) {
                         lack("an offset into a texel is unknown to the emulator");
                       }
                       return texel_at(texture, wave.v[index][lane], 0);
                     });
}

}  // namespace manygpu::emulator

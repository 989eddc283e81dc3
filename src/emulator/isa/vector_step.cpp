#include "vector_step.h"

#include <array>
#include <map>

namespace manygpu::emulator {
namespace {

using Chunk = u32[kChunk];

constexpr auto kLaneBits = [] {
  std::array<u32, kChunk> bits;
  for (int lane = 0; lane < kChunk; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

const u32* lanes_of_constant(u32 word) {
  static std::map<u32, std::array<u32, kChunk>> constants;
  const auto [found, is_new] = constants.try_emplace(word);
  if (is_new) found->second.fill(word);
  return found->second.data();
}

u32 sign_bit(Kind kind) { return is_narrow(kind) ? 0x8000 : 0x80000000; }

const u32* broadcast(u32 word, u32* __restrict lanes) {
  for (int lane = 0; lane < kChunk; ++lane) lanes[lane] = word;
  return lanes;
}

const u32* spread(u32 mask, u32* __restrict lanes) {
  for (int lane = 0; lane < kChunk; ++lane) lanes[lane] = (mask & kLaneBits[lane]) != 0;
  return lanes;
}

u32 collect(const u32* flags) {
  u32 mask = 0;
  for (int lane = 0; lane < kChunk; ++lane) mask |= -flags[lane] & kLaneBits[lane];
  return mask;
}

const u32* adjust(const Source& source, const u32* from, u32* __restrict to) {
  const u32 shift = source.shift, field = low_bits(source.width);
  const u32 sign = source.sign_extend ? 1u << (source.width - 1) : 0;
  const u32 keep = ~source.clear, flip = source.flip;
  for (int lane = 0; lane < kChunk; ++lane) {
    to[lane] = (((((from[lane] >> shift) & field) ^ sign) - sign) & keep) ^ flip;
  }
  if (source.widen_half) {
    for (int lane = 0; lane < kChunk; ++lane) to[lane] = bits_of(half_of<f16>(to[lane]));
  }
  return to;
}

const u32* fetch(const Source& source, int word, const Wave& wave, int chunk, u32* spare) {
  switch (source.from) {
    case Source::From::vector:
      return wave.v[source.index + word] + chunk * kChunk;
    case Source::From::scalar:
      return broadcast(wave.s[source.index + word], spare);
    case Source::From::mask:
      return spread(wave.s[source.index + chunk], spare);
    default:
      return source.constant[word];
  }
}

template <class T>
[[gnu::noinline]] void scale_and_clamp(LaneOutputs& out, f32 scale, bool clamp) {
  for (int lane = 0; lane < kChunk; ++lane) {
    T value = from_words<T>(out.low[lane], sizeof(T) == 8 ? out.high[lane] : 0) * scale;
    if (clamp) value = value > 1 ? T(1) : value > 0 ? value : T(0);
    const u64 bits = to_bits(value);
    out.low[lane] = bits;
    out.high[lane] = bits >> 32;
  }
}

void write(const Destination& to, const u32* results, u32 active, u32* __restrict lanes) {
  if (active == ~0u && to.written == ~0u) {
    std::memcpy(lanes, results, sizeof(Chunk));
    return;
  }
  const u32 shift = to.shift, written = to.written, kept = to.kept;
  for (int lane = 0; lane < kChunk; ++lane) {
    const u32 value = (results[lane] << shift & written) | (lanes[lane] & kept);
    const u32 on = -u32((active & kLaneBits[lane]) != 0);
    lanes[lane] = (value & on) | (lanes[lane] & ~on);
  }
}

}  // namespace

Source::Source(const Operand& operand, Kind kind) : wide(is_wide(kind)), index(operand.index) {
  if (operand.is_vector()) {
    if (kind == Kind::mask || operand.count != 1 + wide) {
      fail("a source of this width is unknown to the emulator");
    }
    from = From::vector;
  } else if (operand.is_scalar()) {
    from = kind == Kind::mask ? From::mask : From::scalar;
  } else {
    const u64 bits = operand.constant(kind);
    if (kind == Kind::mask && bits != 0 && bits != ~u64{0}) {
      fail("this constant as a mask of lanes is unknown to the emulator");
    }
    constant[0] = lanes_of_constant(bits);
    constant[1] = lanes_of_constant(bits >> 32);
  }
  if (operand.high) select(16, 16);
  sign_extend = operand.sign_extend;
  if (operand.absolute) clear = sign_bit(kind), adjusted = true;
  if (operand.negate) negate(kind);
}

void Source::select(int first_bit, int bits) {
  shift = first_bit;
  width = bits;
  adjusted = adjusted || bits < 32;
}

void Source::negate(Kind kind) {
  flip ^= sign_bit(kind);
  adjusted = true;
}

void Destination::select(int first_bit, int bits, bool keep_the_rest) {
  shift = first_bit;
  written = low_bits(bits) << first_bit;
  kept = keep_the_rest ? ~written : 0;
}

void VectorStep::compute(const Wave& wave, u64 exec, Results& results) const {
  alignas(64) Lanes gathered[2];
  alignas(64) Chunk spare[kMaxSources][3];
  results.active = exec;
  for (int word = 0; dpp && word <= sources[0].wide; ++word) {
    results.active = dpp->gather(wave.v[sources[0].index + word], gathered[word], exec, wave.size);
  }
  for (int chunk = 0; chunk < kMaxLanes / kChunk; ++chunk) {
    if (u32(results.active >> chunk * kChunk) == 0) continue;
    LaneInputs in;
    for (int at = 0; at < op->signature.source_count; ++at) {
      const Source& source = sources[at];
      in.low[at] = fetch(source, 0, wave, chunk, spare[at][0]);
      if (source.wide) in.high[at] = fetch(source, 1, wave, chunk, spare[at][1]);
      if (at == 0 && dpp) {
        in.low[0] = gathered[0] + chunk * kChunk;
        in.high[0] = gathered[1] + chunk * kChunk;
      }
      if (source.adjusted) {
        const u32*& signed_word = source.wide ? in.high[at] : in.low[at];
        signed_word = adjust(source, signed_word, spare[at][2]);
      }
    }
    LaneOutputs& out = results.chunks[chunk];
    op->loop(in, out);
    if (!clamp && scale == 1) continue;
    if (op->signature.result == Kind::f16) scale_and_clamp<f16>(out, scale, clamp);
    if (op->signature.result == Kind::f32) scale_and_clamp<f32>(out, scale, clamp);
    if (op->signature.result == Kind::f64) scale_and_clamp<f64>(out, scale, clamp);
  }
}

void VectorStep::commit(Wave& wave, const Results& results) const {
  u64 flags = 0;
  for (int chunk = 0; chunk < kMaxLanes / kChunk; ++chunk) {
    const u32 active = results.active >> chunk * kChunk;
    if (active == 0) continue;
    const LaneOutputs& out = results.chunks[chunk];
    for (int word = 0; word < destination.words; ++word) {
      write(destination, word ? out.high : out.low, active,
            wave.v[destination.index + word] + chunk * kChunk);
    }
    if (op->signature.has_flag) flags |= u64{collect(out.flag) & active} << chunk * kChunk;
  }
  if (flag_register >= 0) wave.set_mask(flag_register, flags);
  if (flag_to_exec) wave.set_mask(kExec, flags);
}

}  // namespace manygpu::emulator

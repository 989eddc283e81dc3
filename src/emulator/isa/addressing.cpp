#include "addressing.h"

#include "../program.h"

namespace manygpu::emulator {
namespace {

u8* scratch_pointer(Wave& wave, int lane, u32 address, u32 bytes) {
  if (u64{address} + bytes > wave.scratch_per_lane) {
    fail("%u bytes at scratch address %u are out of bounds: a lane has %u bytes", bytes, address,
         wave.scratch_per_lane);
  }
  return &wave.scratch[u64{wave.scratch_per_lane} * lane + address];
}

// Neighbouring lanes mostly use one allocation, so `recent` saves the search.
u8* global_pointer(const Wave& wave, u64 address, u32 bytes, Range& recent) {
  if (!recent.holds(address, bytes)) recent = wave.memory->reach(address, bytes);
  return reinterpret_cast<u8*>(address);
}

}  // namespace

u8* lds_pointer(Wave& wave, u32 address, u32 bytes) {
  if (u64{address} + bytes > wave.lds->size()) {
    fail("%u bytes at LDS address %u are out of bounds: the block has %zu bytes", bytes, address,
         wave.lds->size());
  }
  return wave.lds->data() + address;
}

std::optional<Space> take_space(std::string_view& mnemonic) {
  if (remove_prefix(mnemonic, "global_")) return Space::global;
  if (remove_prefix(mnemonic, "flat_")) return Space::flat;
  if (remove_prefix(mnemonic, "scratch_")) return Space::scratch;
  if (remove_prefix(mnemonic, "buffer_")) return Space::buffer;
  if (remove_prefix(mnemonic, "ds_")) return Space::lds;
  return std::nullopt;
}

Addressing::Addressing(Space space, Statement& statement, size_t vector, size_t rest)
    : offset(statement.take_number("offset", 0)), space_(space) {
  statement.ignore(kCacheHints);
  const bool has_base = space == Space::global || space == Space::scratch;
  statement.expect_operands(rest + (space == Space::buffer ? 2 : has_base));
  vector_words_ = space == Space::flat ? 2 : 1;
  if (space == Space::buffer) {
    resource_ = statement.operand(rest).scalar_destination();
    scalar_ = {statement.operand(rest + 1), Kind::b32};
    vector_words_ = statement.take_flag("offen");
  } else if (has_base && !statement.operand(rest).is_off()) {
    scalar_ = {statement.operand(rest), space == Space::global ? Kind::u64 : Kind::b32};
  } else if (space == Space::global) {
    vector_words_ = 2;
  }
  if (space == Space::scratch && statement.operand(vector).is_off()) vector_words_ = 0;
  if (vector_words_) vector_ = statement.operand(vector).vector(vector_words_);
}

void Addressing::resolve(Wave& wave, u64 lanes, i64 displacement, u32 bytes,
                         Pointers& pointers) const {
  const i64 immediate = offset + displacement;
  if (space_ == Space::buffer) return resolve_buffer(wave, lanes, immediate, bytes, pointers);
  const u32 *low = wave.v[vector_], *high = wave.v[vector_ + 1];
  if (space_ == Space::lds) {
    return for_each_lane(
        lanes, [&](int lane) { pointers[lane] = lds_pointer(wave, low[lane] + immediate, bytes); });
  }
  const u64 base = scalar_(wave) + immediate;
  Range recent;
  for_each_lane(lanes, [&](int lane) {
    const u64 address =
        base + join(vector_words_ > 0 ? low[lane] : 0, vector_words_ > 1 ? high[lane] : 0);
    const u64 aperture = space_ == Space::flat ? address >> 32 << 32 : 0;
    if (space_ == Space::scratch || aperture == kPrivateAperture) {
      pointers[lane] = scratch_pointer(wave, lane, address, bytes);
    } else if (aperture == kSharedAperture) {
      pointers[lane] = lds_pointer(wave, address, bytes);
    } else {
      pointers[lane] = global_pointer(wave, address, bytes, recent);
    }
  });
}

void Addressing::resolve_buffer(Wave& wave, u64 lanes, i64 immediate, u32 bytes,
                                Pointers& pointers) const {
  const u64 base = wave.pair(resource_) & low_bits(48);
  const u32 stride = wave.s[resource_ + 1] >> 16 & 0x3fff, size = wave.s[resource_ + 2];
  const bool is_scratch = base >> 32 == kScratchBufferBase >> 32;
  // Only CDNA 3 and later take a stride without indexing, as a hint to their caches.
  if (stride && !(wave.program->isa.major == 9 && wave.program->isa.architected_scratch)) {
    fail("a buffer with a stride is unknown to the emulator");
  }
  const u64 scalar_offset = scalar_(wave);
  Range recent;
  for_each_lane(lanes, [&](int lane) {
    const u32 within = (vector_words_ ? wave.v[vector_][lane] : 0) + immediate;
    if (is_scratch) {
      // Scratch interleaves the lanes, so the scalar offset counts the whole wave's bytes.
      const u32 frame = u32(base + scalar_offset) / wave.size;
      pointers[lane] = scratch_pointer(wave, lane, frame + within, bytes);
    } else if (u64{within} + bytes > size) {
      pointers[lane] = nullptr;
    } else {
      pointers[lane] = global_pointer(wave, base + scalar_offset + within, bytes, recent);
    }
  });
}

}  // namespace manygpu::emulator

#include "addressing.h"

#include "../eights.h"

namespace manygpu::emulator {
namespace {

u64 scratch_pointer(Wave& wave, int lane, u32 address, u32 bytes) {
  if (u64{address} + bytes > wave.scratch_per_lane) {
    throw Fault{formatted("%u bytes at scratch address %u are out of bounds: a lane has %u bytes",
                          bytes, address, wave.scratch_per_lane),
                kOutOfBounds, lane};
  }
  return u64(&wave.scratch[u64{wave.scratch_per_lane} * lane + address]);
}

// How many of the last bytes of an access may lie outside what it uses.
u32 spare_bytes(const Wave& wave, u64 address, u32 bytes) {
  return bytes == 4 && address % 4 == 0 && wave.next[-1].may_be_widened ? 3 : 0;
}

Range reach(Wave& wave, int lane, u64 address, u32 bytes) {
  try {
    return wave.block->reach(address, bytes, spare_bytes(wave, address, bytes));
  } catch (Fault& fault) {
    fault.lane = lane;
    throw;
  }
}

// Idle lanes take an active one's address, so that all can be checked and read alike.
void fill_idle_lanes(const Wave& wave, u64 lanes, Pointers& addresses) {
  const u64 stand_in = addresses[std::countr_zero(lanes)];
  for_each_lane(wave.all_lanes() & ~lanes, [&](int lane) { addresses[lane] = stand_in; });
}

bool are_all_within(const Wave& wave, const Pointers& addresses, u32 bytes, Range range) {
  const u64 last = range.start + range.size - bytes;
  u64 signs = 0;
  for_all_lanes(wave.size, [&](int lane) {
    signs |= (addresses[lane] - range.start) | (last - addresses[lane]);
  });
  return signs >> 63 == 0;
}

// Mostly all the lanes use one allocation.
void check_global(Wave& wave, u64 lanes, const Pointers& addresses, u32 bytes) {
  const int first = std::countr_zero(lanes);
  if (are_all_within(wave, addresses, bytes, reach(wave, first, addresses[first], bytes))) return;
  for_each_lane(lanes, [&](int lane) { reach(wave, lane, addresses[lane], bytes); });
}

void point_into_lds(Wave& wave, u64 lanes, Pointers& pointers, u32 bytes) {
  const Range lds{u64(wave.block->lds.data()), wave.block->lds.size()};
  for_all_lanes(wave.size, [&](int lane) { pointers[lane] = lds.start + u32(pointers[lane]); });
  if (are_all_within(wave, pointers, bytes, lds)) return;
  for_each_lane(lanes,
                [&](int lane) { lds_pointer(wave, lane, pointers[lane] - lds.start, bytes); });
}

void point_into_scratch(Wave& wave, u64 lanes, Pointers& pointers, u32 bytes) {
  const u32 size = wave.scratch_per_lane;
  for_all_lanes(wave.size, [&](int lane) { pointers[lane] = u32(pointers[lane]); });
  if (!are_all_within(wave, pointers, bytes, {0, size})) {
    for_each_lane(lanes, [&](int lane) { scratch_pointer(wave, lane, pointers[lane], bytes); });
  }
  const u64 start = u64(wave.scratch.data());
  for_all_lanes(wave.size, [&](int lane) { pointers[lane] += start + u64{size} * u32(lane); });
}

// Returns the lanes that use LDS.
u64 point_anywhere(Wave& wave, u64 lanes, Pointers& pointers, u32 bytes) {
  const u64 aperture = pointers[0] >> 32 << 32;
  if (are_all_within(wave, pointers, 1, {0, kSharedAperture})) {
    return check_global(wave, lanes, pointers, bytes), 0;
  }
  if (are_all_within(wave, pointers, 1, {aperture, u64{1} << 32})) {
    if (aperture == kSharedAperture) return point_into_lds(wave, lanes, pointers, bytes), lanes;
    if (aperture == kPrivateAperture) return point_into_scratch(wave, lanes, pointers, bytes), 0;
  }
  u64 in_lds = 0;
  for_each_lane(lanes, [&](int lane) {
    u64& address = pointers[lane];
    if (address >> 32 == kPrivateAperture >> 32) {
      address = scratch_pointer(wave, lane, address, bytes);
    } else if (address >> 32 == kSharedAperture >> 32) {
      address = lds_pointer(wave, lane, address, bytes);
      in_lds |= u64{1} << lane;
    } else {
      reach(wave, lane, address, bytes);
    }
  });
  fill_idle_lanes(wave, lanes, pointers);
  return in_lds;
}

// An atomic or volatile load has hints that make it look past the caches of its compute unit.
bool sees_other_blocks(Statement& statement) {
  const bool is_streaming = statement.take_flag("slc");
  return (statement.take_flag("glc") && !is_streaming) || statement.take_flag("sc1") ||
         is_among(statement.take("scope").value_or(""), "SCOPE_DEV SCOPE_SYS");
}

// The lanes of a register. If some are idle, a copy in which those repeat an active one.
const u32* without_idle_lanes(Wave& wave, u16 index, u16 spare) {
  const u64 exec = wave.exec();
  if (exec == wave.all_lanes()) return wave.v[index];
  const Eight stand_in = Eight{} + wave.v[index][std::countr_zero(exec)];
  for (int first = 0, size = wave.size; first < size; first += 8) {
    store_as(wave.v[spare] + first,
             spread(exec >> first) ? load_as<Eight>(wave.v[index] + first) : stand_in);
  }
  return wave.v[spare];
}

template <class Visit>
void for_each_eight(const u32* lanes, int wave_size, Visit visit) {
  for (int at = 0; at < kChunk; at += 8) visit(load_as<Eight>(lanes + at));
  if (wave_size == kChunk) return;
  for (int at = kChunk; at < kMaxLanes; at += 8) visit(load_as<Eight>(lanes + at));
}

}  // namespace

u64 lds_pointer(Wave& wave, int lane, u32 address, u32 bytes) {
  const std::vector<u8>& lds = wave.block->lds;
  if (u64{address} + bytes - spare_bytes(wave, address, bytes) > lds.size()) {
    throw Fault{formatted("%u bytes at LDS address %u are out of bounds: the block has %zu bytes",
                          bytes, address, lds.size()),
                kOutOfBounds, lane};
  }
  return u64(lds.data() + address);
}

std::optional<Space> take_space(std::string_view& mnemonic) {
  if (remove_prefix(mnemonic, "global_")) return Space::global;
  if (remove_prefix(mnemonic, "flat_")) return Space::flat;
  if (remove_prefix(mnemonic, "scratch_")) return Space::scratch;
  if (remove_prefix(mnemonic, "buffer_")) return Space::buffer;
  if (remove_prefix(mnemonic, "ds_")) return Space::lds;
  return std::nullopt;
}

Addressing::Addressing(Space space, Access access, Statement& statement, size_t vector, size_t rest)
    : offset(statement.take_number("offset", 0)), access_(access), space_(space) {
  talks_to_other_blocks_ = space != Space::lds && space != Space::scratch &&
                           (access == Access::update || sees_other_blocks(statement));
  statement.context.talks_to_other_blocks |= talks_to_other_blocks_;
  statement.context.is_atomic = access == Access::update;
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

void Addressing::note_lds(Wave& wave, u64 lanes, u32 bytes, const Pointers& pointers) const {
  LdsRaces* races = wave.block->races;
  if (!races || !lanes) return;
  role_ == Role::lock ? races->forget() : races->note(wave, access_, lanes, pointers, bytes);
  if (role_ == Role::count) races->note_count(wave);
}

[[gnu::flatten]] bool Addressing::resolve_nearby(Wave& wave, u32 bytes, Nearby& places,
                                                 u32 beyond) const {
  if (talks_to_other_blocks_ || !vector_words_ || space_ == Space::scratch) return false;
  const auto lower = [](Eight a, Eight b) { return a < b ? a : b; };
  const auto higher = [](Eight a, Eight b) { return a > b ? a : b; };
  const u32* offsets = without_idle_lanes(wave, vector_, kFirstSpare);
  const u32 last = offsets[wave.size - 1];
  places = {u64(offset), offsets, offsets[0], last,
            offsets[0] + u64{bytes} * (wave.size - 1) == last};
  if (places.is_dense) {
    Eight wanted = offsets[0] + kZeroToSeven * bytes, differences = {};
    for_each_eight(offsets, wave.size,
                   [&](Eight each) { differences |= each ^ wanted, wanted += 8 * bytes; });
    places.is_dense = is_zero(differences);
  }
  if (!places.is_dense) {
    Eight lowest = load_as<Eight>(offsets), highest = lowest;
    for_each_eight(offsets, wave.size, [&](Eight each) {
      lowest = lower(lowest, each), highest = higher(highest, each);
    });
    places.lowest = fold(lowest, lower), places.highest = fold(highest, higher);
  }
  if (space_ == Space::lds) {
    places.base += u64(wave.block->lds.data());
    return offset + places.highest + beyond + bytes <= wave.block->lds.size();
  }
  places.base += scalar_(wave);
  if (space_ == Space::buffer) {
    if (wave.s[resource_ + 1] >> 16 || offset < 0 ||
        places.base + places.highest + bytes > wave.s[resource_ + 2]) {
      return false;
    }
    places.base += wave.pair(resource_);
  } else if (vector_words_ == 2) {
    const u32* highs = without_idle_lanes(wave, vector_ + 1, kFirstSpare + 1);
    Eight differences = {};
    for_each_eight(highs, wave.size, [&](Eight each) { differences |= each ^ highs[0]; });
    if (!is_zero(differences)) return false;
    places.base += join(0, highs[0]);
  }
  const u64 start = places.base + places.lowest, size = u64{places.highest - places.lowest} + bytes;
  if (places.is_dense && access_ == Access::read) {
    // The next wave mostly reads the next bytes, and the host cannot foresee that.
    const u64 next = wave.block->runs_backwards() ? start - size : start + size;
    for (u64 line = 0; line < size; line += 64) __builtin_prefetch(at_host(next + line));
  }
  return wave.block->has_reached(start, size);
}

u64 Addressing::resolve(Wave& wave, i64 displacement, u32 bytes, Pointers& pointers) const {
  const i64 immediate = offset + displacement;
  const u64 lanes = wave.exec();
  if (talks_to_other_blocks_) {
    wave.block->await_turn();
    wave.has_polled |= access_ == Access::read;
  }
  if (space_ == Space::buffer) return resolve_buffer(wave, immediate, bytes, pointers);
  const u32 *low = wave.v[vector_], *high = wave.v[vector_ + 1];
  const u64 base = scalar_(wave) + immediate;
  if (vector_words_ == 0) {
    for_all_lanes(wave.size, [&](int lane) { pointers[lane] = base; });
  } else if (vector_words_ == 1) {
    for_all_lanes(wave.size, [&](int lane) { pointers[lane] = base + low[lane]; });
  } else {
    for_all_lanes(wave.size,
                  [&](int lane) { pointers[lane] = base + join(low[lane], high[lane]); });
  }
  fill_idle_lanes(wave, lanes, pointers);
  if (space_ == Space::global) {
    check_global(wave, lanes, pointers, bytes);
  } else if (space_ == Space::lds) {
    point_into_lds(wave, lanes, pointers, bytes);
    note_lds(wave, lanes, bytes, pointers);
  } else if (space_ == Space::scratch) {
    point_into_scratch(wave, lanes, pointers, bytes);
  } else {
    note_lds(wave, point_anywhere(wave, lanes, pointers, bytes), bytes, pointers);
  }
  return 0;
}

u64 Addressing::resolve_buffer(Wave& wave, i64 immediate, u32 bytes, Pointers& pointers) const {
  const u32 skipped = scalar_(wave), stride = wave.s[resource_ + 1] >> 16 & 0x3fff;
  const u64 base = (wave.pair(resource_) & low_bits(48)) + skipped, lanes = wave.exec();
  // The scalar offset counts in the range check, and Tensile's kernels lean on that.
  const u32 size = wave.s[resource_ + 2] - std::min(skipped, wave.s[resource_ + 2]);
  const u32 *offsets = wave.v[vector_], has_offsets = vector_words_ ? ~0u : 0;
  for_all_lanes(wave.size,
                [&](int lane) { pointers[lane] = u32((offsets[lane] & has_offsets) + immediate); });
  if (base >> 32 == kScratchBufferBase >> 32) {
    // Scratch interleaves the lanes, so the scalar offset counts the whole wave's bytes.
    const u32 frame = u32(base) / wave.size;
    for_all_lanes(wave.size, [&](int lane) { pointers[lane] += frame; });
    fill_idle_lanes(wave, lanes, pointers);
    return point_into_scratch(wave, lanes, pointers, bytes), 0;
  }
  // Only CDNA 3 and later take a stride without indexing, as a hint to their caches.
  const Isa& isa = wave.block->grid->kernel.program.isa;
  if (stride && !(isa.major == 9 && isa.architected_scratch)) {
    lack("a buffer with a stride is unknown to the emulator");
  }
  u64 outside = 0;
  if (!are_all_within(wave, pointers, bytes, {0, size})) {
    for_each_lane(lanes, [&](int lane) { outside |= u64{pointers[lane] + bytes > size} << lane; });
  }
  for_all_lanes(wave.size, [&](int lane) { pointers[lane] += base; });
  const u64 inside = lanes & ~outside;
  if (inside) {
    fill_idle_lanes(wave, inside, pointers);
    check_global(wave, inside, pointers, bytes);
  }
  const u64 nowhere = u64(access_ == Access::read ? wave.block->zeros : wave.block->sink);
  for_each_lane(wave.all_lanes() & ~inside, [&](int lane) { pointers[lane] = nowhere; });
  return outside;
}

}  // namespace manygpu::emulator

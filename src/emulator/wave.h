// The state that instructions work on.
#pragma once

#include <string_view>
#include <vector>

#include "action.h"
#include "checkers/waits.h"
#include "device_memory.h"
#include "eights.h"

namespace manygpu::emulator {

inline constexpr int kMaxLanes = 64;
using Lanes = u32[kMaxLanes];
// Where each lane of a memory instruction reads or writes, in the host's memory.
using Pointers = u64[kMaxLanes];

// Lanes are computed half a wave64 at a time: a fixed count lets the compiler vectorise.
inline constexpr int kChunk = 32;

// Places in Wave::s after s0 to s105. The numbering is the emulator's own, for every target.
enum Special : u16 {
  kVcc = 106,
  kTtmp = 108,
  kM0 = 124,
  kExec = 126,
  kDiscard = 128,  // where a write to `null` goes
  kFlatScratch = 130,
  kScc = 132,  // the word after it stays 0
  kScalarCount = 134,
};

// AGPRs follow the VGPRs in Wave::v.
inline constexpr u16 kFirstAgpr = 256;
// After those come rows for sources that had to be broadcast or modified.
inline constexpr u16 kFirstSpare = 2 * kFirstAgpr;

// Flat addresses of LDS and of scratch. No host address is this high.
inline constexpr u64 kSharedAperture = u64{1} << 48;
inline constexpr u64 kPrivateAperture = u64{2} << 48;
// The base of the buffer through which targets before gfx11, but for gfx942 and gfx950, see
// scratch.
inline constexpr u64 kScratchBufferBase = u64{0xff00} << 32;

class Block;

struct Instruction {
  // The first instruction from this one on that does something, and how many that makes.
  struct Leap {
    const Instruction* to;
    u32 count;
  };

  Leap leaps[2];  // the second stops at waits too
  Action run;     // empty if it has no effect
  Traffic traffic;
  std::string_view text;
  u64 address;  // in the code object
  // An atomic on 1 or 2 bytes works on the aligned word that holds them, and may load it first.
  bool may_be_widened = false;
};

struct Wave {
  enum class State { running, sleeping, waiting, ended };

  alignas(64) Lanes v[kFirstSpare + 8];
  Lanes thread_ids[3];
  u32 s[kScalarCount];
  int size;
  State state;
  const Instruction* next;
  u32 barriers_signalled;
  u32 barriers_awaited;
  u64 grid_barrier;  // the arrival that ends its wait there, or 0
  bool has_polled;   // in this turn, it has looked for what another block writes
  Waits waits;

  Block* block;
  u32 number;               // in its block
  std::vector<u8> scratch;  // one lane's after another's
  u32 scratch_per_lane;

  u64 pair(int index) const { return join(s[index], s[index + 1]); }
  void set_pair(int index, u64 value) { s[index] = value, s[index + 1] = value >> 32; }

  // A bit for each lane: one register in wave32, two in wave64.
  u64 mask(int index) const { return size == 32 ? s[index] : pair(index); }
  void set_mask(int index, u64 value) {
    s[index] = value;
    if (size == 64) s[index + 1] = value >> 32;
  }

  u64 exec() const { return mask(kExec); }
  u64 all_lanes() const { return ~u64{0} >> (64 - size); }
};

template <class Visit>
void for_each_lane(u64 mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

// For a visit in which no lane depends on another.
template <class Visit>
[[gnu::always_inline]] inline void for_all_lanes(int wave_size, Visit visit) {
  for (int first = 0; first < wave_size; first += kChunk) {
#pragma GCC ivdep
    for (int lane = first; lane < first + kChunk; ++lane) visit(lane);
  }
}

inline constexpr auto kLaneBits = [] {
  std::array<u32, kChunk> bits;
  for (int lane = 0; lane < kChunk; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

[[gnu::always_inline]] inline void copy_chunk(u32* to, const u32* from) {
  for (int lane = 0; lane < kChunk; lane += 8) store_as(to + lane, load_as<Eight>(from + lane));
}

// Copies the lanes of one chunk that are in `active`.
[[gnu::always_inline]] inline void write_lanes(u32* __restrict to, const u32* from, u32 active) {
  if (active == ~0u) return copy_chunk(to, from);
  for (int lane = 0; lane < kChunk; ++lane) {
    const u32 on = -u32((active & kLaneBits[lane]) != 0);
    to[lane] = (from[lane] & on) | (to[lane] & ~on);
  }
}

}  // namespace manygpu::emulator

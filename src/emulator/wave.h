// The state that instructions work on.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "device_memory.h"
#include "numbers.h"

namespace manygpu::emulator {

inline constexpr int kMaxLanes = 64;
using Lanes = u32[kMaxLanes];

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

// Flat addresses of LDS and of scratch. No host address is this high.
inline constexpr u64 kSharedAperture = u64{1} << 48;
inline constexpr u64 kPrivateAperture = u64{2} << 48;
// The base of the buffer through which targets before gfx11, but for gfx942 and gfx950, see
// scratch.
inline constexpr u64 kScratchBufferBase = u64{0xff00} << 32;

struct Wave;
class Program;

using Action = std::function<void(Wave&)>;

struct Instruction {
  Action run;
  std::string_view text;
  u64 address;  // in the code object
};

struct Wave {
  enum class State { running, waiting, ended };

  alignas(64) Lanes v[2 * kFirstAgpr];
  u32 s[kScalarCount];
  int size;
  State state;
  const Instruction* next;
  u32 barriers_signalled;
  u32 barriers_awaited;

  Program* program;
  const DeviceMemory* memory;
  std::vector<u8>* lds;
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
  u64 all_lanes() const { return low_bits(size); }
};

template <class Visit>
void for_each_lane(u64 mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

}  // namespace manygpu::emulator

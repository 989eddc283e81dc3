// Turns a memory instruction's address operands into checked host pointers, one for each lane.
#pragma once

#include "../block.h"
#include "../statement.h"

namespace manygpu::emulator {

enum class Space : u8 { global, flat, scratch, buffer, lds };

// How an atomic whose result is used may order accesses to LDS. A lock is often released by a plain
// store, so it is taken to order all that came before it.
enum class Role : u8 { none, count, lock };

// Removes "global_", "ds_" or the like from a mnemonic.
std::optional<Space> take_space(std::string_view& mnemonic);

inline u8* at_host(u64 pointer) { return reinterpret_cast<u8*>(pointer); }

// The usual case, and the quick one: all the lanes are in LDS, or in one allocation.
struct Nearby {
  u64 base;
  const u32* offsets;  // an idle lane has an active one's
  u32 lowest, highest;
  bool is_dense;  // every lane is active, and each has the bytes that follow those of the last

  u64 operator[](int lane) const { return base + offsets[lane]; }
  Nearby moved(i64 distance) const { return {base + distance, offsets, lowest, highest, is_dense}; }
};

class Addressing {
 public:
  // `vector` is the position of the address register, and `rest` that of the scalar operands.
  Addressing(Space space, Access access, Statement& statement, size_t vector, size_t rest);

  i64 offset;

  // Points each active lane to `bytes` bytes at `displacement` past its address, or faults. Every
  // other lane gets something readable. Returns the lanes that are outside their buffer's range:
  // they read 0, and what they write is dropped. At least one lane must be active.
  u64 resolve(Wave& wave, i64 displacement, u32 bytes, Pointers& pointers) const;

  // False if it takes `resolve`, as every fault does. This one leaves `note_lds` to the caller.
  // In LDS, the accesses may be moved by up to `beyond` bytes.
  bool resolve_nearby(Wave& wave, u32 bytes, Nearby& places, u32 beyond = 0) const;
  void note_lds(Wave& wave, u32 bytes, const Nearby& places) const {
    if (space_ != Space::lds || !wave.block->races) return;
    const u32 start = places.base - u64(wave.block->lds.data());
    wave.block->races->note(wave, access_, wave.exec(), places.offsets, start, bytes,
                            {start + places.lowest, places.highest - places.lowest + bytes});
  }
  bool is_addressed_by(u16 first_register, int count) const {
    return u16(vector_ - first_register) < count;
  }

  void set_role(Role role) { role_ = role; }

 private:
  u64 resolve_buffer(Wave& wave, i64 immediate, u32 bytes, Pointers& pointers) const;
  void note_lds(Wave& wave, u64 lanes, u32 bytes, const Pointers& pointers) const;

  Access access_;
  Role role_ = Role::none;
  bool talks_to_other_blocks_ = false;
  Space space_;
  u8 vector_words_ = 0;
  u16 vector_ = 0;
  u16 resource_ = 0;
  Uniform scalar_;
};

u64 lds_pointer(Wave& wave, int lane, u32 address, u32 bytes);

inline void finish_write(Wave& wave) {
  if (wave.block->races) wave.block->races->confirm(wave);
}

// The hints that tell caches what to keep.
inline constexpr std::string_view kCacheHints = "glc slc dlc scc sc0 sc1 nt nv th scope";

}  // namespace manygpu::emulator

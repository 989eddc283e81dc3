// Turns a memory instruction's address operands into checked host pointers, one for each lane.
#pragma once

#include "../statement.h"

namespace manygpu::emulator {

enum class Space : u8 { global, flat, scratch, buffer, lds };

// Removes "global_", "ds_" or the like from a mnemonic.
std::optional<Space> take_space(std::string_view& mnemonic);

using Pointers = u8* [kMaxLanes];

class Addressing {
 public:
  // `vector` is the position of the address register, and `rest` that of the scalar operands.
  Addressing(Space space, Statement& statement, size_t vector, size_t rest);

  i64 offset;

  // Sets the pointers of `lanes` to `bytes` bytes at `displacement` past their addresses. A lane
  // outside its buffer's range gets null, as it reads 0 and writes nothing; else it is a fault.
  void resolve(Wave& wave, u64 lanes, i64 displacement, u32 bytes, Pointers& pointers) const;

 private:
  void resolve_buffer(Wave& wave, u64 lanes, i64 immediate, u32 bytes, Pointers& pointers) const;

  Space space_;
  u8 vector_words_ = 0;
  u16 vector_ = 0;
  u16 resource_ = 0;
  Uniform scalar_;
};

u8* lds_pointer(Wave& wave, u32 address, u32 bytes);

// The hints that tell caches what to keep.
inline constexpr std::string_view kCacheHints = "glc slc dlc scc sc0 sc1 nt nv th scope";

}  // namespace manygpu::emulator

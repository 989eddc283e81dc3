// The kernel descriptor, as "Kernel Descriptor" in LLVM's AMDGPU usage guide lays it out.
#pragma once

#include <string_view>

#include "numbers.h"

namespace manygpu::emulator {

// The ways in which processors differ that the text of an instruction does not show.
struct Isa {
  int major = 0;
  bool has_agprs = false;
  bool unified_registers = false;  // AGPRs and VGPRs share one file
  bool architected_scratch = false;
  bool has_fnuz = false;  // see float8.h
  bool has_ecc = false;   // a load into half a register then clears the other half

  static Isa of(std::string_view processor) {
    const bool cdna3_or_4 = processor.starts_with("gfx94") || processor.starts_with("gfx95");
    Isa isa;
    // The last two characters are the minor version and the stepping.
    for (const char digit : processor.substr(3, processor.size() - 5)) {
      isa.major = isa.major * 10 + (digit - '0');
    }
    isa.unified_registers = cdna3_or_4 || processor == "gfx90a";
    isa.has_agprs = isa.unified_registers || processor == "gfx908";
    isa.architected_scratch = cdna3_or_4 || isa.major >= 11;
    isa.has_fnuz = processor.starts_with("gfx94");
    return isa;
  }

  bool packs_thread_ids() const { return unified_registers || major >= 11; }
};

struct RegisterCounts {
  u32 scalar, vector, accumulator;
};

struct Descriptor {
  enum Property : u16 {
    kPrivateSegmentBuffer = 1 << 0,
    kDispatchPointer = 1 << 1,
    kQueuePointer = 1 << 2,
    kArgumentPointer = 1 << 3,
    kDispatchId = 1 << 4,
    kFlatScratchInit = 1 << 5,
    kPrivateSegmentSize = 1 << 6,
    kWave32 = 1 << 10,
    kDynamicStack = 1 << 11,
  };

  u32 lds_size;
  u32 scratch_size;
  u32 argument_size;
  u32 reserved0;
  i64 entry_offset;
  u32 reserved1[5];
  u32 rsrc3, rsrc1, rsrc2;
  u16 properties;
  u16 preload;
  u32 reserved2;

  int wave_size() const { return properties & kWave32 ? 32 : 64; }
  bool rounds_to_nearest() const { return (rsrc1 >> 12 & 15) == 0; }
  // As the MODE register has it: rounding, subnormals, then the clamp and IEEE bits.
  u32 float_mode() const {
    return (rsrc1 >> 12 & 255) | (rsrc1 >> 21 & 1) << 8 | (rsrc1 >> 23 & 1) << 9;
  }
  bool enables_scratch() const { return rsrc2 & 1; }
  u32 user_sgprs() const { return rsrc2 >> 1 & 31; }
  bool wants_block_id(int axis) const { return rsrc2 >> (7 + axis) & 1; }
  bool wants_block_info() const { return rsrc2 >> 10 & 1; }
  int thread_id_axes() const { return (rsrc2 >> 11 & 3) + 1; }
  u32 preload_words() const { return preload & 127; }
  u32 preload_first_word() const { return preload >> 7; }

  RegisterCounts registers(const Isa& isa) const {
    const u32 granule = isa.unified_registers || wave_size() == 32 ? 8 : 4;
    const u32 vector = ((rsrc1 & 63) + 1) * granule;
    const u32 scalar = isa.major >= 10 ? 106 : ((rsrc1 >> 6 & 15) + 1) * 8;
    if (!isa.unified_registers) return {scalar, vector, isa.has_agprs ? vector : 0};
    const u32 first_accumulator = ((rsrc3 & 63) + 1) * 4;
    if (first_accumulator > vector) return {scalar, vector, 0};
    return {scalar, first_accumulator, vector - first_accumulator};
  }
};
static_assert(sizeof(Descriptor) == 64);

}  // namespace manygpu::emulator

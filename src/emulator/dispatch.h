// One launch of a kernel: its arguments, the state that its waves start in, and their turns.
#pragma once

#include <string>
#include <vector>

#include "program.h"

namespace manygpu::emulator {

struct Dim3 {
  u32 x, y, z;

  u32 operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  u64 volume() const { return u64{x} * y * z; }
};

struct Device {
  std::string name;  // of the processor
  std::string name_with_settings;
  u32 wave_size = 0;
  u32 shared_memory = 0;
  u64 instruction_limit = 0;
  u64 executed = 0;
  DeviceMemory memory;

  static constexpr u32 kMaxBlockSize = 1024;
  static constexpr Dim3 kMaxGrid = {0x7fffffff, 65536, 65536};
};

struct Argument {
  std::string kind;
  u32 offset, size;
};

struct Kernel {
  Kernel(const KernelSpec& spec, const Isa& isa);

  Program program;
  std::vector<Argument> arguments;
  u32 max_block_size;
};

struct Launch {
  Dim3 grid, block;
  u64 dynamic_lds;
  void** arguments;
};

// What all the waves of a launch are pointed to.
struct Segments {
  std::vector<u8> arguments;
  std::vector<u8> packet;
};

Segments make_segments(const Kernel& kernel, const Launch& launch);
void start_wave(Wave& wave, const Launch& launch, const Segments& segments, Dim3 block, u32 number);
void run_block(std::vector<Wave*>& waves, Device& device, Dim3 block);
void dispatch(Device& device, Kernel& kernel, const Launch& launch);

}  // namespace manygpu::emulator

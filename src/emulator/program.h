// A kernel's code, decoded from the disassembler's text a function at a time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "control.h"
#include "descriptor.h"
#include "wave.h"

namespace manygpu::emulator {

class Program {
 public:
  Program(const KernelSpec& spec, const Isa& isa);

  const Isa isa;
  const Descriptor descriptor;
  const Range image;
  const u64 descriptor_address;

  const Instruction* entry();
  // The start of any function, or an instruction of one that has been entered.
  const Instruction* at(u64 address);

 private:
  void decode_function(u64 offset);

  std::string_view listing_;
  std::map<u64, std::vector<Instruction>> functions_;
};

// "`text` (0x1a04)", for messages.
std::string describe(const Instruction& instruction);

}  // namespace manygpu::emulator

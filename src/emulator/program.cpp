#include "program.h"

#include <algorithm>
#include <cstdlib>

#include "isa/groups.h"

namespace manygpu::emulator {
namespace {

// "\ts_branch 56      // 000000001A1C: BF820038 <name+0x100>"
struct Line {
  std::string_view text;
  u64 address;
  u32 first_word;
};

std::vector<Line> lines_of_function(std::string_view listing, u64 offset) {
  size_t at = listing.find(formatted("\n%016lx <", offset));
  if (at == listing.npos) fail("no function starts at %#lx in the code object", offset);
  std::vector<Line> lines;
  for (at = listing.find('\n', at + 1); at + 1 < listing.size() && listing[at + 1] == '\t';) {
    const size_t end = std::min(listing.find('\n', at + 1), listing.size());
    const std::string_view line = listing.substr(at + 2, end - at - 2);
    at = end;
    const size_t comment = line.find("//");
    if (comment == line.npos || comment == 0) continue;  // "..." stands for padding
    char* colon = nullptr;
    const u64 address = std::strtoull(&line[comment + 2], &colon, 16);
    const std::string_view text = line.substr(0, line.find_last_not_of(' ', comment - 1) + 1);
    lines.push_back({text, address, u32(std::strtoul(colon + 1, nullptr, 16))});
  }
  if (lines.empty()) fail("the function at %#lx has no instructions", offset);
  return lines;
}

const Instruction* find_instruction(const std::vector<Instruction>& function, u64 offset) {
  const auto found = std::partition_point(function.begin(), function.end(),
                                          [&](const auto& one) { return one.address < offset; });
  return found != function.end() && found->address == offset ? &*found : nullptr;
}

Action decode(std::string_view text, const Context& context) {
  if (const size_t gap = text.find(" :: "); gap != text.npos) {
    Statement first(text.substr(0, gap), context), second(text.substr(gap + 4), context);
    return decode_dual(first, second);
  }
  for (const auto group : kGroups) {
    Statement statement(text, context);
    if (Action action = group(statement)) {
      statement.refuse_the_rest();
      return action;
    }
  }
  fail("the instruction is unknown to the emulator");
}

}  // namespace

std::string describe(const Instruction& instruction) {
  return formatted("`%.*s` (%#lx)", int(instruction.text.size()), instruction.text.data(),
                   instruction.address);
}

Program::Program(const KernelSpec& spec, const Isa& isa)
    : isa(isa),
      descriptor(load_as<Descriptor>(spec.image + spec.descriptor)),
      image{u64(spec.image), spec.image_size},
      descriptor_address(image.start + spec.descriptor),
      listing_(spec.listing) {}

const Instruction* Program::entry() {
  const u64 start = descriptor_address + descriptor.entry_offset;
  const Instruction* first = at(start);
  // Firmware that preloads arguments skips the code that would load them.
  constexpr u64 kPreloadPrologue = 256;
  return descriptor.preload_words() ? at(start + kPreloadPrologue) : first;
}

const Instruction* Program::at(u64 address) {
  const u64 offset = address - image.start;
  if (auto after = functions_.upper_bound(offset); after != functions_.begin()) {
    if (const Instruction* found = find_instruction((--after)->second, offset)) return found;
  }
  decode_function(offset);
  return functions_[offset].data();
}

// Everything is decoded before anything runs, so a path that no test takes is refused too.
void Program::decode_function(u64 offset) {
  const std::vector<Line> lines = lines_of_function(listing_, offset);
  std::vector<Instruction> function;
  for (const Line& line : lines) function.push_back({nullptr, line.text, line.address});
  function.push_back({[](Wave&) { fail("the wave ran past the end of its function"); },
                      lines.back().text, lines.back().address + 1});
  Context context{isa, descriptor.registers(isa), descriptor.wave_size(), 0, 0, nullptr, {}};
  for (size_t at = 0; at < lines.size(); ++at) {
    const u64 after = lines[at].address + 4;
    context.first_word = lines[at].first_word;
    context.next_address = image.start + after;
    context.branch_target = find_instruction(function, after + 4 * i16(lines[at].first_word));
    if (const std::string_view text = lines[at].text; text.starts_with("s_set_gpr_idx_o")) {
      context.index_mode = text.ends_with("off") ? "" : text.substr(text.rfind(' ') + 1);
    }
    try {
      function[at].run = decode(lines[at].text, context);
    } catch (const Fault& fault) {
      throw Fault{"at " + describe(function[at]) + ": " + fault.message};
    }
  }
  functions_[offset] = std::move(function);
}

}  // namespace manygpu::emulator

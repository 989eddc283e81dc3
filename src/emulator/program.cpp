#include "program.h"

#include <algorithm>
#include <cstdlib>

#include "isa/groups.h"
#include "supervisor.h"

namespace manygpu::emulator {
namespace {

// "\ts_branch 56      // 000000001A1C: BF820038 <name+0x100>"
struct Line {
  std::string_view text;
  u64 address;
  u32 first_word;
};

std::vector<Line> lines_of_function(std::string_view listing, u64 offset) {
  std::vector<Line> lines;
  for (size_t at = 0, end; at < listing.size(); at = end + 1) {
    end = std::min(listing.find('\n', at), listing.size());
    if (listing[at] != '\t') continue;  // a label
    const std::string_view line = listing.substr(at + 1, end - at - 1);
    const size_t comment = line.find("//");
    if (comment == line.npos || comment == 0) continue;  // "..." stands for padding
    char* colon = nullptr;
    const u64 address = std::strtoull(&line[comment + 2], &colon, 16);
    const std::string_view text = line.substr(0, line.find_last_not_of(' ', comment - 1) + 1);
    lines.push_back({text, address, u32(std::strtoul(colon + 1, nullptr, 16))});
  }
  if (lines.empty()) fail("no function starts at %#lx in the code object", offset);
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
  Statement statement(text, context);
  if (has_no_effect(statement)) return nullptr;
  for (const auto group : kGroups) {
    if (Action action = group(statement)) {
      statement.refuse_the_rest();
      return action;
    }
  }
  lack("the instruction is unknown to the emulator");
}

// A third of all instructions only concern timing, and a wave passes over those in one step.
void find_leaps(std::vector<Instruction>& instructions) {
  for (auto each = instructions.rbegin(); each != instructions.rend(); ++each) {
    for (const bool checks_waits : {false, true}) {
      Instruction::Leap& leap = each->leaps[checks_waits] = {&*each, 1};
      if (each->run || (checks_waits && each->traffic.has_event)) continue;
      leap = each[-1].leaps[checks_waits];
      ++leap.count;
    }
  }
}

}  // namespace

Program::Program(std::string code, Range image, u64 descriptor_address, const Isa& isa, bool strict)
    : code(std::move(code)),
      isa(isa),
      descriptor(load_as<Descriptor>(reinterpret_cast<void*>(descriptor_address))),
      image(image),
      descriptor_address(descriptor_address),
      strict_(strict) {}

const Instruction* Program::entry() {
  const u64 start = descriptor_address + descriptor.entry_offset;
  const Instruction* first = at(start);
  // Firmware that preloads arguments skips the code that would load them.
  constexpr u64 kPreloadPrologue = 256;
  return descriptor.preload_words() ? at(start + kPreloadPrologue) : first;
}

const Instruction* Program::at(u64 address) {
  const std::lock_guard lock(mutex_);
  const u64 offset = address - image.start;
  if (auto after = functions_.upper_bound(offset); after != functions_.begin()) {
    if (const auto* found = find_instruction((--after)->second->instructions, offset)) return found;
  }
  auto function = std::make_unique<Function>();
  decode_function(offset, *function);
  return (functions_[offset] = std::move(function))->instructions.data();
}

void Program::decode_function(u64 offset, Function& function) {
  function.listing = std::move(ask({"listing", code, std::to_string(offset)}).at(0));
  const std::vector<Line> lines = lines_of_function(function.listing, offset);
  std::vector<Instruction>& instructions = function.instructions;
  instructions.reserve(lines.size() + 1);
  for (const Line& line : lines) instructions.push_back({{}, nullptr, {}, line.text, line.address});
  instructions.push_back({{},
                          [](Wave&) { fail("the wave ran past the end of its function"); },
                          {},
                          lines.back().text,
                          lines.back().address + 1});
  Context context{isa, descriptor.registers(isa), descriptor.wave_size(), 0, 0, nullptr, {}};
  const bool has_compare_and_swap =
      contains(function.listing, "_atomic_cmpswap") || contains(function.listing, "\tds_cmpst");
  const Instruction* last_poll = nullptr;
  for (size_t at = 0; at < lines.size(); ++at) {
    const std::string_view text = lines[at].text;
    const u64 after = lines[at].address + 4;
    context.first_word = lines[at].first_word;
    context.next_address = image.start + after;
    context.branch_target =
        text.starts_with("s_branch") || text.starts_with("s_cbranch")
            ? find_instruction(instructions, after + 4 * i16(context.first_word))
            : nullptr;
    if (text.starts_with("s_set_gpr_idx_o")) {
      context.index_mode = text.ends_with("off") ? "" : text.substr(text.rfind(' ') + 1);
    }
    try {
      instructions[at].run = decode(text, context);
      instructions[at].traffic = Traffic::of(text, context);
    } catch (Fault& fault) {
      instructions[at].run = [fault](Wave&) { throw fault; };
      if (!strict_) continue;
      fault.add("instruction", std::string(text));
      fault.add("address", lines[at].address);
      throw;
    }
    instructions[at].may_be_widened = std::exchange(context.is_atomic, false) ||
                                      (has_compare_and_swap && instructions[at].traffic.results);
    if (std::exchange(context.talks_to_other_blocks, false) && instructions[at].traffic.results) {
      last_poll = &instructions[at];
    }
    const bool repeats_a_poll =
        last_poll && context.branch_target && context.branch_target <= last_poll;
    may_wait_for_blocks_ |= repeats_a_poll || text.starts_with("s_swappc");
  }
  find_leaps(instructions);
}

}  // namespace manygpu::emulator

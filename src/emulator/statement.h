// One instruction's text, split up for the decoders.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fault.h"
#include "operand.h"

namespace manygpu::emulator {

// What a decoder may need to know beside the text.
struct Context {
  Isa isa;
  RegisterCounts registers;
  int wave_size;
  u32 first_word;                              // of the encoding
  u64 next_address;                            // as s_getpc sees it
  const Instruction* branch_target;            // if the instruction is a branch within its function
  std::string_view index_mode;                 // that of s_set_gpr_idx_on, until s_set_gpr_idx_off
  mutable bool talks_to_other_blocks = false;  // set by the decoder of such an instruction
  mutable bool is_atomic = false;              // likewise
};

class Statement {
 public:
  Statement(std::string_view text, const Context& context);

  const Context& context;
  std::string_view mnemonic;  // without _e32, _e64, _dpp and _sdwa
  bool is_sdwa = false;
  bool is_dpp = false;

  size_t operand_count() const { return operands_.size(); }
  void expect_operands(size_t count) const;
  Operand operand(size_t position) const;
  std::string_view operand_text(size_t position) const;

  // A decoder takes the modifiers it implements. Any that is left over refuses the instruction.
  std::optional<std::string_view> take(std::string_view modifier);
  bool take_flag(std::string_view modifier) { return take(modifier).has_value(); }
  i64 take_number(std::string_view modifier, i64 otherwise);
  std::vector<int> take_list(std::string_view modifier);
  // A list of ones and zeros, as a mask.
  u32 take_bits(std::string_view modifier, u32 otherwise);
  void ignore(std::string_view modifiers);
  void refuse_the_rest() const;

 private:
  std::vector<std::string_view> operands_;
  std::vector<std::string_view> modifiers_;
};

// Tables give all the spellings of an instruction in one string, with spaces between.
bool is_among(std::string_view name, std::string_view names);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}
bool remove_prefix(std::string_view& text, std::string_view prefix);
bool remove_suffix(std::string_view& text, std::string_view suffix);
// Splits at separators outside brackets.
std::vector<std::string_view> split(std::string_view text, char separator);

template <class Row, size_t N>
const Row* find_row(const Row (&table)[N], std::string_view name) {
  for (const Row& row : table) {
    if (is_among(name, row.names)) return &row;
  }
  return nullptr;
}

// For the tables that are too long to search row by row.
template <class Row>
auto index_by_name(std::initializer_list<std::span<const Row>> tables) {
  std::unordered_map<std::string_view, const Row*> rows;
  for (const auto table : tables) {
    for (const Row& row : table) {
      for (const std::string_view name : split(row.names, ' ')) rows[name] = &row;
    }
  }
  return rows;
}

}  // namespace manygpu::emulator

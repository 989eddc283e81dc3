// Decodes the vector ALU's forms: plain, VOP3, SDWA, DPP, mixed precision, packed and dual.
#include <string>

#include "groups.h"
#include "vector_step.h"

namespace manygpu::emulator {
namespace {

// Sets the row for `name`, or for the form of it that the modifiers ask for.
bool choose_row(VectorStep& step, std::string name, Statement& statement) {
  if (name.starts_with("v_dot") && contains(name, "_iu")) {
    const u32 is_signed = statement.take_bits("neg_lo", 0);
    name += {'+', "ui"[is_signed & 1], "ui"[is_signed >> 1 & 1]};
  }
  if (statement.context.isa.has_fnuz && (contains(name, "_fp8") || contains(name, "_bf8"))) {
    name += "+fnuz";
  }
  step.op = find_lane_op(name);
  if (!step.op || !statement.take_flag("clamp")) return step.op;
  // The hardware ignores it on a float dot product (RDNA 3 ISA, "Output Clamping").
  if (step.op->signature.sources[0] == Kind::pair16) return true;
  const Kind result = step.op->signature.result;
  step.clamp = result == Kind::f16 || result == Kind::f32 || result == Kind::f64;
  if (!step.clamp) step.op = find_lane_op(name + "+clamp");
  if (!step.op) lack("the modifier `clamp` is unknown to the emulator here");
  return true;
}

// Before gfx10 a 16-bit result clears the other half, but for the instructions that gained op_sel
// (LLVM's zeroesHigh16BitsOfDest).
bool keeps_other_half(const VectorStep& step, const Statement& statement) {
  if (statement.context.isa.major >= 10) return true;
  if (is_among(statement.mnemonic, "v_add_i16 v_sub_i16 v_cvt_pk_fp8_f32 v_cvt_pk_bf8_f32")) {
    return true;
  }
  return step.op->signature.source_count >= 3 && !contains(statement.mnemonic, "legacy") &&
         !is_among(statement.mnemonic, "v_mac_f16 v_madak_f16 v_madmk_f16");
}

// Returns the position of the first source.
size_t read_destinations(VectorStep& step, const Statement& statement) {
  const Signature& signature = step.op->signature;
  size_t position = 0;
  if (signature.result != Kind::none) {
    Operand operand = statement.operand(position++);
    const bool high = std::exchange(operand.high, false);
    step.destination.words = 1 + is_wide(signature.result);
    step.destination.index = operand.vector(step.destination.words);
    if (is_narrow(signature.result)) {
      step.destination.select(16 * high, 16, keeps_other_half(step, statement));
    }
  }
  // From gfx10, v_cmpx writes only exec.
  if (signature.has_flag && !(step.flag_to_exec && statement.context.isa.major >= 10)) {
    step.flag_register = statement.operand(position++).scalar_destination();
  }
  return position;
}

Operand implicit_source(Implicit implicit, Statement& statement) {
  if (implicit == Implicit::destination) return statement.operand(0);
  if (implicit == Implicit::vcc) return Operand::special(kVcc);
  return Operand::number(statement.take_number("bitop3", 0));
}

// Returns how many sources the text has.
int read_operands(VectorStep& step, Statement& statement, bool has_predicate = false) {
  const Signature& signature = step.op->signature;
  const bool has_implicit = step.op->implicit != Implicit::none;
  const int written = signature.source_count - has_implicit - has_predicate;
  const size_t first = read_destinations(step, statement);
  statement.expect_operands(first + written);
  for (int at = 0; at < written; ++at) {
    step.sources[at] = {statement.operand(first + at), signature.sources[at]};
  }
  if (has_implicit) {
    step.sources[written] = {implicit_source(step.op->implicit, statement),
                             signature.sources[written]};
  }
  return written;
}

Action run_two(const VectorStep& first, const VectorStep& second) {
  const ReadyStep one(first), other(second);
  if (!second.reads(first.destination.index)) {
    return [one, other](Wave& wave) { one.run(wave), other.run(wave); };
  }
  return [one, other](Wave& wave) {
    ReadyStep::Results results[2];
    one.compute(wave, wave.exec(), results[0]);
    other.compute(wave, wave.exec(), results[1]);
    one.commit(wave, results[0]);
    other.commit(wave, results[1]);
  };
}

// One half of a packed source: 16 bits of a register, or one register of two.
Source packed_source(Operand operand, Kind kind, bool high, bool negate) {
  if (!is_narrow(kind)) {
    const bool is_register = operand.is_vector() || operand.is_scalar();
    if (!is_register && high) operand = Operand::number(0);
    operand.index += high;
    operand.count /= 2;
  }
  Source source(operand, kind);
  if (is_narrow(kind) && high) source.select(16, 16);
  if (negate) source.negate(kind);
  return source;
}

// v_pk_<name> is v_<name> on each half.
Action decode_packed(Statement& statement, std::string_view name) {
  VectorStep step;
  if (!choose_row(step, "v_" + std::string(name), statement)) return nullptr;
  const Signature& signature = step.op->signature;
  const bool narrow = is_narrow(signature.result), is_move = name == "mov_b32";
  const bool accumulates = step.op->implicit == Implicit::destination;
  statement.expect_operands(is_move ? 3 : 1 + signature.source_count - accumulates);
  const u32 high[2] = {statement.take_bits("op_sel", 0), statement.take_bits("op_sel_hi", 7)};
  const u32 negate[2] = {statement.take_bits("neg_lo", 0), statement.take_bits("neg_hi", 0)};
  VectorStep halves[2] = {step, step};
  for (int half = 0; half < 2; ++half) {
    Destination& destination = halves[half].destination;
    destination.words = 1;
    destination.index = statement.operand(0).vector(narrow ? 1 : 2) + (narrow ? 0 : half);
    if (narrow) destination.select(16 * half, 16, true);
    for (int at = 0; at < signature.source_count; ++at) {
      // v_pk_mov_b32 takes its low result from the first source and its high from the second.
      const int position = is_move ? 1 + half : accumulates && at == 2 ? 0 : 1 + at;
      const bool from_high = (is_move ? high[0] >> half : high[half] >> at) & 1;
      halves[half].sources[at] = packed_source(statement.operand(position), signature.sources[at],
                                               from_high, negate[half] >> at & 1);
    }
  }
  return run_two(halves[0], halves[1]);
}

VectorStep half_of_dual(Statement& statement) {
  std::string_view name = statement.mnemonic;
  VectorStep step;
  if (!choose_row(step, std::string(name), statement) &&
      !(remove_prefix(name, "v_dual_") && choose_row(step, "v_" + std::string(name), statement))) {
    lack("the instruction is unknown to the emulator");
  }
  read_operands(step, statement);
  statement.refuse_the_rest();
  return step;
}

}  // namespace

const LaneOp* find_lane_op(std::string_view name) {
  static const auto by_name = index_by_name<LaneOp>(
      {kIntegerOps, kBitOps, kFloatOps, kDivisionOps, kConvertOps, kCompareOps, kDotOps});
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

bool set_comparison(VectorStep& step, std::string_view predicate_and_type) {
  const size_t gap = predicate_and_type.find('_');
  if (gap == std::string_view::npos) return false;
  const int outcomes = accepted_outcomes(predicate_and_type.substr(0, gap));
  step.op = outcomes < 0 ? find_lane_op(predicate_and_type)
                         : find_lane_op("compare" + std::string(predicate_and_type.substr(gap)));
  step.sources[2] = {Operand::number(outcomes), Kind::b32};
  return step.op;
}

Action decode_vector(Statement& statement) {
  std::string_view name = statement.mnemonic;
  if (!name.starts_with("v_")) return nullptr;
  if (remove_prefix(name, "v_pk_")) return decode_packed(statement, name);
  VectorStep step;
  step.flag_to_exec = remove_prefix(name, "v_cmpx_");
  const bool compares = step.flag_to_exec || remove_prefix(name, "v_cmp_");
  if (!(compares ? set_comparison(step, name) : choose_row(step, std::string(name), statement))) {
    return nullptr;
  }
  const int sources = read_operands(step, statement, compares && !name.starts_with("class_"));
  read_modifiers(step, statement, sources);
  return ReadyStep(step).action();
}

Action decode_dual(Statement& first, Statement& second) {
  return run_two(half_of_dual(first), half_of_dual(second));
}

}  // namespace manygpu::emulator

// The modifiers that follow a vector instruction's operands.
#include "vector_step.h"

namespace manygpu::emulator {
namespace {

void read_op_sel(VectorStep& step, Statement& statement, int sources) {
  const Signature& signature = step.op->signature;
  const std::vector<int> high = statement.take_list("op_sel");
  for (int at = 0; at < int(high.size()); ++at) {
    if (!high[at]) continue;
    const bool is_result = at >= sources && at + 1 == int(high.size());
    if (!is_narrow(is_result ? signature.result : signature.sources[at % kMaxSources])) {
      lack("op_sel on an operand that is not 16 bits wide is unknown to the emulator");
    }
    if (!is_result) {
      step.sources[at].select(16, 16);
      continue;
    }
    step.destination.select(16, 16, true);
    if (step.op->implicit == Implicit::destination) step.sources[sources].select(16, 16);
  }
}

// {first bit, bits}
std::pair<int, int> sdwa_field(std::optional<std::string_view> given) {
  std::string_view name = given.value_or("DWORD");
  if (remove_prefix(name, "BYTE_")) return {8 * parse_integer(name), 8};
  if (remove_prefix(name, "WORD_")) return {16 * parse_integer(name), 16};
  if (name != "DWORD") lack("this SDWA selector is unknown to the emulator");
  return {0, 32};
}

void read_sdwa(VectorStep& step, Statement& statement) {
  for (int at = 0; at < 2; ++at) {
    const auto [first_bit, bits] = sdwa_field(statement.take(at ? "src1_sel" : "src0_sel"));
    step.sources[at].select(first_bit, bits);
  }
  const auto [first_bit, bits] = sdwa_field(statement.take("dst_sel"));
  const std::string_view unused = statement.take("dst_unused").value_or("UNUSED_PAD");
  if (unused == "UNUSED_SEXT") lack("the modifier `UNUSED_SEXT` is unknown to the emulator");
  step.destination.select(first_bit, bits, unused == "UNUSED_PRESERVE");
}

// v_fma_mix*: op_sel_hi marks the sources that are f16, and op_sel picks their halves.
void read_mixed(VectorStep& step, Statement& statement) {
  const u32 is_half = statement.take_bits("op_sel_hi", 0), high = statement.take_bits("op_sel", 0);
  for (int at = 0; at < 3; ++at) {
    if (!(is_half >> at & 1)) continue;
    Source& source = step.sources[at] = {statement.operand(1 + at), Kind::f16};
    source.select(16 * (high >> at & 1), 16);
    source.widen_half = true;
  }
  if (contains(statement.mnemonic, "mixhi")) step.destination.select(16, 16, true);
}

void read_dot_negation(VectorStep& step, Statement& statement) {
  const u32 low = statement.take_bits("neg_lo", 0), high = statement.take_bits("neg_hi", 0);
  for (int at = 0; at < 2; ++at) {
    step.sources[at].flip ^= (low >> at & 1) << 15 | (high >> at & 1) << 31;
    step.sources[at].adjusted |= step.sources[at].flip != 0;
  }
  if ((low ^ high) & 4) lack("unlike neg_lo and neg_hi on a sum are unknown to the emulator");
  if (low & 4) step.sources[2].negate(step.op->signature.sources[2]);
}

}  // namespace

void read_modifiers(VectorStep& step, Statement& statement, int sources) {
  const Kind result = step.op->signature.result;
  if (contains(statement.mnemonic, "_mix")) read_mixed(step, statement);
  if (step.op->signature.sources[0] == Kind::pair16) read_dot_negation(step, statement);
  read_op_sel(step, statement, sources);
  if (const i64 byte = statement.take_number("byte_sel", 0)) step.sources[0].select(8 * byte, 8);
  if (statement.is_sdwa) read_sdwa(step, statement);
  if (statement.is_dpp) {
    if (step.sources[0].from != Source::From::vector) fail("DPP needs a vector source");
    step.dpp = std::make_shared<Dpp>(statement);
  }
  if (result == Kind::f16 || result == Kind::f32 || result == Kind::f64) {
    step.scale = f32(statement.take_number("mul", 1)) / statement.take_number("div", 1);
  }
}

}  // namespace manygpu::emulator

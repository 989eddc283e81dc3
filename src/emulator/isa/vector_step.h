// One pass of a LaneOp over a wave, with its operands decoded. A packed or a dual instruction is
// two.
#pragma once

#include <memory>

#include "dpp.h"
#include "lane_op.h"

namespace manygpu::emulator {

struct Source {
  enum class From : u8 { vector, scalar, constant, mask };

  From from = From::constant;
  bool wide = false;
  u16 index = 0;
  const u32* constant[2] = {};  // the same word in every lane

  // Applied in this order, to the word that has the sign.
  bool adjusted = false;
  u8 shift = 0;
  u8 width = 32;
  bool sign_extend = false;
  bool widen_half = false;
  u32 clear = 0;
  u32 flip = 0;

  Source() = default;
  Source(const Operand& operand, Kind kind);
  void select(int first_bit, int bits);
  void negate(Kind kind);
};

struct Destination {
  u16 index = 0;
  u8 words = 0;
  u8 shift = 0;
  u32 written = ~0u;  // the bits that the result goes to
  u32 kept = 0;       // the others become 0

  void select(int first_bit, int bits, bool keep_the_rest);
};

struct VectorStep {
  const LaneOp* op = nullptr;
  Source sources[kMaxSources];
  Destination destination;
  i16 flag_register = -1;
  bool flag_to_exec = false;
  bool clamp = false;
  f32 scale = 1;
  std::shared_ptr<const Dpp> dpp;

  struct Results {
    LaneOutputs chunks[kMaxLanes / kChunk];
    u64 active;
  };

  // Apart, as every source is read before any register changes.
  void compute(const Wave& wave, u64 exec, Results& results) const;
  void commit(Wave& wave, const Results& results) const;
};

// `sources` is how many the text has.
void read_modifiers(VectorStep& step, Statement& statement, int sources);

// Finds the row of v_cmp_<predicate>_<type>, given the text after "cmp_", and sets its predicate.
bool set_comparison(VectorStep& step, std::string_view predicate_and_type);

}  // namespace manygpu::emulator

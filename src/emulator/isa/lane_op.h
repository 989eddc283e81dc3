// A row of the vector ALU's tables: what one lane computes. Operand forms, modifiers, DPP, SDWA and
// the exec mask are applied around it, in the same way for every row.
#pragma once

#include <span>

#include "signature.h"

namespace manygpu::emulator {

// Lanes are computed half a wave64 at a time: a fixed count lets the compiler vectorise.
inline constexpr int kChunk = 32;

struct LaneInputs {
  const u32* low[kMaxSources];
  const u32* high[kMaxSources];
};

struct LaneOutputs {
  alignas(64) u32 low[kChunk];
  u32 high[kChunk];
  u32 flag[kChunk];
};

using LaneLoop = void (*)(const LaneInputs&, LaneOutputs&);

// Where the last source comes from, if the text does not give it.
enum class Implicit : u8 { none, destination, vcc, truth_table };

struct LaneOp {
  const char* names;  // "name+clamp" is the saturating form of an integer instruction
  Signature signature;
  LaneLoop loop;
  Implicit implicit;
};

template <class Meaning, class Call = decltype(&Meaning::operator())>
struct LaneLoopOf;

template <class Meaning, class Result, class... Sources>
struct LaneLoopOf<Meaning, Result (Meaning::*)(Sources...) const> {
  static constexpr Signature kSignature = Signature::of<Result, Sources...>();

  template <size_t... I>
  static void run(const LaneInputs& inputs, LaneOutputs& __restrict out) {
    const LaneInputs in = inputs;
    for (int lane = 0; lane < kChunk; ++lane) {
      const Result result = Meaning{}(
          from_words<Sources>(in.low[I][lane], sizeof(Sources) == 8 ? in.high[I][lane] : 0)...);
      if constexpr (std::is_same_v<Result, bool>) {
        out.flag[lane] = result;
      } else if constexpr (kIsFlagged<Result>) {
        out.flag[lane] = result.flag;
        out.low[lane] = to_bits(result.value);
        if constexpr (sizeof result.value == 8) out.high[lane] = to_bits(result.value) >> 32;
      } else {
        out.low[lane] = to_bits(result);
        if constexpr (sizeof result == 8) out.high[lane] = to_bits(result) >> 32;
      }
    }
  }

  template <size_t... I>
  static constexpr LaneLoop loop(std::index_sequence<I...>) {
    return run<I...>;
  }
};

template <class Meaning>
constexpr LaneOp op(const char* names, Meaning, Implicit implicit = Implicit::none) {
  using Loop = LaneLoopOf<Meaning>;
  return {names, Loop::kSignature,
          Loop::loop(std::make_index_sequence<Loop::kSignature.source_count>{}), implicit};
}

extern const std::span<const LaneOp> kIntegerOps, kBitOps, kFloatOps, kDivisionOps, kConvertOps,
    kCompareOps, kDotOps;

const LaneOp* find_lane_op(std::string_view name);

// A comparison's outcomes, of which each predicate accepts some: "le" is kLess | kEqual.
enum Outcome : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
// -1 for an unknown predicate.
int accepted_outcomes(std::string_view predicate);

}  // namespace manygpu::emulator

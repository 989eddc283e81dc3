// Vector comparisons: one row for each type, which takes the predicate as its last source.
#include "../statement.h"
#include "lane_op.h"

namespace manygpu::emulator {
namespace {

template <class T>
constexpr auto kCompare = [](T a, T b, u32 accepted) -> bool {
  const u32 ordered = (a < b ? kLess : 0u) | (a == b ? kEqual : 0u) | (a > b ? kGreater : 0u);
  return (ordered ? ordered : kUnordered) & accepted;
};

// From bit 0: signalling NaN, quiet NaN, then -inf, -normal, -subnormal, -0 and their mirror
// images.
template <class T, int kFractionBits>
constexpr auto kIsInClass = [](T a, u32 classes) -> bool {
  constexpr int kSignBit = 8 * sizeof(T) - 1;
  const u64 bits = to_bits(a), magnitude = bits & low_bits(kSignBit);
  const u64 infinity = low_bits(kSignBit) & ~low_bits(kFractionBits);
  if (magnitude > infinity) return classes >> (bits >> (kFractionBits - 1) & 1) & 1;
  const int size = magnitude == infinity ? 3 : magnitude >> kFractionBits ? 2 : magnitude != 0;
  return classes >> (bits >> kSignBit ? 5 - size : 6 + size) & 1;
};

constexpr LaneOp kCompareTable[] = {
    op("compare_i16", kCompare<i16>),     op("compare_u16", kCompare<u16>),
    op("compare_i32", kCompare<i32>),     op("compare_u32", kCompare<u32>),
    op("compare_i64", kCompare<i64>),     op("compare_u64", kCompare<u64>),
    op("compare_f16", kCompare<f16>),     op("compare_f32", kCompare<f32>),
    op("compare_f64", kCompare<f64>),     op("class_f16", kIsInClass<f16, 10>),
    op("class_f32", kIsInClass<f32, 23>), op("class_f64", kIsInClass<f64, 52>),
};

// In the order of the masks of outcomes that they accept.
constexpr std::string_view kPredicates[] = {"f",   "lt",  "eq",  "le",   "gt",  "lg ne",
                                            "ge",  "o",   "u",   "nge",  "nlg", "ngt",
                                            "nle", "neq", "nlt", "t tru"};

}  // namespace

constinit const std::span<const LaneOp> kCompareOps = kCompareTable;

int accepted_outcomes(std::string_view predicate) {
  for (int outcomes = 0; outcomes < 16; ++outcomes) {
    if (is_among(predicate, kPredicates[outcomes])) return outcomes;
  }
  return -1;
}

}  // namespace manygpu::emulator

// The steps of quantising, for the CPU and GPUs alike.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/four_bit/format.h"

namespace manygpu::four_bit {

// A value takes the nibble of the nearest code; on a boundary, the lower one's.
struct Boundaries {
  float between[kCodes - 1];
  uint64_t nibbles;  // of the codes in rising order, four bits each
};

inline Boundaries boundaries_of(const Weight& weight) {
  Boundaries boundaries{.nibbles = weight.quant_type == MANYGPU_NF4 ? 0xfedcba9876543210
                                                                    : 0x3254761089efcdab};
  const auto code = [&](int rank) {
    return codes_of(weight).of[boundaries.nibbles >> 4 * rank & 15];
  };
  for (int i = 0; i < kCodes - 1; ++i) boundaries.between[i] = (code(i) + code(i + 1)) / 2;
  // FP4 has two zeros. Zero itself takes the positive one.
  if (weight.quant_type == MANYGPU_FP4) boundaries.between[7] = -FLT_MIN;
  return boundaries;
}

// Magnitudes are ordered as their bits are, and a NaN comes out on top.
MANYGPU_ANYWHERE float larger_magnitude(float a, float b) {
  const uint32_t first = bit_cast<uint32_t>(a) & 0x7fffffffu;
  const uint32_t second = bit_cast<uint32_t>(b) & 0x7fffffffu;
  return bit_cast<float>(first > second ? first : second);
}

MANYGPU_ANYWHERE float inverse_of(float absmax) {
  return 1 / (absmax > FLT_MIN ? absmax : FLT_MIN);
}

MANYGPU_ANYWHERE uint32_t encode(const Boundaries& boundaries, float scaled) {
  int rank = 0;
  for (int i = 0; i < kCodes - 1; ++i) rank += scaled > boundaries.between[i];
  return boundaries.nibbles >> 4 * rank & 15;
}

MANYGPU_ANYWHERE uint8_t encode_byte(const ManygpuQuantize4bit& job, const Boundaries& boundaries,
                                     float inverse, int64_t byte) {
  const float even = load_value(job.values, job.type, 2 * byte);
  const float odd =
      2 * byte + 1 < job.weight.count ? load_value(job.values, job.type, 2 * byte + 1) : 0;
  return encode(boundaries, even * inverse) << 4 | encode(boundaries, odd * inverse);
}

struct NestedMap {
  float of[MANYGPU_NESTED_CODES];
};

// The signed "dynamic" 8-bit type of Dettmers (2015): seven decades, each cut into twice as many
// steps as the one below, with 0 and 1.
inline const NestedMap& dynamic_map() {
  static const NestedMap map = [] {
    NestedMap made{{0, 1}};
    float* next = made.of + 2;
    for (int decade = 0; decade < 7; ++decade) {
      for (int step = 0; step < 1 << decade; ++step) {
        const double value = std::pow(10., decade - 6) * (0.1 + 0.9 * (step + 0.5) / (1 << decade));
        *next++ = static_cast<float>(value);
        *next++ = static_cast<float>(-value);
      }
    }
    std::sort(made.of, next);
    return made;
  }();
  return map;
}

MANYGPU_ANYWHERE uint8_t encode_nested(const float* map, float scaled) {
  int index = 0;
  for (int step = MANYGPU_NESTED_CODES / 2; step > 0; step /= 2) {
    if (scaled > (map[index + step - 1] + map[index + step]) / 2) index += step;
  }
  return index;
}

// The weight's arrays are outputs here, and inputs everywhere else.
template <class T>
MANYGPU_ANYWHERE T* writable(const void* array) {
  return static_cast<T*>(const_cast<void*>(array));
}

}  // namespace manygpu::four_bit

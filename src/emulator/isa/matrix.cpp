// MFMA and WMMA: D = A B + C, for square tiles whose elements are spread over a wave's registers.
//
// Lane l holds row l % size of A and the same column of B. The lanes with one l / size form a
// group, and the groups hold separate products ("blocks") first, then separate runs of k.
#include <cmath>

#include "../float8.h"
#include "groups.h"
#include "signature.h"

namespace manygpu::emulator {
namespace {

enum class Element : u8 { f32, f16, bf16, i32, i8, u8, i4, u4, fp8, bf8, fp8_fnuz, bf8_fnuz };

int bits_in(Element element) {
  constexpr int kBits[] = {32, 16, 16, 32, 8, 8, 4, 4, 8, 8, 8, 8};
  return kBits[int(element)];
}

struct Shape {
  const char* names;
  int size, depth, blocks;
  Element input, output;
};

constexpr Element kF32 = Element::f32, kF16 = Element::f16, kBf16 = Element::bf16;
constexpr Element kI32 = Element::i32, kI8 = Element::i8, kI4 = Element::i4;

// After "v_mfma_" or "v_wmma_". Each "fp8" stands for "bf8" too.
constexpr Shape kShapes[] = {
    {"f32_32x32x1f32 f32_32x32x1_2b_f32", 32, 1, 2, kF32, kF32},
    {"f32_16x16x1f32 f32_16x16x1_4b_f32", 16, 1, 4, kF32, kF32},
    {"f32_4x4x1f32 f32_4x4x1_16b_f32", 4, 1, 16, kF32, kF32},
    {"f32_32x32x2f32 f32_32x32x2_f32", 32, 2, 1, kF32, kF32},
    {"f32_16x16x4f32 f32_16x16x4_f32", 16, 4, 1, kF32, kF32},
    {"f32_32x32x4f16 f32_32x32x4_2b_f16", 32, 4, 2, kF16, kF32},
    {"f32_16x16x4f16 f32_16x16x4_4b_f16", 16, 4, 4, kF16, kF32},
    {"f32_4x4x4f16 f32_4x4x4_16b_f16", 4, 4, 16, kF16, kF32},
    {"f32_32x32x8f16 f32_32x32x8_f16", 32, 8, 1, kF16, kF32},
    {"f32_16x16x16f16 f32_16x16x16_f16", 16, 16, 1, kF16, kF32},
    {"f32_32x32x16_f16", 32, 16, 1, kF16, kF32},
    {"f32_16x16x32_f16", 16, 32, 1, kF16, kF32},
    {"f32_32x32x2bf16", 32, 2, 2, kBf16, kF32},
    {"f32_16x16x2bf16", 16, 2, 4, kBf16, kF32},
    {"f32_4x4x2bf16", 4, 2, 16, kBf16, kF32},
    {"f32_32x32x4bf16", 32, 4, 1, kBf16, kF32},
    {"f32_16x16x8bf16", 16, 8, 1, kBf16, kF32},
    {"f32_32x32x4bf16_1k f32_32x32x4_2b_bf16", 32, 4, 2, kBf16, kF32},
    {"f32_16x16x4bf16_1k f32_16x16x4_4b_bf16", 16, 4, 4, kBf16, kF32},
    {"f32_4x4x4bf16_1k f32_4x4x4_16b_bf16", 4, 4, 16, kBf16, kF32},
    {"f32_32x32x8bf16_1k f32_32x32x8_bf16", 32, 8, 1, kBf16, kF32},
    {"f32_16x16x16bf16_1k f32_16x16x16_bf16", 16, 16, 1, kBf16, kF32},
    {"f32_32x32x16_bf16", 32, 16, 1, kBf16, kF32},
    {"f32_16x16x32_bf16", 16, 32, 1, kBf16, kF32},
    {"f32_32x32x16_fp8_fp8", 32, 16, 1, Element::fp8, kF32},
    {"f32_16x16x32_fp8_fp8", 16, 32, 1, Element::fp8, kF32},
    {"f32_16x16x16_fp8_fp8", 16, 16, 1, Element::fp8, kF32},
    {"i32_32x32x4i8 i32_32x32x4_2b_i8", 32, 4, 2, kI8, kI32},
    {"i32_16x16x4i8 i32_16x16x4_4b_i8", 16, 4, 4, kI8, kI32},
    {"i32_4x4x4i8 i32_4x4x4_16b_i8", 4, 4, 16, kI8, kI32},
    {"i32_32x32x8i8", 32, 8, 1, kI8, kI32},
    {"i32_16x16x16i8 i32_16x16x16_iu8", 16, 16, 1, kI8, kI32},
    {"i32_32x32x16_i8", 32, 16, 1, kI8, kI32},
    {"i32_16x16x32_i8", 16, 32, 1, kI8, kI32},
    {"i32_32x32x32_i8", 32, 32, 1, kI8, kI32},
    {"i32_16x16x64_i8", 16, 64, 1, kI8, kI32},
    {"f16_16x16x16_f16", 16, 16, 1, kF16, kF16},
    {"bf16_16x16x16_bf16", 16, 16, 1, kBf16, kBf16},
    {"i32_16x16x16_iu4", 16, 16, 1, kI4, kI32},
    {"i32_16x16x32_iu4", 16, 32, 1, kI4, kI32},
};

// A float holds the product of any two narrower inputs, and any of these sums of integers, exactly.
template <Element kElement>
f32 value_of(u32 bits) {
  if constexpr (kElement == Element::f32) return float_of(bits);
  if constexpr (kElement == Element::f16) return half_of<f16>(bits);
  if constexpr (kElement == Element::bf16) return float_of(bits << 16);
  if constexpr (kElement == Element::i8) return sign_extend(bits, 8);
  if constexpr (kElement == Element::u8) return i32(bits & 255);
  if constexpr (kElement == Element::i4) return sign_extend(bits, 4);
  if constexpr (kElement == Element::fp8) return Fp8::widened(bits);
  if constexpr (kElement == Element::bf8) return Bf8::widened(bits);
  if constexpr (kElement == Element::fp8_fnuz) return Fp8Fnuz::widened(bits);
  if constexpr (kElement == Element::bf8_fnuz) return Bf8Fnuz::widened(bits);
  return i32(bits & 15);
}

// From registers that hold `count` elements in each lane, to [nth][lane].
template <Element kElement>
void widen(const Lanes* registers, int count, int lanes, f32 (*__restrict to)[kMaxLanes]) {
  const int bits = bits_in(kElement);
  for (int nth = 0; nth < count; ++nth) {
    const u32 *words = registers[nth * bits / 32], shift = nth * bits % 32;
    for (int first = 0; first < lanes; first += 16) {
      if constexpr (kElement == kF16) {
        for (const int at : {first, first + 8}) {
          store_as(to[nth] + at, from_halves(load_as<Eight>(words + at) >> shift));
        }
      } else {
        for (int at = first; at < first + 16; ++at)
          to[nth][at] = value_of<kElement>(words[at] >> shift);
      }
    }
  }
}

using FourFloats [[gnu::vector_size(16)]] = f32;

using Widen = void (*)(const Lanes*, int, int, f32 (*)[kMaxLanes]);
constexpr Widen kWiden[] = {
    widen<Element::f32>, widen<Element::f16>, widen<Element::bf16>,     nullptr,
    widen<Element::i8>,  widen<Element::u8>,  widen<Element::i4>,       widen<Element::u4>,
    widen<Element::fp8>, widen<Element::bf8>, widen<Element::fp8_fnuz>, widen<Element::bf8_fnuz>};

struct MatrixProduct {
  const Shape* shape;
  int major;
  Element inputs[2];
  u16 sources[2], destination;
  std::optional<u16> addend;
  u32 constant_addend = 0;
  int input_groups;  // gfx11 has one, which the other lanes repeat
  int results_per_lane;
  int result_pitch;  // in bits: gfx12 packs 16-bit results, and gfx11 does not
  int result_shift = 0;
  bool clamp = false;

  int inputs_per_lane() const { return shape->depth * shape->blocks / input_groups; }

  // Which row of the stacked blocks a lane's nth result is in. The column is lane % size.
  int row_of(int group, int nth) const {
    if (major == 11) return 2 * nth + group;
    if (major == 12) return 8 * group + nth;
    return nth / 4 * 4 * input_groups + 4 * group + nth % 4;
  }

  // To [nth][lane].
  void unpack(const Wave& wave, int which, f32 (*to)[kMaxLanes]) const {
    const Lanes* registers = wave.v + sources[which];
    const int count = inputs_per_lane();
    for (int word = 0; major == 11 && word < count * bits_in(inputs[which]) / 32; ++word) {
      const auto eight = [&](int first) { return load_as<Eight>(registers[word] + first); };
      if (!is_zero((eight(0) ^ eight(16)) | (eight(8) ^ eight(24)))) {
        fail("lanes 16 to 31 of A and B must repeat lanes 0 to 15");
      }
    }
    kWiden[int(inputs[which])](registers, count, input_groups * shape->size, to);
  }

  void add_and_store(Wave& wave, const f32 (*sums)[kMaxLanes]) const {
    const int words = results_per_lane * result_pitch / 32;
    alignas(32) Lanes copies[32];
    const bool is_in_place = addend == destination && result_pitch == 32;
    const Lanes* starts = is_in_place ? wave.v + destination : copies;
    if (addend && !is_in_place) {
      std::memcpy(copies, wave.v[*addend], words * sizeof(Lanes));
    } else if (!addend) {
      const u32 word =
          bits_in(shape->output) == 16 ? pack(constant_addend, constant_addend) : constant_addend;
      std::fill_n(copies[0], words * kMaxLanes, word);
    }
    for (int nth = 0; nth < results_per_lane; ++nth) {
      const int word = nth * result_pitch / 32, shift = nth * result_pitch % 32 + result_shift;
      const u32* start = starts[word];
      const f32* sum = sums[nth];
      u32* result = wave.v[destination + word];
      if (shape->output == kF32) {
        for_all_lanes(wave.size,
                      [=](int at) { result[at] = bits_of(sum[at] + float_of(start[at])); });
      } else if (shape->output == kI32 && !clamp) {
        for_all_lanes(wave.size, [=](int at) { result[at] = start[at] + i32(sum[at]); });
      } else {
        for (int at = 0; at < wave.size; ++at) {
          result[at] = merged(sum[at], start[at] >> shift, result[at], shift);
        }
      }
    }
  }

  u32 merged(f64 sum, u32 start, u32 old, int shift) const {
    if (shape->output == kI32) return saturate<i32>(i64(sum) + i32(start));
    const u32 bits = shape->output == kF16
                         ? f16(narrow_for_half(sum + value_of<kF16>(start))).bits
                         : bf16(narrow_for_half(sum + value_of<kBf16>(start))).bits;
    return shift ? pack(old, bits) : pack(bits, old >> 16);
  }

  // Four rows at a time, whose sums stay in the host's registers.
  template <int kSize>
  void multiply(Wave& wave) const {
    constexpr int kWidth = std::min(kSize, 8), kPieces = std::min(kSize / kWidth, 2);
    using Piece = std::conditional_t<kWidth == 8, EightFloats, FourFloats>;
    static_assert(sizeof(Piece) == 4 * kWidth);
    alignas(32) f32 a[16][kMaxLanes], b[16][kMaxLanes], sums[32][kMaxLanes];
    unpack(wave, 0, a);
    unpack(wave, 1, b);
    const int count = inputs_per_lane(), row_step = row_of(0, 1) - row_of(0, 0);
    for (int lane = 0; lane < wave.size; lane += kPieces * kWidth) {
      for (int nth = 0; nth < results_per_lane; nth += 4) {
        const int row = row_of(lane / kSize, nth);
        Piece totals[4][kPieces] = {};
        for (int group = row / kSize; group < input_groups; group += shape->blocks) {
          for (int k = 0; k < count; ++k) {
            const f32* factors = &a[k][group * kSize + row % kSize];
            const f32* columns = &b[k][group * kSize + lane % kSize];
#pragma GCC unroll 8
            for (int at = 0; at < 4 * kPieces; ++at) {
              Piece& total = totals[at / kPieces][at % kPieces];
              total = multiply_add(factors[at / kPieces * row_step],
                                   load_as<Piece>(columns + at % kPieces * kWidth), total);
            }
          }
        }
#pragma GCC unroll 8
        for (int at = 0; at < 4 * kPieces; ++at) {
          store_as(&sums[nth + at / kPieces][lane + at % kPieces * kWidth],
                   totals[at / kPieces][at % kPieces]);
        }
      }
    }
    add_and_store(wave, sums);
  }

  // MFMA ignores exec. WMMA with a lane off is not defined.
  void operator()(Wave& wave) const {
    if (major > 9 && wave.exec() != wave.all_lanes()) fail("WMMA needs every lane active");
    shape->size == 32   ? multiply<32>(wave)
    : shape->size == 16 ? multiply<16>(wave)
                        : multiply<4>(wave);
  }
};

void read_wmma_modifiers(MatrixProduct& product, Statement& statement) {
  if (statement.context.wave_size != 32) lack("WMMA in wave64 is unknown to the emulator");
  if (product.shape->output == kI32) {
    const u32 is_signed = statement.take_bits("neg_lo", 0);
    for (int which = 0; which < 2; ++which) {
      if (is_signed >> which & 1) continue;
      product.inputs[which] = product.shape->input == kI8 ? Element::u8 : Element::u4;
    }
    product.clamp = statement.take_flag("clamp");
  } else if (product.major == 11 && product.shape->output != kF32) {
    product.result_shift = statement.take_bits("op_sel", 0) & 4 ? 16 : 0;
  }
}

// The name ends with the format of A, and then that of B.
void read_float8_formats(MatrixProduct& product, const Statement& statement) {
  const std::string_view name = statement.mnemonic;
  const bool is_bf8[] = {contains(name, "_bf8_"), name.ends_with("_bf8")};
  for (int which = 0; which < 2; ++which) {
    product.inputs[which] = statement.context.isa.has_fnuz
                                ? (is_bf8[which] ? Element::bf8_fnuz : Element::fp8_fnuz)
                                : (is_bf8[which] ? Element::bf8 : Element::fp8);
  }
}

const Shape* find_shape(std::string name) {
  for (size_t at; (at = name.find("bf8")) != name.npos;) name.replace(at, 3, "fp8");
  return find_row(kShapes, name);
}

// An element takes two registers, and a lane's results are four rows apart.
Action decode_double_product(const Statement& statement) {
  statement.expect_operands(4);
  const Operand addend = statement.operand(3);
  const u16 to = statement.operand(0).vector(8), start = addend.is_vector() ? addend.vector(8) : 0;
  const u16 a = statement.operand(1).vector(2), b = statement.operand(2).vector(2);
  const f64 constant = addend.is_vector() ? 0 : std::bit_cast<f64>(addend.constant(Kind::f64));
  return [=, has_addend = addend.is_vector()](Wave& wave) {
    const auto element = [&](int first, int lane) {
      return from_words<f64>(wave.v[first][lane], wave.v[first + 1][lane]);
    };
    Lanes results[8];
    for (int nth = 0; nth < 4; ++nth) {
      for (int lane = 0; lane < kMaxLanes; ++lane) {
        f64 sum = has_addend ? element(start + 2 * nth, lane) : constant;
        for (int k = 0; k < 4; ++k) {
          sum = std::fma(element(a, 16 * k + 4 * nth + lane / 16), element(b, 16 * k + lane % 16),
                         sum);
        }
        results[2 * nth][lane] = to_bits(sum), results[2 * nth + 1][lane] = to_bits(sum) >> 32;
      }
    }
    std::memcpy(wave.v + to, results, sizeof results);
  };
}

}  // namespace

Action decode_matrix(Statement& statement) {
  std::string_view name = statement.mnemonic;
  const bool is_wmma = remove_prefix(name, "v_wmma_");
  if (!is_wmma && !remove_prefix(name, "v_mfma_")) return nullptr;
  if (is_among(name, "f64_16x16x4f64 f64_16x16x4_f64")) return decode_double_product(statement);
  const Shape* shape = find_shape(std::string(name));
  if (!shape) return nullptr;
  statement.expect_operands(4);
  const int lanes = statement.context.wave_size;
  MatrixProduct product{};
  product.shape = shape;
  product.major = statement.context.isa.major;
  product.inputs[0] = product.inputs[1] = shape->input;
  product.input_groups = product.major == 11 ? 1 : lanes / shape->size;
  product.results_per_lane = shape->size * shape->size * shape->blocks / lanes;
  product.result_pitch = product.major == 11 ? 32 : bits_in(shape->output);
  if (shape->input == Element::fp8) read_float8_formats(product, statement);
  if (is_wmma) read_wmma_modifiers(product, statement);

  const int input_words = product.inputs_per_lane() * bits_in(shape->input) / 32;
  const int result_words = product.results_per_lane * product.result_pitch / 32;
  product.destination = statement.operand(0).vector(result_words);
  for (int which = 0; which < 2; ++which) {
    product.sources[which] = statement.operand(1 + which).vector(input_words);
  }
  if (const Operand addend = statement.operand(3); addend.is_vector()) {
    product.addend = addend.vector(result_words);
  } else {
    const Kind kind = shape->output == kF16    ? Kind::f16
                      : shape->output == kBf16 ? Kind::bf16
                                               : Kind::b32;
    product.constant_addend = addend.constant(kind);
  }
  return product;
}

}  // namespace manygpu::emulator

// Vector conversions and packing.
#include <cmath>

#include "../float8.h"
#include "lane_op.h"

namespace manygpu::emulator {
namespace {

// Toward zero, saturating, and 0 for a NaN.
template <class T>
T to_integer(f64 a) {
  if (a != a) return 0;
  return T(std::clamp<f64>(a, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

u32 to_half_toward_zero(f32 a) {
  const f16 nearest = a;
  return nearest.bits - (std::fabs(f32{nearest}) > std::fabs(a));
}

u16 pack_bytes(u8 low, u8 high) { return high << 8 | low; }

template <class Byte>
constexpr auto kShiftAndPack = [](i32 a, i32 b, u32 n) {
  return pack_bytes(saturate<Byte>(a >> (n & 31)), saturate<Byte>(b >> (n & 31)));
};

template <class Format>
constexpr auto kWidenByte = [](u32 a) { return Format::widened(a); };
template <class Format>
constexpr auto kWidenBytes =
    [](u16 a) { return Words{bits_of(Format::widened(a)), bits_of(Format::widened(a >> 8))}; };
template <class Format>
constexpr auto kRoundToBytes =
    [](f32 a, f32 b) { return pack_bytes(Format::rounded(a), Format::rounded(b)); };

constexpr LaneOp kConvertTable[] = {
    op("v_cvt_f32_i32", [](i32 a) -> f32 { return a; }),
    op("v_cvt_f32_u32", [](u32 a) -> f32 { return a; }),
    op("v_cvt_f64_i32", [](i32 a) -> f64 { return a; }),
    op("v_cvt_f64_u32", [](u32 a) -> f64 { return a; }),
    op("v_cvt_f16_i16", [](i16 a) -> f16 { return f32(a); }),
    op("v_cvt_f16_u16", [](u16 a) -> f16 { return f32(a); }),
    op("v_cvt_f32_ubyte0", [](u32 a) -> f32 { return a & 0xff; }),
    op("v_cvt_f32_ubyte1", [](u32 a) -> f32 { return a >> 8 & 0xff; }),
    op("v_cvt_f32_ubyte2", [](u32 a) -> f32 { return a >> 16 & 0xff; }),
    op("v_cvt_f32_ubyte3", [](u32 a) -> f32 { return a >> 24; }),

    op("v_cvt_off_f32_i4", [](u32 a) { return sign_extend(a, 4) / 16.0f; }),

    op("v_cvt_i32_f32", [](f32 a) { return to_integer<i32>(a); }),
    op("v_cvt_u32_f32", [](f32 a) { return to_integer<u32>(a); }),
    op("v_cvt_i32_f64", [](f64 a) { return to_integer<i32>(a); }),
    op("v_cvt_u32_f64", [](f64 a) { return to_integer<u32>(a); }),
    op("v_cvt_i16_f16", [](f16 a) { return to_integer<i16>(a); }),
    op("v_cvt_u16_f16", [](f16 a) { return to_integer<u16>(a); }),
    op("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32",
       [](f32 a) { return to_integer<i32>(std::floor(a)); }),
    op("v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32",
       [](f32 a) { return to_integer<i32>(std::floor(a + 0.5)); }),

    op("v_cvt_f32_f16", [](f16 a) -> f32 { return a; }),
    op("v_cvt_f32_bf16", [](bf16 a) -> f32 { return a; }),
    op("v_cvt_f16_f32", [](f32 a) -> f16 { return a; }),
    op("v_cvt_f32_f64", [](f64 a) -> f32 { return a; }),
    op("v_cvt_f64_f32", [](f32 a) -> f64 { return a; }),
    op("v_cvt_i32_i16", [](i16 a) -> i32 { return a; }),
    op("v_cvt_u32_u16", [](u16 a) -> u32 { return a; }),

    op("v_pack_b32_f16", [](f16 a, f16 b) { return pack(a.bits, b.bits); }),
    op("v_cvt_pk_f16_f32", [](f32 a, f32 b) { return pack(f16(a).bits, f16(b).bits); }),
    op("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return pack(bf16(a).bits, bf16(b).bits); }),
    op("v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32",
       [](f32 a, f32 b) { return pack(to_half_toward_zero(a), to_half_toward_zero(b)); }),
    op("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); }),
    op("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); }),
    op("v_sat_pk_u8_i16",
       [](u32 a) { return pack_bytes(saturate<u8>(i16(a)), saturate<u8>(i16(a >> 16))); }),
    op("v_ashr_pk_i8_i32", kShiftAndPack<i8>),
    op("v_ashr_pk_u8_i32", kShiftAndPack<u8>),

    op("v_cvt_f32_fp8", kWidenByte<Fp8>),
    op("v_cvt_f32_fp8+fnuz", kWidenByte<Fp8Fnuz>),
    op("v_cvt_f32_bf8", kWidenByte<Bf8>),
    op("v_cvt_f32_bf8+fnuz", kWidenByte<Bf8Fnuz>),
    op("v_cvt_pk_f32_fp8", kWidenBytes<Fp8>),
    op("v_cvt_pk_f32_fp8+fnuz", kWidenBytes<Fp8Fnuz>),
    op("v_cvt_pk_f32_bf8", kWidenBytes<Bf8>),
    op("v_cvt_pk_f32_bf8+fnuz", kWidenBytes<Bf8Fnuz>),
    op("v_cvt_pk_fp8_f32", kRoundToBytes<Fp8>),
    op("v_cvt_pk_fp8_f32+fnuz", kRoundToBytes<Fp8Fnuz>),
    op("v_cvt_pk_bf8_f32", kRoundToBytes<Bf8>),
    op("v_cvt_pk_bf8_f32+fnuz", kRoundToBytes<Bf8Fnuz>),
};

}  // namespace

constinit const std::span<const LaneOp> kConvertOps = kConvertTable;

}  // namespace manygpu::emulator

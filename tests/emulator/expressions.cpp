// Ordinary C++, compiled for the host and for a GPU. The two must agree bit for bit.
using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long;
using i64 = long;
using f16 = _Float16;
using f32 = float;
using f64 = double;
template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));
using i8x4 = Vector<i8, 4>;
using u8x4 = Vector<u8, 4>;
using i16x2 = Vector<i16, 2>;
using u16x2 = Vector<u16, 2>;
using f16x2 = Vector<f16, 2>;
using f32x2 = Vector<f32, 2>;

#if defined(__HIP__)
#define FUNCTION static __attribute__((device))
#define KERNEL extern "C" __attribute__((global))
// Each lane takes a row, so the vector ALU works; or each block does, so the scalar ALU can.
#define ENTRIES(name)                                                                       \
  KERNEL void vector_##name(const u64* in, u64* out) {                                      \
    apply<name>(in, out,                                                                    \
                __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x()); \
  }                                                                                         \
  KERNEL void scalar_##name(const u64* __restrict in, u64* __restrict out) {                \
    apply<name>(in, out, __builtin_amdgcn_workgroup_id_x());                                \
  }
#else
#define FUNCTION static
#define ENTRIES(name)                                               \
  extern "C" void host_##name(const u64* in, u64* out, int rows) {  \
    for (int row = 0; row < rows; ++row) apply<name>(in, out, row); \
  }
#endif

template <class T>
FUNCTION T first_bytes(u64 bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// NaNs differ in their payloads.
template <class T>
FUNCTION u64 bits_of(T value) {
  if constexpr (requires { value.y; }) {
    if constexpr (sizeof value == 2 * sizeof value.x)
      return bits_of(value.x) << 32 | bits_of(value.y);
  } else if (value != value) {
    return 1;
  }
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T, class Result>
FUNCTION u64 call(Result (*function)(T, T, T), const u64* row) {
  return bits_of(function(first_bytes<T>(row[0]), first_bytes<T>(row[1]), first_bytes<T>(row[2])));
}

template <auto function>
FUNCTION void apply(const u64* in, u64* out, u32 row) {
  out[row] = call(function, in + 3 * row);
}

template <class T>
FUNCTION T min(T a, T b) {
  return __builtin_elementwise_min(a, b);
}
template <class T>
FUNCTION T max(T a, T b) {
  return __builtin_elementwise_max(a, b);
}
template <class T>
FUNCTION T number(T a) {
  return a == a ? a : T(0.75);
}
// clang 19 would promote a short scalar to int first.
template <class T>
FUNCTION T saturating(T a, T b, T c) {
  if constexpr (requires { a.x; }) {
    return __builtin_elementwise_sub_sat(__builtin_elementwise_add_sat(a, b), c);
  } else {
    return saturating<Vector<T, 1>>(a, b, c).x;
  }
}
FUNCTION f32 widen(u16 a) { return __builtin_bit_cast(f32, u32(a) << 16); }

FUNCTION const u32 kTable[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};

FUNCTION __attribute__((noinline)) u32 pick(const u32* values, u32 which) {
  return values[which % 24];
}

FUNCTION __attribute__((noinline)) u32 through_the_stack(u32 a, u32 b) {
  u32 values[24];
  for (u32 at = 0; at < 24; ++at) values[at] = a * at + b;
  values[a % 24] = 7;
  return pick(values, b) + values[(a ^ b) % 24];
}

FUNCTION u32 through_registers(u32 a, u32 b, u32 c) {
  Vector<u32, 32> values;
  for (u32 at = 0; at < 32; ++at) values[at] = a * at ^ b;
  values[b % 32] = c;
  return values[c % 32] + values[a % 32];
}

FUNCTION u32 collatz_steps(u32 a) {
  u32 steps = 0;
  for (a = a % 300 + 1; a != 1; ++steps) a = a % 2 ? 3 * a + 1 : a / 2;
  return steps;
}

#define CASE(T, name, ...)                                        \
  FUNCTION auto name##_##T(T a, T b, T c) { return __VA_ARGS__; } \
  ENTRIES(name##_##T)

#define ANY_INTEGER(T)                                       \
  CASE(T, arithmetic, T(a* b + c - (a ^ c)));                \
  CASE(T, logic, T(((a & b) | (~a & c)) ^ (b | ~c)));        \
  CASE(T, shifts, T((a << (b & T(7))) ^ (c >> (a & T(7))))); \
  CASE(T, largest, max(max(max(a, b), c), T(0)));            \
  CASE(T, smallest, max(min(min(a, b), c), T(0)));           \
  CASE(T, median, max(min(a, b), min(max(a, b), c)));        \
  CASE(T, saturate, saturating(a, b, c))

#define INTEGER(T)                                                                      \
  ANY_INTEGER(T);                                                                       \
  CASE(T, compare,                                                                      \
       (a < b) + 2 * (a <= c) + 4 * (b == c) + 8 * (a > T(1000)) + 16 * (c >= T(-70))); \
  CASE(T, divide, b == 0 || b == T(-1) ? a : T(a / b + c % b + a / 7));                 \
  CASE(T, widen, i64(a) * i64(b) + i64(c));                                             \
  CASE(T, to_floats, bits_of(f32(a)) ^ bits_of(f64(b)))

#define ANY_FLOAT(T)                                                              \
  CASE(T, arithmetic, T(T(T(a* b) - c) + T(-a * T(0.5))));                        \
  CASE(T, fused, __builtin_elementwise_fma(a, -b, __builtin_elementwise_abs(c))); \
  CASE(T, divide, T(a / b))

#define FLOAT(T)                                                                                 \
  ANY_FLOAT(T);                                                                                  \
  CASE(T, extremes, T(max(min(number(a), number(b)), number(c)) + T(0)));                        \
  CASE(T, unit, T(min(max(number(T(a + b)), T(0)), T(1)) + T(0)));                               \
  CASE(T, compare,                                                                               \
       (a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * (a <= T(3.25)) + 16 * (c == T(1)));          \
  CASE(T, classify, __builtin_isinf(a) + 2 * __builtin_isnormal(b) + 4 * __builtin_isfinite(c)); \
  CASE(T, round,                                                                                 \
       T(T(__builtin_elementwise_floor(a) - __builtin_elementwise_ceil(b)) +                     \
         __builtin_elementwise_rint(c)));                                                        \
  CASE(T, to_integer, a > T(-30000) && a < T(30000) ? i32(a) + i64(a * T(0.5)) : 0);             \
  CASE(T, to_half, f16(f32(a)))

INTEGER(i8);
INTEGER(u8);
INTEGER(i16);
INTEGER(u16);
INTEGER(i32);
INTEGER(u32);
INTEGER(i64);
INTEGER(u64);
ANY_INTEGER(i8x4);
ANY_INTEGER(u8x4);
ANY_INTEGER(i16x2);
ANY_INTEGER(u16x2);
FLOAT(f16);
FLOAT(f32);
FLOAT(f64);
ANY_FLOAT(f16x2);
ANY_FLOAT(f32x2);

CASE(u32, count_bits,
     __builtin_popcount(a) + (__builtin_clz(b | 1) << 8) + (__builtin_ffs(c) << 16));
CASE(u64, count_bits,
     __builtin_popcountl(a) + (__builtin_clzl(b | 1) << 8) + (__builtin_ffsl(c) << 16));
CASE(u32, reorder_bits,
     __builtin_bitreverse32(a) + __builtin_bswap32(b) + __builtin_rotateleft32(c, a));
CASE(u32, fields,
     (a >> 5 & 0x7ff) + (i32(b << 9) >> 20) + (c >> (a & 31) & ((1u << (b & 31)) - 1)));
CASE(u32, short_products, (a & 0xffffff) * (b & 0xffff) + u32(i32(a << 8) >> 8) * u32(i16(c)));
CASE(u64, long_shifts, (a << (b & 63)) ^ (c >> (a & 63)) ^ (i64(b) >> (c & 63)));
CASE(u32, bytes_to_floats, f32(a & 255) + f32(b >> 8 & 255) * f32(c >> 24) - f32(i8(a >> 16)));
CASE(u32, table, kTable[a & 15] * kTable[b & 15]);
CASE(u32, indexing, through_registers(a, b, c));
CASE(u32, calls, through_the_stack(a, b));
CASE(u32, loop, collatz_steps(a) + (b & 1 ? collatz_steps(c) : 0));
CASE(i8x4, dot, a.x* b.x + a.y * b.y + a.z * b.z + a.w * b.w + c.x);
CASE(u8x4, dot, a.x* b.x + a.y * b.y + a.z * b.z + a.w * b.w + c.x);
CASE(u8x4, shuffle, u8x4{a.z, b.x, c.w, a.y});
CASE(i16x2, swizzle, max(a.yx, b.xx) - c.yy + i16x2{3, -5});
CASE(f16x2, swizzle, a.yx* f16x2{2, 2} + c.xx);
CASE(f32x2, swizzle, a.yx* f32x2{4, 4} + b.xx * c.yy);
CASE(f16x2, mixed, __builtin_fmaf(a.y, -b.x, c.y));
CASE(f32x2, pack, __builtin_convertvector(a, f16x2));
CASE(f32, root, __builtin_sqrtf(a));
CASE(f32, scale, __builtin_ldexpf(a, i32(bits_of(b) % 600) - 300));
CASE(f32, to_bfloat, widen(__builtin_bit_cast(u16, __bf16(a))));

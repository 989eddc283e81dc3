// Hopper's asynchronous matrix products, which a warpgroup of four warps issues together.
#pragma once

#include <type_traits>

#include "device/bulk_copy.h"
#include "device/number.h"

namespace manygpu {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWgmmaRows = 64;
inline constexpr int kWgmmaDepth = 32;  // in bytes

// Names lines of 128 bytes in the copy engine's swizzle. The first starts at a multiple of 1024,
// and `address` may be further along that line.
MANYGPU_DEVICE uint64_t wgmma_descriptor(uint32_t address) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  constexpr uint64_t kEightLinesApart = uint64_t{1024 / 16} << 32;
  return kSwizzle128 | kEightLinesApart | (address & 0x3ffff) / 16;
}

// A block starts with equal shares of registers. Every warp of a warpgroup must call these.
template <int kRegisters>
MANYGPU_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
MANYGPU_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

MANYGPU_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a group of products.
MANYGPU_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Closes a group of products, and waits for all groups but the newest kPending.
template <int kPending>
MANYGPU_DEVICE void wgmma_commit_and_wait() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(kPending)
               : "memory");
}

// Waits for every closed group.
template <class Sum, int kCount>
MANYGPU_DEVICE void wgmma_wait(Sum (&sums)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  // The compiler takes the sums for ready when the product is issued; this holds their uses back.
#pragma unroll
  for (Sum& sum : sums) {
    if constexpr (std::is_same_v<Sum, float>) {
      asm volatile("" : "+f"(sum)::"memory");
    } else {
      asm volatile("" : "+r"(sum)::"memory");
    }
  }
}

template <class Sum, int kCount>
MANYGPU_DEVICE void wgmma_finish(Sum (&sums)[kCount]) {
  wgmma_commit();
  wgmma_wait(sums);
}

// clang-format off
#define MANYGPU_NAMES_8 \
  "%0, %1, %2, %3, %4, %5, %6, %7"
#define MANYGPU_NAMES_12 MANYGPU_NAMES_8 ", " \
  "%8, %9, %10, %11"
#define MANYGPU_NAMES_16 MANYGPU_NAMES_12 ", " \
  "%12, %13, %14, %15"
#define MANYGPU_NAMES_24 MANYGPU_NAMES_16 ", " \
  "%16, %17, %18, %19, %20, %21, %22, %23"
#define MANYGPU_NAMES_32 MANYGPU_NAMES_24 ", " \
  "%24, %25, %26, %27, %28, %29, %30, %31"
#define MANYGPU_NAMES_40 MANYGPU_NAMES_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39"
#define MANYGPU_NAMES_48 MANYGPU_NAMES_40 ", " \
  "%40, %41, %42, %43, %44, %45, %46, %47"
#define MANYGPU_NAMES_56 MANYGPU_NAMES_48 ", " \
  "%48, %49, %50, %51, %52, %53, %54, %55"
#define MANYGPU_NAMES_64 MANYGPU_NAMES_56 ", " \
  "%56, %57, %58, %59, %60, %61, %62, %63"
#define MANYGPU_NAMES_72 MANYGPU_NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71"
#define MANYGPU_NAMES_80 MANYGPU_NAMES_72 ", " \
  "%72, %73, %74, %75, %76, %77, %78, %79"
#define MANYGPU_NAMES_96 MANYGPU_NAMES_80 ", " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define MANYGPU_NAMES_112 MANYGPU_NAMES_96 ", " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define MANYGPU_NAMES_128 MANYGPU_NAMES_112 ", " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define MANYGPU_SUMS_4(c, i) c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3])
#define MANYGPU_SUMS_8(c, i) MANYGPU_SUMS_4(c, i), MANYGPU_SUMS_4(c, i + 4)
#define MANYGPU_SUMS_12(c, i) MANYGPU_SUMS_8(c, i), MANYGPU_SUMS_4(c, i + 8)
#define MANYGPU_SUMS_16(c, i) MANYGPU_SUMS_8(c, i), MANYGPU_SUMS_8(c, i + 8)
#define MANYGPU_SUMS_24(c, i) MANYGPU_SUMS_16(c, i), MANYGPU_SUMS_8(c, i + 16)
#define MANYGPU_SUMS_32(c, i) MANYGPU_SUMS_24(c, i), MANYGPU_SUMS_8(c, i + 24)
#define MANYGPU_SUMS_40(c, i) MANYGPU_SUMS_32(c, i), MANYGPU_SUMS_8(c, i + 32)
#define MANYGPU_SUMS_48(c, i) MANYGPU_SUMS_40(c, i), MANYGPU_SUMS_8(c, i + 40)
#define MANYGPU_SUMS_56(c, i) MANYGPU_SUMS_48(c, i), MANYGPU_SUMS_8(c, i + 48)
#define MANYGPU_SUMS_64(c, i) MANYGPU_SUMS_56(c, i), MANYGPU_SUMS_8(c, i + 56)
#define MANYGPU_SUMS_72(c, i) MANYGPU_SUMS_64(c, i), MANYGPU_SUMS_8(c, i + 64)
#define MANYGPU_SUMS_80(c, i) MANYGPU_SUMS_72(c, i), MANYGPU_SUMS_8(c, i + 72)
#define MANYGPU_SUMS_96(c, i) MANYGPU_SUMS_80(c, i), MANYGPU_SUMS_16(c, i + 80)
#define MANYGPU_SUMS_112(c, i) MANYGPU_SUMS_96(c, i), MANYGPU_SUMS_16(c, i + 96)
#define MANYGPU_SUMS_128(c, i) MANYGPU_SUMS_112(c, i), MANYGPU_SUMS_16(c, i + 112)

// In all of these, lane l of warp w gets, as sums[4 j + 2 h + i], row 16 w + 8 h + l / 4 of column
// 8 j + 2 (l % 4) + i. They go between `wgmma_begin` and `wgmma_finish`. The last arguments of each
// macro name the operands that follow the sums.

// int8, with both operands in shared memory.
#define MANYGPU_WGMMA(columns, count, a_and_b, flag) \
  MANYGPU_DEVICE void wgmma(int (&sums)[count], uint64_t a, uint64_t b, int accumulate) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " flag ", 0;" \
                 "  wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.s8.s8" \
                 "  {" MANYGPU_NAMES_##count "}, " a_and_b ", p; }" \
                 : MANYGPU_SUMS_##count("+r", 0) : "l"(a), "l"(b), "r"(accumulate)); \
  }
MANYGPU_WGMMA(64, 32, "%32, %33", "%34")
MANYGPU_WGMMA(128, 64, "%64, %65", "%66")
MANYGPU_WGMMA(256, 128, "%128, %129", "%130")

// These take `a` in registers: a[2 k + h] is of row 16 w + 8 h + l / 4, and holds the four bytes from
// 16 k + 4 (l % 4) on. The first argument only names the operands' type.
#define MANYGPU_WGMMA_ADD(T, Sum, c, shape, count, a_and_b, flag, modifiers) \
  MANYGPU_DEVICE void wgmma_add(T, Sum (&sums)[count], const uint32_t (&a)[4], uint64_t b, \
                                int accumulate = 1) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " flag ", 0;" \
                 "  wgmma.mma_async.sync.aligned.m64n" shape \
                 "  {" MANYGPU_NAMES_##count "}, " a_and_b ", p" modifiers "; }" \
                 : MANYGPU_SUMS_##count(c, 0) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(accumulate)); \
  }
#define MANYGPU_WGMMA_ADDS(columns, count, a_and_b, flag) \
  MANYGPU_WGMMA_ADD(int8_t, int, "+r", #columns "k32.s32.s8.s8", count, a_and_b, flag, "") \
  MANYGPU_WGMMA_ADD(Float16, float, "+f", #columns "k16.f32.f16.f16", count, a_and_b, flag, ", 1, 1, 0") \
  MANYGPU_WGMMA_ADD(BFloat16, float, "+f", #columns "k16.f32.bf16.bf16", count, a_and_b, flag, ", 1, 1, 0")
MANYGPU_WGMMA_ADDS(16, 8, "{%8, %9, %10, %11}, %12", "%13")
MANYGPU_WGMMA_ADDS(24, 12, "{%12, %13, %14, %15}, %16", "%17")
MANYGPU_WGMMA_ADDS(32, 16, "{%16, %17, %18, %19}, %20", "%21")
MANYGPU_WGMMA_ADDS(48, 24, "{%24, %25, %26, %27}, %28", "%29")
MANYGPU_WGMMA_ADDS(64, 32, "{%32, %33, %34, %35}, %36", "%37")
MANYGPU_WGMMA_ADDS(80, 40, "{%40, %41, %42, %43}, %44", "%45")
MANYGPU_WGMMA_ADDS(96, 48, "{%48, %49, %50, %51}, %52", "%53")
MANYGPU_WGMMA_ADDS(112, 56, "{%56, %57, %58, %59}, %60", "%61")
MANYGPU_WGMMA_ADDS(128, 64, "{%64, %65, %66, %67}, %68", "%69")
MANYGPU_WGMMA_ADDS(144, 72, "{%72, %73, %74, %75}, %76", "%77")
MANYGPU_WGMMA_ADDS(160, 80, "{%80, %81, %82, %83}, %84", "%85")
MANYGPU_WGMMA_ADDS(192, 96, "{%96, %97, %98, %99}, %100", "%101")
MANYGPU_WGMMA_ADDS(224, 112, "{%112, %113, %114, %115}, %116", "%117")
MANYGPU_WGMMA_ADDS(256, 128, "{%128, %129, %130, %131}, %132", "%133")
// clang-format on

}  // namespace manygpu

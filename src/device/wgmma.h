// Hopper's asynchronous int8 matrix product, which a warpgroup of four warps issues together.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWgmmaRows = 64;
inline constexpr int kWgmmaDepth = 32;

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

template <int kCount>
MANYGPU_DEVICE void wgmma_finish(int (&sums)[kCount]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  // The compiler takes the sums for ready when the product is issued; this holds their uses back.
#pragma unroll
  for (int& sum : sums) asm volatile("" : "+r"(sum)::"memory");
}

// clang-format off
#define MANYGPU_NAMES_32 \
  "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define MANYGPU_NAMES_64 MANYGPU_NAMES_32 ", " \
  "%35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define MANYGPU_NAMES_128 MANYGPU_NAMES_64 ", " \
  "%67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, " \
  "%85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, " \
  "%102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, " \
  "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"
#define MANYGPU_SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define MANYGPU_SUMS_16(i) \
  MANYGPU_SUMS_4(i), MANYGPU_SUMS_4(i + 4), MANYGPU_SUMS_4(i + 8), MANYGPU_SUMS_4(i + 12)
#define MANYGPU_SUMS_32(i) MANYGPU_SUMS_16(i), MANYGPU_SUMS_16(i + 16)
#define MANYGPU_SUMS_64(i) MANYGPU_SUMS_32(i), MANYGPU_SUMS_32(i + 32)
#define MANYGPU_SUMS_128(i) MANYGPU_SUMS_64(i), MANYGPU_SUMS_64(i + 64)
// The inputs are listed as outputs so that they come first, and keep their numbers at every width.
#define MANYGPU_WGMMA(columns, count) \
  MANYGPU_DEVICE void wgmma(int (&sums)[count], uint64_t a, uint64_t b, int accumulate) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;" \
                 "  wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.s8.s8" \
                 "  {" MANYGPU_NAMES_##count "}, %0, %1, p; }" \
                 : "+l"(a), "+l"(b), "+r"(accumulate), MANYGPU_SUMS_##count(0)); \
  }

// Lane l of warp w gets, as sums[4 j + 2 h + i], row 16 w + 8 h + l / 4 of column
// 8 j + 2 (l % 4) + i. Goes between `wgmma_begin` and `wgmma_finish`.
MANYGPU_WGMMA(64, 32)
MANYGPU_WGMMA(128, 64)
MANYGPU_WGMMA(256, 128)
// clang-format on

}  // namespace manygpu

// A wave's product of two small int8 tiles in shared memory, on each kind of matrix unit.
//
// The rows of A and the columns of B are lines of packets along K. Each lane loads the packet at
// its `Slot`. The order of K within a step differs by unit, which no sum can tell: A and B agree.
#pragma once

#include "device/dot4.h"
#include "device/wave_reduce.h"

namespace manygpu {

struct Slot {
  int line;
  int packet;
};

template <int kCount>
struct Sums {
  int at[kCount];
};

// For targets with no matrix unit: a lane has one sum.
struct Dot4Tile {
  static constexpr int kColumns = 8, kRows = kWaveSize / kColumns, kPackets = 1, kSums = 1;
  static constexpr bool kSumsAreInPairs = false;

  static MANYGPU_DEVICE int row_of(int) { return lane_index() / kColumns; }
  static MANYGPU_DEVICE int column_of(int) { return lane_index() % kColumns; }
  static MANYGPU_DEVICE Slot a_slot() { return {row_of(0), 0}; }
  static MANYGPU_DEVICE Slot b_slot() { return {column_of(0), 0}; }
  static MANYGPU_DEVICE Packet load(const Packet* slot) { return *slot; }

  static MANYGPU_DEVICE void multiply(Packet a, Packet b, Sums<kSums>& sums) {
    sums.at[0] = dot16(a, b, sums.at[0]);
  }
};

#if defined(__CUDACC__)

// Two mma.sync m16n8k32, side by side.
struct MmaTile {
  static constexpr int kRows = 16, kColumns = 16, kPackets = 2, kSums = 8;
  static constexpr bool kSumsAreInPairs = true;  // of neighbouring columns

  static MANYGPU_DEVICE int row_of(int nth) { return lane_index() / 4 + nth / 2 % 2 * 8; }
  static MANYGPU_DEVICE int column_of(int nth) {
    return lane_index() % 4 * 2 + nth % 2 + nth / 4 * 8;
  }
  static MANYGPU_DEVICE Slot a_slot() { return {lane_index() % 16, lane_index() / 16}; }
  static MANYGPU_DEVICE Slot b_slot() {
    return {lane_index() % 8 + lane_index() / 16 * 8, lane_index() / 8 % 2};
  }

  static MANYGPU_DEVICE Packet load(const Packet* slot) {
    Packet words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(slot)))
                 : "memory");
    return words;
  }

  static MANYGPU_DEVICE void multiply(Packet a, Packet b, Sums<kSums>& sums) {
    multiply_half(a, b.x, b.y, sums.at);
    multiply_half(a, b.z, b.w, sums.at + 4);
  }

 private:
  static MANYGPU_DEVICE void multiply_half(Packet a, uint32_t b0, uint32_t b1, int* sums) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  }
};

#else

template <int kCount>
using IntVector = int __attribute__((ext_vector_type(kCount)));

// What AMD's units share: sixteen lanes hold sixteen lines, and the next sixteen a later packet.
template <int kPacketsPerStep, int kSumsPerLane>
struct AmdTile {
  static constexpr int kRows = 16, kColumns = 16, kPackets = kPacketsPerStep, kSums = kSumsPerLane;
  static constexpr bool kSumsAreInPairs = false;

  static MANYGPU_DEVICE int row_of(int nth) { return lane_index() / 16 * kSums + nth; }
  static MANYGPU_DEVICE int column_of(int) { return lane_index() % 16; }
  static MANYGPU_DEVICE Slot a_slot() { return {lane_index() % 16, lane_index() / 16 % kPackets}; }
  static MANYGPU_DEVICE Slot b_slot() { return a_slot(); }
  static MANYGPU_DEVICE Packet load(const Packet* slot) { return *slot; }
};

struct MfmaTile : AmdTile<4, 4> {
  static MANYGPU_DEVICE void multiply(Packet a_packet, Packet b_packet, Sums<kSums>& sums) {
    [[maybe_unused]] const auto a = bit_cast<IntVector<4> >(a_packet),
                                b = bit_cast<IntVector<4> >(b_packet);
    auto c = bit_cast<IntVector<kSums> >(sums);
#if MANYGPU_HAS_MFMA_I8_K64
    c = __builtin_amdgcn_mfma_i32_16x16x64_i8(a, b, c, 0, 0, 0);
#elif MANYGPU_HAS_MFMA_I8_K32
    c = __builtin_amdgcn_mfma_i32_16x16x32_i8(bit_cast<long>(a.lo), bit_cast<long>(b.lo), c, 0, 0,
                                              0);
    c = __builtin_amdgcn_mfma_i32_16x16x32_i8(bit_cast<long>(a.hi), bit_cast<long>(b.hi), c, 0, 0,
                                              0);
#elif MANYGPU_HAS_MFMA_I8_K16
#pragma unroll
    for (int i = 0; i < 4; ++i) c = __builtin_amdgcn_mfma_i32_16x16x16i8(a[i], b[i], c, 0, 0, 0);
#else
    __builtin_trap();
#endif
    sums = bit_cast<Sums<kSums> >(c);
  }
};

// On gfx11 both halves of the wave hold the same packets, and their rows of sums alternate.
struct WmmaTile : AmdTile<MANYGPU_HAS_WMMA_GFX11 ? 1 : 2, 8> {
  static MANYGPU_DEVICE int row_of(int nth) {
    return MANYGPU_HAS_WMMA_GFX11 ? 2 * nth + lane_index() / 16 : AmdTile::row_of(nth);
  }

  static MANYGPU_DEVICE void multiply(Packet a_packet, Packet b_packet, Sums<kSums>& sums) {
    [[maybe_unused]] constexpr bool kSigned = true, kClamp = false;
    [[maybe_unused]] const auto a = bit_cast<IntVector<4> >(a_packet),
                                b = bit_cast<IntVector<4> >(b_packet);
    auto c = bit_cast<IntVector<kSums> >(sums);
#if MANYGPU_HAS_WMMA_GFX11
    c = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(kSigned, a, kSigned, b, c, kClamp);
#elif MANYGPU_HAS_WMMA_GFX12
    c = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(kSigned, a.lo, kSigned, b.lo, c, kClamp);
    c = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(kSigned, a.hi, kSigned, b.hi, c, kClamp);
#else
    __builtin_trap();
#endif
    sums = bit_cast<Sums<kSums> >(c);
  }
};

#endif

}  // namespace manygpu

// Passing the float's bits is right with every clang.
#include "check.h"

__device__ float from_eight_lanes_up(float value) {
  const int bits = __builtin_bit_cast(int, value);
  return __builtin_bit_cast(float, __builtin_amdgcn_mov_dpp(bits, kRowShiftLeft8, 0xf, 0xf, true));
}

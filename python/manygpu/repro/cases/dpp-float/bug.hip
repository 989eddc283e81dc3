// Up to clang 19 the builtin takes and returns an int, so the float is converted both ways.
#include "check.h"

__device__ float from_eight_lanes_up(float value) {
  return __builtin_amdgcn_mov_dpp(value, kRowShiftLeft8, 0xf, 0xf, true);
}

#include "common.h"

TINY_EXPORT void scale(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] *= kFactor;
}

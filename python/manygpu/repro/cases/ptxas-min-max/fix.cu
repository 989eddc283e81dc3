// A lop3 that returns its first operand keeps ptxas from fusing the two.
#include "check.h"

__device__ int max_with_negated(int a, int b, int c) {
  int first = max(a, -b);
  asm("lop3.b32 %0, %0, 0, 0, 0xf0;" : "+r"(first));
  return max(first, c);
}

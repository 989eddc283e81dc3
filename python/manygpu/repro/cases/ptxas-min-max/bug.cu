// Before 13.4, ptxas fuses the two into one VIMNMX3 and leaves the negation out.
#include "check.h"

__device__ int max_with_negated(int a, int b, int c) { return max(max(a, -b), c); }

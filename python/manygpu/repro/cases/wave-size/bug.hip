// True of CDNA. RDNA runs HIP kernels in waves of 32, so the kernel writes twice as many sums.
#include "check.h"

int host_wave_size() { return 64; }

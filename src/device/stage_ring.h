// A ring of stages in shared memory, which one thread has the copy engine fill and warps empty.
#pragma once

#include "device/bulk_copy.h"

namespace manygpu {

struct RingPosition {
  int stage = 0;
  uint32_t lap = 0;  // its parity

  MANYGPU_DEVICE void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }
};

template <int kMostStages>
struct RingBarriers {
  TransferBarrier filled[kMostStages];
  TransferBarrier emptied[kMostStages];

  // By one thread, before the block meets. Lanes would take turns, each with a fence of its own.
  // The counts are of the threads that arrive. One lane may do so for its warp.
  MANYGPU_DEVICE void init(int readers, int fillers = 1) {
#pragma unroll
    for (int stage = 0; stage < kMostStages; ++stage) {
      filled[stage].init(fillers);
      emptied[stage].init(readers);
    }
    TransferBarrier::publish();
  }

  // The first lap passes at once: a new barrier counts as having ended a phase of parity 1.
  MANYGPU_DEVICE void wait_until_free(RingPosition at) { emptied[at.stage].wait(at.lap ^ 1); }

  // Returns the barrier that the stage's copies must name.
  MANYGPU_DEVICE TransferBarrier& begin_filling(RingPosition at, uint32_t bytes) {
    wait_until_free(at);
    filled[at.stage].arrive_expecting(bytes);
    return filled[at.stage];
  }
};

}  // namespace manygpu

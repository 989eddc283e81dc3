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
  TransferBarrier emptied[kMostStages];  // by one lane of each warp that reads the stage

  // By one thread, before the block meets. Lanes would take turns, each with a fence of its own.
  MANYGPU_DEVICE void init(int reading_warps) {
#pragma unroll
    for (int stage = 0; stage < kMostStages; ++stage) {
      filled[stage].init(1);
      emptied[stage].init(reading_warps);
    }
    TransferBarrier::publish();
  }

  // Waits until the stage is free, and returns the barrier that its copies must name. The first
  // lap passes at once: a new barrier counts as having ended a phase of parity 1.
  MANYGPU_DEVICE TransferBarrier& begin_filling(RingPosition at, uint32_t bytes) {
    emptied[at.stage].wait(at.lap ^ 1);
    filled[at.stage].arrive_expecting(bytes);
    return filled[at.stage];
  }
};

}  // namespace manygpu

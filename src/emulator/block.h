// A block of waves with its LDS, and what the blocks of one launch share.
#pragma once

#include <atomic>
#include <condition_variable>

#include "checkers/lds_races.h"
#include "dispatch.h"
#include "supervisor.h"

namespace manygpu::emulator {

// Hands runs of blocks to threads. A block that talks to others first waits until all before it
// have ended, so atomics and printf happen in the same order on any number of cores.
class Turns {
 public:
  struct Stopped {};  // thrown in the blocks after one that failed

  void share(u64 first, u64 end, u64 run_length, u32 threads);
  // An empty range when none is left.
  Range take(u32 thread);
  void await(u64 serial);
  void stop();
  bool is_stopped() const { return stopped_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<u64> running_;  // the first block of each thread's run
  u64 next_ = 0, end_ = 0, run_length_ = 1;
  std::atomic<bool> stopped_ = false;
};

struct Grid {
  Device& device;
  Kernel& kernel;
  const Launch& launch;
  const Instruction* entry;
  const Segments segments{device, kernel, launch};
  Turns turns = {};
  std::atomic<u64> executed = 0;
  u64 barrier_arrivals = 0;
  // If the blocks take turns, the instructions that they have run since a wave did more than poll.
  std::optional<u64> polling = {};
};

class Block {
 public:
  void join(Grid& launch);
  void start(u64 number);
  // Gives each wave one turn, and says whether any has yet to end.
  bool advance();

  // Every other block runs its last wave first, so that no code can lean on the order.
  bool runs_backwards() const { return (id.x + id.y + id.z) % 2; }

  void await_turn() {
    if (!std::exchange(has_turn_, true)) grid->turns.await(serial_);
  }
  Range reach(u64 address, u64 bytes, u64 spare = 0);
  // Whether these bytes are in an allocation that the block has used lately.
  bool has_reached(u64 address, u64 bytes) const {
    for (const Range& range : recent_) {
      if (range.holds(address, bytes)) return true;
    }
    return false;
  }
  // Time is counted in instructions, so that it is the same in every run.
  u64 read_clock() { return executed_ + (clock_ += 64); }

  // True once for each instruction of a kernel.
  bool is_news(const Instruction& instruction);
  void add_place(Fault& fault, const std::string& prefix, const Instruction& instruction, u32 wave,
                 int lane) const;
  Fault placed(Fault fault, const Instruction& instruction, const Wave& wave) const;

  Grid* grid = nullptr;
  Dim3 id = {};
  std::vector<u8> lds;
  LdsRaces* races = nullptr;  // null if there is nothing to check
  // What a lane outside a buffer's range reads, and where it writes.
  alignas(16) u8 zeros[16] = {}, sink[16];

 private:
  template <bool kChecksWaits>
  u32 take_turn(Wave& wave);
  void report_early_use(const Instruction& instruction, Wave& wave);
  void release_barriers();

  std::vector<std::unique_ptr<Wave>> waves_;  // large, so they are kept for later launches
  u32 wave_count_ = 0;
  LdsRaces races_;
  Range recent_[8];
  u32 misses_ = 0, barriers_passed_ = 0;
  u64 serial_ = 0, executed_ = 0, clock_ = 0;
  bool has_turn_ = false;
};

// Once for a launch, and then for each of its blocks.
void number_threads(Wave& wave);
void start_wave(Wave& wave);

}  // namespace manygpu::emulator

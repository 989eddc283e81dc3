// Finds two waves that use the same byte of LDS with no barrier between them, where one writes.
// The lanes of one wave run in step, so they cannot race with each other.
#pragma once

#include <map>
#include <vector>

#include "../wave.h"

namespace manygpu::emulator {

enum class Access : u8 { read, write, update };

class LdsRaces {
 public:
  void start(const std::vector<u8>& lds);
  // All that happened so far is ordered before all that follows.
  void forget();

  // Before the access.
  void note(Wave& wave, Access access, u64 lanes, const Pointers& pointers, u32 bytes);
  // The same for the addresses `start + offsets[lane]`, whose bytes are all within `hull`.
  void note(Wave& wave, Access access, u64 lanes, const u32* offsets, u32 start, u32 bytes,
            Range hull);
  // After an atomic that read a count. The wave may now know of every atomic so far, and so of what
  // each other wave did before its last one.
  void note_count(const Wave& wave) { counted_at_[wave.number] = recorded_; }
  // After a write: one that leaves a byte as it was changes nothing that another wave could see.
  void confirm(Wave& wave) {
    if (!suspects_.empty()) report_changes(wave);
  }

 private:
  static constexpr int kAccesses = 3;
  static constexpr u32 kRemembered = 1024;

  struct Clash {
    u32 address;
    u8 old_value, lane;
    Access mine, theirs;
  };

  struct Record {
    const Instruction* instruction;
    u64 lanes;
    u32 wave, bytes;
    Access access;
    u32 addresses[kMaxLanes];
  };

  // The bytes that accesses of one kind lie within, and the waves that made them.
  struct Summary {
    u32 first = ~0u, end = 0;
    u8 waves = 0;
  };

  struct Race {
    const Instruction* instruction;
    Fault fault;
  };

  // A byte that two waves wrote. That is harmless until it is read: code without branches often
  // sends the values that it does not want to one spare place.
  struct Dispute {
    std::shared_ptr<const Race> race;
    u64 period;
  };

  void settle_disputes(Wave& wave, const Record& record, Range hull);
  void mark(const Record& record);
  void mark_reads();
  bool meets_others(const Record& record, Access theirs);
  void examine(Wave& wave, const Record& record, Access theirs);
  void report_changes(Wave& wave);
  std::pair<const Record*, int> other_side(const Wave& wave, const Clash& clash) const;
  // Null if a count has ordered the two sides.
  std::shared_ptr<const Race> race_of(Wave& wave, const Clash& clash);
  static void report(Wave& wave, const Race* race);

  const u8* lds_ = nullptr;
  // For each kind of access and each byte, the union of the signatures of the waves that made one.
  std::vector<u8> marks_[kAccesses];
  Summary summaries_[kAccesses];
  std::vector<Clash> suspects_;
  std::map<u32, Dispute> disputes_;
  u64 period_ = 0;  // counts the calls of `forget`
  std::vector<Record> records_;
  u64 recorded_ = 0;
  u64 counted_at_[32] = {};  // for each wave, how many records there were when it last read a count
  // Most reads are followed by a barrier before any write, so they are marked only when needed.
  u64 reads_marked_ = 0;
};

}  // namespace manygpu::emulator

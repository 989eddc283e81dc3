#include "lds_races.h"

#include <algorithm>

#include "../block.h"

namespace manygpu::emulator {
namespace {

// Four bits of eight for each wave. None is a part of another, so a union of them has a bit outside
// a wave's own exactly when some other wave is in it.
constexpr auto kSignatures = [] {
  std::array<u8, 32> signatures{};
  for (u32 bits = 0, count = 0; count < signatures.size(); ++bits) {
    if (std::popcount(bits) == 4) signatures[count++] = bits;
  }
  return signatures;
}();

constexpr const char* kVerbs[] = {"reads", "writes", "atomically updates"};
constexpr const char* kPastVerbs[] = {"read", "wrote", "atomically updated"};

// Calls visit(marks, piece) for the marks of a record's bytes, in pieces of the widest type.
template <class Record, class Visit>
void for_each_piece(const Record& record, u8* marks, Visit visit) {
  const auto in_pieces = [&]<class Piece>(Piece piece, u32 count) {
    for_each_lane(record.lanes, [&](int lane) {
      u8* first = marks + record.addresses[lane];
      for (u32 at = 0; at < count; ++at) visit(first + at * sizeof piece, piece);
    });
  };
  record.bytes == 1    ? in_pieces(u8{}, 1)
  : record.bytes == 2  ? in_pieces(u16{}, 1)
  : record.bytes == 4  ? in_pieces(u32{}, 1)
  : record.bytes == 8  ? in_pieces(u64{}, 1)
  : record.bytes == 12 ? in_pieces(u32{}, 3)
                       : in_pieces(u64{}, 2);
}

u64 in_every_byte(u8 signature) { return 0x0101010101010101 * u64{signature}; }

}  // namespace

void LdsRaces::start(const std::vector<u8>& lds) {
  forget();
  lds_ = lds.data();
  for (std::vector<u8>& marks : marks_) marks.resize(lds.size() + 3);  // to a whole word
  records_.resize(kRemembered);
  suspects_.clear();
  disputes_.clear();
}

void LdsRaces::forget() {
  ++period_;
  for (const Access kind : {Access::write, Access::update, Access::read}) {
    const auto [first, end, waves] = std::exchange(summaries_[int(kind)], {});
    if (waves && (kind != Access::read || reads_marked_)) {
      std::memset(&marks_[int(kind)][first], 0, end - first);
    }
  }
  recorded_ = reads_marked_ = 0;
  std::ranges::fill(counted_at_, 0);
}

void LdsRaces::mark(const Record& record) {
  for_each_piece(record, marks_[int(record.access)].data(),
                 [mine = in_every_byte(kSignatures[record.wave])]<class Piece>(u8* at, Piece) {
                   store_as<Piece>(at, load_as<Piece>(at) | mine);
                 });
}

void LdsRaces::mark_reads() {
  for (; reads_marked_ < recorded_; ++reads_marked_) {
    const Record& record = records_[reads_marked_ % kRemembered];
    if (record.access == Access::read) mark(record);
  }
}

bool LdsRaces::meets_others(const Record& record, Access theirs) {
  if (theirs == Access::read) mark_reads();
  u64 seen = 0;
  for_each_piece(record, marks_[int(theirs)].data(),
                 [&]<class Piece>(u8* at, Piece) { seen |= load_as<Piece>(at); });
  return seen & ~in_every_byte(kSignatures[record.wave]);
}

void LdsRaces::note(Wave& wave, Access access, u64 lanes, const Pointers& pointers, u32 bytes) {
  alignas(32) Lanes offsets;
  for_all_lanes(wave.size, [&](int lane) { offsets[lane] = pointers[lane]; });
  note(wave, access, lanes, offsets, -u64(lds_), bytes, {0, marks_[0].size()});
}

void LdsRaces::note(Wave& wave, Access access, u64 lanes, const u32* offsets, u32 start, u32 bytes,
                    Range hull) {
  if (recorded_ - reads_marked_ == kRemembered) mark_reads();
  Record& record = records_[recorded_++ % kRemembered];
  record.instruction = wave.next - 1;
  record.lanes = lanes;
  record.wave = wave.number;
  record.bytes = bytes;
  record.access = access;
  for_all_lanes(wave.size, [&](int lane) { record.addresses[lane] = start + offsets[lane]; });
  const u8 signature = kSignatures[wave.number];
  if (!disputes_.empty()) settle_disputes(wave, record, hull);
  const u32 first = hull.start, end = hull.start + hull.size;
  for (const Access theirs : {Access::write, Access::update, Access::read}) {
    const Summary& others = summaries_[int(theirs)];
    const bool may_share = theirs == access && theirs != Access::write;
    if (may_share || !(others.waves & ~signature) || end <= others.first || others.end <= first)
      continue;
    if (meets_others(record, theirs)) examine(wave, record, theirs);
  }
  Summary& own = summaries_[int(access)];
  own = {std::min(own.first, first), std::max(own.end, end), u8(own.waves | signature)};
  if (access != Access::read) mark(record);
}

void LdsRaces::examine(Wave& wave, const Record& record, Access theirs) {
  const u8 signature = kSignatures[wave.number];
  for (u64 lanes = record.lanes; lanes; lanes &= lanes - 1) {
    const u8 lane = std::countr_zero(lanes);
    for (u32 at = record.addresses[lane]; at < record.addresses[lane] + record.bytes; ++at) {
      const u8 marks = marks_[int(theirs)][at];
      if (!(marks & ~signature)) continue;
      const Clash clash{at, lds_[at], lane, record.access, theirs};
      if (record.access == Access::write) {
        suspects_.push_back(clash);
      } else if (theirs != Access::write || (marks & signature) != signature) {
        // Otherwise this wave has itself written the value that the others wrote.
        return report(wave, race_of(wave, clash).get());
      }
    }
  }
}

void LdsRaces::report_changes(Wave& wave) {
  std::shared_ptr<const Race> of_writes;
  for (const Clash& clash : suspects_) {
    if (lds_[clash.address] == clash.old_value) continue;
    if (clash.theirs != Access::write) {
      report(wave, race_of(wave, clash).get());
      break;
    }
    if (disputes_.contains(clash.address)) continue;
    if (!of_writes && !(of_writes = race_of(wave, clash))) break;
    disputes_[clash.address] = {of_writes, period_};
  }
  suspects_.clear();
}

void LdsRaces::settle_disputes(Wave& wave, const Record& record, Range hull) {
  const auto nearest = disputes_.lower_bound(hull.start);
  if (nearest == disputes_.end() || !hull.holds(nearest->first, 1)) return;
  for_each_lane(record.lanes, [&](int lane) {
    const u32 start = record.addresses[lane];
    for (auto at = disputes_.lower_bound(start);
         at != disputes_.end() && at->first < start + record.bytes;) {
      const bool reads = record.access != Access::write;
      if (reads) report(wave, at->second.race.get());
      at = reads || at->second.period != period_ ? disputes_.erase(at) : std::next(at);
    }
  });
}

// The latest access that is remembered and that no count has ordered, and its lane.
std::pair<const LdsRaces::Record*, int> LdsRaces::other_side(const Wave& wave,
                                                             const Clash& clash) const {
  u32 ordered_waves = 1u << wave.number;
  for (u64 age = 1; age <= std::min<u64>(recorded_, kRemembered); ++age) {
    const Record& other = records_[(recorded_ - age) % kRemembered];
    if (other.access == Access::update && recorded_ - age < counted_at_[wave.number]) {
      ordered_waves |= 1u << other.wave;
    }
    if (ordered_waves >> other.wave & 1 || other.access != clash.theirs) continue;
    for (u64 lanes = other.lanes; lanes; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      if (clash.address - other.addresses[lane] < other.bytes) return {&other, lane};
    }
  }
  return {};
}

std::shared_ptr<const LdsRaces::Race> LdsRaces::race_of(Wave& wave, const Clash& clash) {
  Block& block = *wave.block;
  const auto [other, lane] = other_side(wave, clash);
  if (!other && counted_at_[wave.number]) return forget(), nullptr;
  Fault fault{formatted("a race on LDS: the thread %s byte %u, which another wave %s with no "
                        "barrier between them",
                        kVerbs[int(clash.mine)], clash.address, kPastVerbs[int(clash.theirs)]),
              "lds-race", clash.lane};
  if (other) block.add_place(fault, "other_", *other->instruction, other->wave, lane);
  return std::make_shared<Race>(
      Race{wave.next - 1, block.placed(std::move(fault), wave.next[-1], wave)});
}

void LdsRaces::report(Wave& wave, const Race* race) {
  if (race && wave.block->is_news(*race->instruction)) report_finding(race->fault);
}

}  // namespace manygpu::emulator

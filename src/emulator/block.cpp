#include "block.h"

#include <algorithm>

namespace manygpu::emulator {
namespace {

// Long, so that a wave gets far ahead of the others and a missing barrier shows. Not endless, so
// that a wave which polls memory lets the one it waits for run.
constexpr u32 kTurn = 20000;

std::string spelled(Dim3 index) { return formatted("%u %u %u", index.x, index.y, index.z); }

}  // namespace

void Block::join(Grid& launch) {
  grid = &launch;
  const Descriptor& descriptor = grid->kernel.program.descriptor;
  const int wave_size = descriptor.wave_size();
  wave_count_ = (grid->launch.block.volume() + wave_size - 1) / wave_size;
  lds.resize(descriptor.lds_size + grid->launch.dynamic_lds);
  lds.reserve(lds.size() + 3);  // an atomic may finish the last word
  races = grid->device.checks_lds && wave_count_ > 1 && !lds.empty() ? &races_ : nullptr;
  std::ranges::fill(recent_, Range{});
  for (u32 number = 0; number < wave_count_; ++number) {
    if (number == waves_.size()) waves_.emplace_back(new Wave);
    Wave& wave = *waves_[number];
    wave.block = this;
    wave.number = number;
    wave.size = wave_size;
    number_threads(wave);
    wave.scratch_per_lane = descriptor.scratch_size;
    if (descriptor.properties & Descriptor::kDynamicStack) {
      wave.scratch_per_lane += grid->launch.stack_size;
    }
    wave.scratch.resize(u64{wave.scratch_per_lane} * wave_size);
  }
}

void Block::start(u64 number) {
  serial_ = number;
  id = grid->launch.grid.nth(number);
  executed_ = clock_ = barriers_passed_ = 0;
  has_turn_ = false;
  poison(lds.data(), lds.size());
  if (races) races->start(lds);
  for (u32 wave = 0; wave < wave_count_; ++wave) start_wave(*waves_[wave]);
}

Range Block::reach(u64 address, u64 bytes, u64 spare) {
  for (const Range& range : recent_) {
    if (range.holds(address, bytes - spare)) return range;
  }
  return recent_[misses_++ % std::size(recent_)] = grid->device.memory.reach(address, bytes, spare);
}

bool Block::is_news(const Instruction& instruction) {
  await_turn();
  return grid->kernel.reported.insert(instruction.address).second;
}

void Block::add_place(Fault& fault, const std::string& prefix, const Instruction& instruction,
                      u32 wave, int lane) const {
  fault.add(prefix + "instruction", std::string(instruction.text));
  fault.add(prefix + "address", instruction.address);
  fault.add(prefix + "wave", wave);
  fault.add(prefix + "thread", spelled(grid->launch.block.nth(wave * waves_[0]->size + lane)));
}

Fault Block::placed(Fault fault, const Instruction& instruction, const Wave& wave) const {
  const int first_active = wave.exec() ? std::countr_zero(wave.exec()) : 0;
  add_place(fault, "", instruction, wave.number, fault.lane < 0 ? first_active : fault.lane);
  fault.add("block", spelled(id));
  fault.add("code", grid->kernel.program.code);
  name_kernel(fault, grid->kernel.name);
  return fault;
}

void Block::report_early_use(const Instruction& instruction, Wave& wave) {
  const Instruction* load = wave.waits.take_late_load(instruction.traffic);
  if (!load || !is_news(instruction)) return;
  Fault fault{"a register is used before the s_waitcnt for the load that fills it", "missing-wait"};
  fault.add("other_instruction", std::string(load->text));
  fault.add("other_address", load->address);
  report_finding(placed(std::move(fault), instruction, wave));
}

template <bool kChecksWaits>
u32 Block::take_turn(Wave& wave) {
  const Instruction* instruction = nullptr;
  u32 count = 0;
  try {
    while (count < kTurn && wave.state == Wave::State::running) {
      const Instruction::Leap leap = wave.next->leaps[kChecksWaits];
      instruction = leap.to, count += leap.count;
      wave.next = instruction + 1;
      if constexpr (kChecksWaits) {
        if (wave.waits.is_early(instruction->traffic)) report_early_use(*instruction, wave);
        if (instruction->traffic.has_event) wave.waits.note(*instruction);
        if (!instruction->run) continue;
      }
      instruction->run(wave);
    }
  } catch (Fault& fault) {
    throw placed(std::move(fault), *instruction, wave);
  }
  return count;
}

// As on the hardware, a barrier does not wait for waves that have ended.
void Block::release_barriers() {
  u32 complete = ~u32{0};
  for (u32 number = 0; number < wave_count_; ++number) {
    const Wave& wave = *waves_[number];
    if (wave.state != Wave::State::ended) complete = std::min(complete, wave.barriers_signalled);
  }
  if (std::exchange(barriers_passed_, complete) != complete && races) races->forget();
  for (u32 number = 0; number < wave_count_; ++number) {
    Wave& wave = *waves_[number];
    if (wave.state == Wave::State::sleeping ||
        (wave.state == Wave::State::waiting && wave.barriers_awaited <= complete)) {
      wave.state = Wave::State::running;
    }
  }
}

bool Block::advance() {
  if (grid->turns.is_stopped()) throw Turns::Stopped{};
  const u64 before = executed_;
  const Wave* unfinished = nullptr;
  for (u32 turn = 0; turn < wave_count_; ++turn) {
    Wave& wave = *waves_[runs_backwards() ? wave_count_ - 1 - turn : turn];
    const u64 spent = std::max(executed_, grid->polling.value_or(0));
    if (spent > grid->device.instruction_limit && wave.state == Wave::State::running) {
      const std::string message =
          formatted("an endless loop, or a deadlock on memory: %lu instructions have run", spent);
      throw placed({message, "endless-loop"}, *wave.next, wave);
    }
    const u32 count = grid->device.checks_waits ? take_turn<true>(wave) : take_turn<false>(wave);
    executed_ += count;
    if (grid->polling && count) {
      grid->polling = std::exchange(wave.has_polled, false) ? *grid->polling + count : 0;
    }
    if (!unfinished && wave.state != Wave::State::ended) unfinished = &wave;
  }
  if (!unfinished) {
    grid->executed += executed_;
    return false;
  }
  if (executed_ == before) {
    throw placed(
        {"a deadlock: every wave waits at a barrier that not all have signalled", "deadlock"},
        unfinished->next[-1], *unfinished);
  }
  if (has_turn_) grid->device.hostcalls.serve();
  release_barriers();
  return true;
}

}  // namespace manygpu::emulator

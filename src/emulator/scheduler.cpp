// Gives the waves of one block their turns.
#include <algorithm>

#include "dispatch.h"
#include "fault.h"

namespace manygpu::emulator {
namespace {

// Long, so that a wave gets far ahead of the others and a missing barrier shows. Not endless, so
// that a wave which polls memory lets the one it waits for run.
constexpr u32 kTurn = 20000;

[[noreturn]] void fail_at(const Instruction& instruction, Dim3 block, size_t wave,
                          const std::string& message) {
  throw Fault{formatted("at %s in block (%u, %u, %u), wave %zu: ", describe(instruction).c_str(),
                        block.x, block.y, block.z, wave) +
              message};
}

u32 take_turn(Wave& wave, Dim3 block, size_t number) {
  const Instruction* instruction = nullptr;
  u32 count = 0;
  try {
    for (; count < kTurn && wave.state == Wave::State::running; ++count) {
      instruction = wave.next++;
      instruction->run(wave);
    }
  } catch (const Fault& fault) {
    fail_at(*instruction, block, number, fault.message);
  }
  return count;
}

// As on the hardware, a barrier does not wait for waves that have ended.
void release_barriers(std::vector<Wave*>& waves) {
  u32 complete = ~u32{0};
  for (const Wave* wave : waves) {
    if (wave->state != Wave::State::ended) complete = std::min(complete, wave->barriers_signalled);
  }
  for (Wave* wave : waves) {
    if (wave->state == Wave::State::waiting && wave->barriers_awaited <= complete) {
      wave->state = Wave::State::running;
    }
  }
}

}  // namespace

void run_block(std::vector<Wave*>& waves, Device& device, Dim3 block) {
  // Every other block runs its last wave first, so that no code can lean on the order.
  const bool backwards = (block.x + block.y + block.z) % 2;
  for (u64 executed = 0, before = 1; executed != before;) {
    before = executed;
    for (size_t turn = 0; turn < waves.size(); ++turn) {
      const size_t number = backwards ? waves.size() - 1 - turn : turn;
      Wave& wave = *waves[number];
      if (executed > device.instruction_limit && wave.state == Wave::State::running) {
        fail_at(*wave.next, block, number,
                formatted("an endless loop, or a deadlock on memory: the block has run %lu "
                          "instructions",
                          executed));
      }
      const u32 count = take_turn(wave, block, number);
      executed += count;
      device.executed += count;
    }
    release_barriers(waves);
  }
  for (size_t number = 0; number < waves.size(); ++number) {
    if (waves[number]->state == Wave::State::waiting) {
      fail_at(waves[number]->next[-1], block, number,
              "a deadlock: every wave waits at a barrier that not all have signalled");
    }
  }
}

}  // namespace manygpu::emulator

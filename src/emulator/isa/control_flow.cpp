// Branches, calls, barriers, and the instructions that only concern timing or caches.
#include "../block.h"
#include "groups.h"

namespace manygpu::emulator {
namespace {

// Here every instruction is complete before the next starts, and memory has no caches. What a wait
// is for is the business of checkers/waits.h.
constexpr std::string_view kWithoutEffect =
    "s_nop v_nop s_wakeup s_ttracedata s_setprio s_clause s_delay_alu s_inst_prefetch "
    "s_set_inst_prefetch_distance s_waitcnt s_waitcnt_vscnt s_waitcnt_vmcnt s_waitcnt_lgkmcnt "
    "s_waitcnt_expcnt s_waitcnt_depctr s_wait_alu s_wait_idle s_wait_kmcnt s_wait_dscnt "
    "s_wait_loadcnt s_wait_storecnt s_wait_expcnt s_wait_samplecnt s_wait_bvhcnt "
    "s_wait_loadcnt_dscnt s_wait_storecnt_dscnt s_denorm_mode s_dcache_inv s_dcache_wb s_gl1_inv "
    "s_icache_inv s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data "
    "buffer_gl0_inv buffer_gl1_inv buffer_wbinvl1 buffer_wbinvl1_vol buffer_invl2 "
    "buffer_wbl2 buffer_inv global_inv global_wb global_wbinv";

struct Branch {
  const char* names;
  Action::Call run;  // with the target
};

template <class Condition>
constexpr Branch branch(const char* names, Condition) {
  return {names, [](const void* target, Wave& wave) {
            if (Condition{}(wave)) wave.next = *static_cast<const Instruction* const*>(target);
          }};
}

constexpr Branch kBranches[] = {
    branch("s_branch", [](const Wave&) { return true; }),
    branch("s_cbranch_scc0", [](const Wave& wave) { return !wave.s[kScc]; }),
    branch("s_cbranch_scc1", [](const Wave& wave) { return wave.s[kScc] != 0; }),
    branch("s_cbranch_vccz", [](const Wave& wave) { return !wave.mask(kVcc); }),
    branch("s_cbranch_vccnz", [](const Wave& wave) { return wave.mask(kVcc) != 0; }),
    branch("s_cbranch_execz", [](const Wave& wave) { return !wave.exec(); }),
    branch("s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; }),
};

void signal_barrier(Wave& wave) { ++wave.barriers_signalled; }

void await_barrier(Wave& wave) {
  ++wave.barriers_awaited;
  wave.state = Wave::State::waiting;
}

void trap(Wave&) { throw Fault{"the kernel trapped, as abort() and a failed assert do", "trap"}; }

// One wave of each block comes here. The instruction is repeated until all have.
void await_grid(Wave& wave) {
  Grid& grid = *wave.block->grid;
  if (!wave.exec()) return;
  if (!grid.launch.cooperative) fail("a grid barrier needs a cooperative launch");
  const u64 blocks = grid.launch.grid.volume();
  if (!wave.grid_barrier) wave.grid_barrier = (grid.barrier_arrivals++ / blocks + 1) * blocks;
  if (grid.barrier_arrivals >= wave.grid_barrier) {
    wave.grid_barrier = 0;
  } else {
    --wave.next;
    wave.has_polled = true;
    wave.state = Wave::State::sleeping;
  }
}

struct Event {
  const char* names;
  void (*run)(Wave&);
};

constexpr Event kEvents[] = {
    {"s_endpgm", [](Wave& wave) { wave.state = Wave::State::ended; }},
    {"s_barrier", [](Wave& wave) { signal_barrier(wave), await_barrier(wave); }},
    {"s_barrier_signal", signal_barrier},
    {"s_barrier_wait", await_barrier},
    {"s_sleep", [](Wave& wave) { wave.state = Wave::State::sleeping; }},
    {"ds_gws_barrier", await_grid},
    {"s_trap s_sethalt", trap},
    {"s_code_end v_illegal", [](Wave&) { fail("the wave ran into padding"); }},
};

// On gfx11 a trap is followed by code that interrupts the host.
bool interrupts_the_host(const Statement& statement) {
  return statement.mnemonic.starts_with("s_sendmsg") &&
         is_among(statement.operand_text(statement.operand_count() - 1),
                  "sendmsg(MSG_RTN_GET_DOORBELL) sendmsg(MSG_INTERRUPT)");
}

// Clocks, and the registers that say where a wave runs and in which float mode.
Action decode_hardware_register(const Statement& statement) {
  const std::string_view name = statement.mnemonic;
  const bool has_source = name == "s_getreg_b32" || name.starts_with("s_sendmsg_rtn");
  if (!has_source && !is_among(name, "s_memtime s_memrealtime")) return nullptr;
  const std::string_view source = has_source ? statement.operand_text(1) : "";
  const u16 to = statement.operand(0).scalar_destination();
  if (!has_source || contains(source, "GET_REALTIME")) {
    return [to, wide = !name.ends_with("b32")](Wave& wave) {
      wide ? wave.set_pair(to, wave.block->read_clock())
           : void(wave.s[to] = wave.block->read_clock());
    };
  }
  if (name != "s_getreg_b32") return nullptr;
  const u32 shift = statement.context.first_word >> 6 & 31;
  const u64 mask = low_bits((statement.context.first_word >> 11 & 31) + 1);
  if (contains(source, "SHADER_CYCLES")) {
    return [=, high = contains(source, "_HI") ? 32 : 0](Wave& wave) {
      wave.s[to] = wave.block->read_clock() >> high >> shift & mask;
    };
  }
  // On gfx12, HIP's __smid reads STATE_PRIV, which has the number that HW_ID had.
  if (contains(source, "HW_ID") || contains(source, "XCC_ID") || contains(source, "STATE_PRIV")) {
    return [to](Wave& wave) { wave.s[to] = 0; };  // every block runs on the first unit
  }
  if (!contains(source, "HW_REG_MODE") && !contains(source, "HW_REG_WAVE_MODE")) return nullptr;
  return [=](Wave& wave) {
    wave.s[to] = wave.block->grid->kernel.program.descriptor.float_mode() >> shift & mask;
  };
}

Action decode_jump(const Statement& statement) {
  const bool links = is_among(statement.mnemonic, "s_getpc_b64 s_swappc_b64");
  const bool jumps = is_among(statement.mnemonic, "s_setpc_b64 s_swappc_b64");
  if (!links && !jumps) return nullptr;
  statement.expect_operands(links + jumps);
  const u16 link = links ? statement.operand(0).scalar_destination() : u16{kDiscard};
  const Uniform target = jumps ? Uniform(statement.operand(links), Kind::u64) : Uniform();
  return [=, after = statement.context.next_address](Wave& wave) {
    if (jumps) wave.next = wave.block->grid->kernel.program.at(target(wave));
    wave.set_pair(link, after);
  };
}

}  // namespace

bool has_no_effect(const Statement& statement) {
  if (is_among(statement.mnemonic, kWithoutEffect)) return true;
  if (statement.mnemonic == "s_sendmsg") {
    return statement.operand_text(0) == "sendmsg(MSG_DEALLOC_VGPRS)";
  }
  if (!statement.mnemonic.starts_with("s_setreg")) return false;
  // Where scratch is, and whether subnormals are flushed: the emulator always keeps them.
  const std::string_view field = statement.operand_text(0);
  return field.starts_with("hwreg(HW_REG_FLAT_SCR_") || field == "hwreg(HW_REG_MODE, 4, 2)";
}

Action decode_control(Statement& statement) {
  if (Action action = decode_hardware_register(statement)) return action;
  if (const Branch* branch = find_row(kBranches, statement.mnemonic)) {
    const Instruction* target = statement.context.branch_target;
    if (!target) fail("the branch leaves its function");
    return {branch->run, target};
  }
  if (const Event* event = find_row(kEvents, statement.mnemonic)) {
    if (statement.mnemonic.starts_with("s_barrier_") &&
        !is_among(statement.operand_text(0), "-1 0xffff")) {
      lack("a named barrier is unknown to the emulator");
    }
    statement.ignore("gds");
    return event->run;
  }
  return interrupts_the_host(statement) ? trap : decode_jump(statement);
}

}  // namespace manygpu::emulator

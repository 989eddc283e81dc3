// Atomics, in every address space. Lanes take their turns in order.
#include <cmath>
#include <string>

#include "addressing.h"
#include "groups.h"
#include "signature.h"

namespace manygpu::emulator {
namespace {

struct Atomic {
  const char* names;  // after "<space>_atomic_" or "ds_", and without "_rtn"
  int words;
  u64 (*update)(u64 old, u64 data);
};

template <class T, class Update>
constexpr Atomic atomic(const char* names, Update) {
  return {
      names, sizeof(T) / 4, [](u64 old, u64 data) -> u64 {
        return to_bits(T(Update{}(from_words<T>(old, old >> 32), from_words<T>(data, data >> 32))));
      }};
}

constexpr auto kSum = [](auto old, auto data) { return old + data; };
constexpr auto kDifference = [](auto old, auto data) { return old - data; };
constexpr auto kLower = [](auto old, auto data) { return data < old || old != old ? data : old; };
constexpr auto kHigher = [](auto old, auto data) { return data > old || old != old ? data : old; };
constexpr auto kBoth = [](auto old, auto data) { return old & data; };
constexpr auto kEither = [](auto old, auto data) { return old | data; };
constexpr auto kUnlike = [](auto old, auto data) { return old ^ data; };
constexpr auto kReplace = [](auto, auto data) { return data; };
constexpr auto kSumOfPairs = []<class Half>(Pair<Half> old, Pair<Half> data) {
  return Pair<Half>{pack(Half(old.low() + data.low()).bits, Half(old.high() + data.high()).bits)};
};

constexpr Atomic kAtomics[] = {
    atomic<u32>("add add_u32", kSum),
    atomic<u64>("add_x2 add_u64", kSum),
    atomic<f32>("add_f32", kSum),
    atomic<f64>("add_f64", kSum),
    atomic<Pair<f16>>("pk_add_f16", kSumOfPairs),
    atomic<Pair<bf16>>("pk_add_bf16", kSumOfPairs),
    atomic<u32>("sub sub_u32", kDifference),
    atomic<u64>("sub_x2 sub_u64", kDifference),
    atomic<i32>("smin min_i32", kLower),
    atomic<u32>("umin min_u32", kLower),
    atomic<i64>("smin_x2 min_i64", kLower),
    atomic<u64>("umin_x2 min_u64", kLower),
    atomic<f32>("fmin min_f32 min_num_f32", kLower),
    atomic<f64>("fmin_x2 min_f64 min_num_f64", kLower),
    atomic<i32>("smax max_i32", kHigher),
    atomic<u32>("umax max_u32", kHigher),
    atomic<i64>("smax_x2 max_i64", kHigher),
    atomic<u64>("umax_x2 max_u64", kHigher),
    atomic<f32>("fmax max_f32 max_num_f32", kHigher),
    atomic<f64>("fmax_x2 max_f64 max_num_f64", kHigher),
    atomic<u32>("and and_b32", kBoth),
    atomic<u64>("and_x2 and_b64", kBoth),
    atomic<u32>("or or_b32", kEither),
    atomic<u64>("or_x2 or_b64", kEither),
    atomic<u32>("xor xor_b32", kUnlike),
    atomic<u64>("xor_x2 xor_b64", kUnlike),
    atomic<u32>("rsub_u32", [](u32 old, u32 data) { return data - old; }),
    atomic<u32>("csub csub_u32 sub_clamp_u32",
                [](u32 old, u32 data) { return old < data ? 0 : old - data; }),
    atomic<u32>("inc inc_u32", [](u32 old, u32 top) { return old >= top ? 0 : old + 1; }),
    atomic<u32>("dec dec_u32",
                [](u32 old, u32 top) { return old == 0 || old > top ? top : old - 1; }),
    atomic<u32>("swap swap_b32 wrxchg_b32 storexchg_b32 cmpswap cmpswap_b32 cmpst_b32 cmpstore_b32",
                kReplace),
    atomic<u64>(
        "swap_x2 swap_b64 wrxchg_b64 storexchg_b64 cmpswap_x2 cmpswap_b64 cmpst_b64 cmpstore_b64",
        kReplace),
};

constexpr int kNoRegister = -1;

struct AtomicRegisters {
  int result = kNoRegister;
  int data = kNoRegister;
  int expected = kNoRegister;  // the update happens only if memory holds this
};

Action run_atomic(const Atomic& row, Addressing addressing, AtomicRegisters registers) {
  const bool is_used = registers.result != kNoRegister || registers.expected != kNoRegister;
  const std::string_view name(row.names, 3);
  if (is_used) addressing.set_role(is_among(name, "add sub inc dec") ? Role::count : Role::lock);
  return [&row, addressing, registers](Wave& wave) {
    const u32 bytes = 4 * row.words;
    if (!wave.exec()) return;
    alignas(32) Pointers pointers;
    const u64 outside = addressing.resolve(wave, 0, bytes, pointers);
    for_each_lane(wave.exec(), [&](int lane) {
      const auto read = [&](int index) {
        return join(wave.v[index][lane], row.words == 2 ? wave.v[index + 1][lane] : 0);
      };
      u64 old = 0;
      if (u8* place = at_host(pointers[lane]); !(outside >> lane & 1)) {
        if (u64(place) % bytes)
          throw Fault{"the address of an atomic is misaligned", "fault", lane};
        std::memcpy(&old, place, bytes);
        const u64 updated = row.update(old, read(registers.data));
        if (registers.expected == kNoRegister || read(registers.expected) == old) {
          std::memcpy(place, &updated, bytes);
        }
      }
      for (int word = 0; registers.result != kNoRegister && word < row.words; ++word) {
        wave.v[registers.result + word][lane] = old >> 32 * word;
      }
    });
  };
}

Action decode_lds_atomic(Statement& statement, std::string name) {
  const size_t suffix = name.find("_rtn");
  const bool returns = suffix != name.npos;
  const Atomic* row = find_row(kAtomics, returns ? name.erase(suffix, 4) : name);
  if (!row) return nullptr;
  const bool compares = name.starts_with("cmp");
  const auto operand = [&](int at) { return statement.operand(at).vector(row->words); };
  AtomicRegisters registers{returns ? operand(0) : kNoRegister, operand(returns + 1)};
  if (compares) registers.expected = operand(returns + 2);
  // gfx11 renamed ds_cmpst to ds_cmpstore, and swapped its operands.
  if (name.starts_with("cmpst_")) std::swap(registers.data, registers.expected);
  return run_atomic(*row, {Space::lds, Access::update, statement, returns, 2u + returns + compares},
                    registers);
}

}  // namespace

Action decode_atomic(Statement& statement) {
  std::string_view name = statement.mnemonic;
  const auto space = take_space(name);
  if (space == Space::lds) return decode_lds_atomic(statement, std::string(name));
  const Atomic* row = space && remove_prefix(name, "atomic_") ? find_row(kAtomics, name) : nullptr;
  if (!row) return nullptr;
  const bool returns = statement.take_flag("glc") || statement.take_flag("sc0") ||
                       statement.take("th").value_or("").ends_with("RETURN");
  const bool compares = name.starts_with("cmp"), in_place = space == Space::buffer;
  AtomicRegisters registers;
  registers.data = statement.operand(in_place ? 0 : returns + 1).vector(row->words << compares);
  if (compares) registers.expected = registers.data + row->words;
  if (returns)
    registers.result = in_place ? registers.data : statement.operand(0).vector(row->words);
  const size_t address = in_place || returns, rest = in_place ? 2 : 2 + returns;
  return run_atomic(*row, {*space, Access::update, statement, address, rest}, registers);
}

}  // namespace manygpu::emulator

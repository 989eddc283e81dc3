// Loads into scalar registers.
#include "addressing.h"
#include "groups.h"

namespace manygpu::emulator {
namespace {

struct ScalarWidth {
  const char* names;
  u32 bytes;
  bool is_signed = false;
};

constexpr ScalarWidth kScalarWidths[] = {
    {"dword b32", 4},     {"dwordx2 b64", 8},    {"b96", 12}, {"dwordx4 b128", 16},
    {"dwordx8 b256", 32}, {"dwordx16 b512", 64}, {"u8", 1},   {"i8", 1, true},
    {"u16", 2},           {"i16", 2, true},
};

// The compiler widens an aligned load (2 bytes to 4, 12 to 16), as that cannot cross a page. So
// only the start of its last aligned piece has to be in bounds.
u32 spare_of_scalar_load(u64 address, u32 bytes) {
  const u32 piece = bytes >= 16 && address % 16 == 0 ? 16 : std::min(bytes, 4u);
  return piece - 1;
}

}  // namespace

Action decode_scalar_load(Statement& statement) {
  std::string_view name = statement.mnemonic;
  const ScalarWidth* width =
      remove_prefix(name, "s_load_") ? find_row(kScalarWidths, name) : nullptr;
  if (!width) return nullptr;
  statement.expect_operands(3);
  statement.ignore(kCacheHints);
  const u16 destination = statement.operand(0).scalar_destination();
  const Uniform base(statement.operand(1), Kind::u64);
  const Operand third = statement.operand(2);
  const Uniform offset(third, third.is_scalar() ? Kind::b32 : Kind::i64);
  return [=, immediate = statement.take_number("offset", 0)](Wave& wave) {
    const u64 address = base(wave) + offset(wave) + immediate;
    wave.block->reach(address, width->bytes, spare_of_scalar_load(address, width->bytes));
    if (address % std::min(width->bytes, 4u)) fail("the address %#lx is misaligned", address);
    u32* to = &wave.s[destination];
    for (u32 at = 0; at < width->bytes / 4; ++at) to[at] = load_as<u32>(at_host(address + 4 * at));
    if (width->bytes >= 4) return;
    u32& first = *to = width->bytes == 1 ? *at_host(address) : load_as<u16>(at_host(address));
    if (width->is_signed) first = sign_extend(first, 8 * width->bytes);
  };
}

}  // namespace manygpu::emulator

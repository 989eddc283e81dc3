// Vector loads and stores, in every address space.
#include "addressing.h"
#include "groups.h"

namespace manygpu::emulator {
namespace {

enum class Half : u8 { neither, low, high };

struct Width {
  const char* names;
  u8 bytes;
  bool is_signed = false;
  Half half = Half::neither;

  int words() const { return (bytes + 3) / 4; }
};

constexpr Width kWidths[] = {
    {"dword b32", 4},
    {"dwordx2 b64", 8},
    {"dwordx3 b96", 12},
    {"dwordx4 b128", 16},
    {"ubyte u8 byte b8", 1},
    {"sbyte i8", 1, true},
    {"ushort u16 short b16", 2},
    {"sshort i16", 2, true},
    {"ubyte_d16 d16_u8 u8_d16", 1, false, Half::low},
    {"sbyte_d16 d16_i8 i8_d16", 1, true, Half::low},
    {"short_d16 d16_b16 u16_d16", 2, false, Half::low},
    {"ubyte_d16_hi d16_hi_u8 u8_d16_hi byte_d16_hi d16_hi_b8 b8_d16_hi", 1, false, Half::high},
    {"sbyte_d16_hi d16_hi_i8 i8_d16_hi", 1, true, Half::high},
    {"short_d16_hi d16_hi_b16 u16_d16_hi b16_d16_hi", 2, false, Half::high},
};

u32 load_narrow(const Width& width, const u8* from, u32 old) {
  u32 value = !from ? 0 : width.bytes == 1 ? *from : load_as<u16>(from);
  if (width.is_signed) value = sign_extend(value, 8 * width.bytes);
  if (width.half == Half::neither) return value;
  return width.half == Half::low ? pack(value, old >> 16) : pack(old, value);
}

// Where each word of an access is. A buffer checks its range word by word.
class Words {
 public:
  Words(const Addressing& addressing, Space space, const Width& width, Wave& wave)
      : apart_(space == Space::buffer && width.bytes > 4) {
    for (int word = 0; word < (apart_ ? width.words() : 1); ++word) {
      addressing.resolve(wave, wave.exec(), 4 * word, apart_ ? 4 : width.bytes, pointers_[word]);
    }
  }

  u8* at(int lane, int word) const {
    return apart_ ? pointers_[word][lane] : pointers_[0][lane] + 4 * word;
  }

 private:
  bool apart_;
  Pointers pointers_[4];
};

Action load(const Addressing& addressing, Space space, const Width& width, u16 data) {
  return [addressing, space, &width, data](Wave& wave) {
    const Words words(addressing, space, width, wave);
    for (int word = 0; word < width.words(); ++word) {
      u32* lanes = wave.v[data + word];
      for_each_lane(wave.exec(), [&](int lane) {
        const u8* from = words.at(lane, word);
        lanes[lane] = width.bytes < 4 ? load_narrow(width, from, lanes[lane])
                      : from          ? load_as<u32>(from)
                                      : 0;
      });
    }
  };
}

Action store(const Addressing& addressing, Space space, const Width& width, u16 data) {
  return [addressing, space, &width, data](Wave& wave) {
    const Words words(addressing, space, width, wave);
    const int shift = width.half == Half::high ? 16 : 0;
    for_each_lane(wave.exec(), [&](int lane) {
      for (int word = 0; word < width.words(); ++word) {
        u8* to = words.at(lane, word);
        const u32 value = wave.v[data + word][lane] >> shift;
        if (!to) continue;
        width.bytes == 1   ? store_as<u8>(to, value)
        : width.bytes == 2 ? store_as<u16>(to, value)
                           : store_as<u32>(to, value);
      }
    });
  };
}

// Lanes land one after another from the LDS address in m0, 4 or 16 bytes apart.
Action load_to_lds(const Addressing& addressing, Space space, const Width& width) {
  if (width.bytes < 4) fail("a narrow load into LDS is unknown to the emulator");
  return [addressing, space, &width](Wave& wave) {
    const Words words(addressing, space, width, wave);
    const u32 first = wave.s[kM0] + addressing.offset, pitch = width.bytes > 4 ? 16 : 4;
    for_each_lane(wave.exec(), [&](int lane) {
      u8* to = lds_pointer(wave, first + lane * pitch, width.bytes);
      for (int word = 0; word < width.words(); ++word) {
        const u8* from = words.at(lane, word);
        store_as<u32>(to + 4 * word, from ? load_as<u32>(from) : 0);
      }
    });
  };
}

}  // namespace

Action decode_load_store(Statement& statement) {
  std::string_view name = statement.mnemonic;
  const auto space = take_space(name);
  if (!space) return nullptr;
  const bool loads = remove_prefix(name, "load_") || remove_prefix(name, "read_");
  if (!loads && !remove_prefix(name, "store_") && !remove_prefix(name, "write_")) return nullptr;
  const bool to_lds = loads && (remove_prefix(name, "lds_") || statement.take_flag("lds"));
  const Width* width = find_row(kWidths, name);
  if (!width) return nullptr;
  if (to_lds) return load_to_lds({*space, statement, 0, 1}, *space, *width);
  const bool data_first = loads || space == Space::buffer;
  const Addressing addressing(*space, statement, data_first, 2);
  const u16 data = statement.operand(!data_first).vector(width->words());
  return (loads ? load : store)(addressing, *space, *width, data);
}

}  // namespace manygpu::emulator

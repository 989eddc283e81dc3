#pragma once

#include <string>

namespace manygpu::emulator {

// Something that a kernel or a launch may not do, or that the emulator does not know.
struct Fault {
  std::string message;
};

[[gnu::format(printf, 1, 2)]] std::string formatted(const char* format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fail(const char* format, ...);

}  // namespace manygpu::emulator

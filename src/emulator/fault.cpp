#include "fault.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace manygpu::emulator {
namespace {

std::string format_list(const char* format, va_list arguments) {
  char text[4096];
  const int size = std::vsnprintf(text, sizeof text, format, arguments);
  return {text, std::min<size_t>(std::max(size, 0), sizeof text - 1)};
}

}  // namespace

std::string formatted(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text = format_list(format, arguments);
  va_end(arguments);
  return text;
}

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text = format_list(format, arguments);
  va_end(arguments);
  throw Fault{std::move(text)};
}

}  // namespace manygpu::emulator

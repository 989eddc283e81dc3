#include "backends/gpu/queue.h"

#include <algorithm>
#include <charconv>

namespace manygpu {

Queue::Queue(ManygpuCall* call)
    : call_(call), device_(open_device(call->device)), scope_(call->device) {
  if (const std::string_view processor = forced("processor"); !processor.empty()) {
    device_ = device_.posing_as(processor);
  }
}

std::string_view Queue::forced(std::string_view name) const {
  for (std::string_view rest = call_->forced; !rest.empty();) {
    const std::string_view setting = rest.substr(0, rest.find(','));
    const size_t equals = setting.find('=');
    if (setting.substr(0, equals) == name) return setting.substr(equals + 1);
    rest.remove_prefix(std::min(rest.size(), setting.size() + 1));
  }
  return {};
}

int64_t Queue::knob(std::string_view name, int64_t tuned) const {
  const std::string_view text = forced(name);
  if (text.empty()) return tuned;
  int64_t value = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0) {
    throw Error(MANYGPU_BAD_VALUE, "the forced " + std::string(name) + " is '" + std::string(text) +
                                       "', which is not a whole number");
  }
  return value;
}

void* Queue::allocate(size_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = call_->allocate(call_, bytes);
  if (!memory) {
    throw Error(MANYGPU_FAILED, "could not get " + std::to_string(bytes) + " bytes of scratch");
  }
  return memory;
}

}  // namespace manygpu

// One call's view of the GPU: its device, its stream, scratch memory and launches.
#pragma once

#include <atomic>
#include <string_view>

#include "backends/error.h"
#include "backends/gpu/device.h"
#include "backends/gpu/runtime.h"

namespace manygpu {

class Queue {
 public:
  // Blocks times threads must stay under 2^32 on AMD.
  static constexpr int64_t kMaxBlocks = (1 << 22) - 1;

  explicit Queue(ManygpuCall* call);

  const Device& device() const { return device_; }

  // Tests and benchmarks may force a knob; otherwise it has its tuned value.
  int64_t knob(std::string_view name, int64_t tuned) const;
  std::string_view forced(std::string_view name) const;  // empty when not forced

  void name_variant(const char* literal) const { call_->variant = literal; }

  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }

  template <auto kKernel, class... Arguments>
  void launch(const LaunchShape& shape, const Arguments&... arguments) const {
    if (shape.blocks == 0) return;
    const void* kernel = reinterpret_cast<const void*>(kKernel);
    static std::atomic<bool> lifted[kMaxDevices];
    if ((shape.shared_bytes > 0 || shape.cluster_size > 1) && !lifted[device_.index]) {
      runtime::lift_limits(kernel, open_device(device_.index).shared_memory);
      lifted[device_.index] = true;
    }
    launch_converted(kKernel, shape, arguments...);
  }

 private:
  void* allocate(size_t bytes) const;

  template <class... Parameters>
  void launch_converted(void (*kernel)(Parameters...), const LaunchShape& shape,
                        std::type_identity_t<Parameters>... arguments) const {
    void* pointers[] = {&arguments...};
    runtime::launch(reinterpret_cast<const void*>(kernel), shape, pointers, call_->stream);
  }

  ManygpuCall* call_;
  Device device_;
  runtime::DeviceScope scope_;
};

// The body of an exported operation.
template <class Work>
ManygpuStatus run_on_gpu(ManygpuCall* call, Work&& work) {
  return status_of(call, [&] {
    const Queue queue(call);
    work(queue);
    if (call->wait) runtime::synchronize(call->stream);
  });
}

}  // namespace manygpu

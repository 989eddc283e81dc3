// What the kernels' host code needs of a GPU runtime. backends/cuda and backends/rocm provide it.
#pragma once

#include <cstdint>
#include <string>

namespace manygpu {

struct LaunchShape {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
  int cluster_size = 1;
  bool starts_early = false;  // on sm_90 and later; see device/early_launch.h
};

namespace runtime {

struct Properties {
  std::string target;  // "sm_90", or "gfx942:sramecc+:xnack-"
  int sm_version;      // 90; 0 on AMD
  int warp_size;
  int compute_units;
  int shared_memory;  // the most that one block can get
};

Properties properties_of(int device);

// Makes a device current on this thread, and puts back what was.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  bool switched_ = false;
  intptr_t previous_ = 0;
};

// Lifts the kernel's default limits on shared memory and cluster size, on the current device.
void lift_limits(const void* kernel, int shared_memory);

void launch(const void* kernel, const LaunchShape& shape, void** arguments, void* stream);
void synchronize(void* stream);

}  // namespace runtime
}  // namespace manygpu

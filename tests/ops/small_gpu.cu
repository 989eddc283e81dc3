// Runs cross-entropy's host code against a made-up Hopper whose clusters hold at most argv[1]
// blocks, for a row of argv[2] logits, and prints what it would launch.
#include <cstdio>
#include <cstdlib>

#include "kernels/cross_entropy/sm90_cluster.cu"

static int most_blocks;

extern "C" cudaError_t __wrap_cudaOccupancyMaxPotentialClusterSize(int* size, const void*,
                                                                   const cudaLaunchConfig_t*) {
  *size = most_blocks;
  return cudaSuccess;
}

namespace manygpu {

const Device& open_device(int) {
  static const Device hopper{0, arch::Family::hopper, ~0ull, 32, 132, 227 << 10};
  return hopper;
}

Queue::Queue(ManygpuCall* call) : call_(call), device_(open_device(0)), scope_(0) {}
int64_t Queue::knob(std::string_view, int64_t tuned) const { return tuned; }
runtime::DeviceScope::DeviceScope(int) {}
runtime::DeviceScope::~DeviceScope() {}
void runtime::lift_limits(const void*, int) {}

void runtime::launch(const void*, const LaunchShape& shape, void**, void*) {
  std::printf("%d blocks of %d KiB\n", shape.cluster_size, shape.shared_bytes >> 10);
}

void cross_entropy::run_streaming(const Queue&, Launch, const Tuning&) { std::puts("streaming"); }

}  // namespace manygpu

int main(int, char** argv) {
  using namespace manygpu;
  most_blocks = std::atoi(argv[1]);
  ManygpuCall call{};
  cross_entropy::Launch launch{};
  launch.job.rows = 1;
  launch.job.vocabulary = std::atoi(argv[2]);
  launch.job.type = MANYGPU_BFLOAT16;
  launch.job.gradient = &call;
  run_cluster(Queue(&call), launch, tuning_for(cross_entropy::kTunings, arch::Family::hopper));
}

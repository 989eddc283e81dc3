#include "dispatch.h"

#include <algorithm>
#include <memory>

#include "fault.h"

namespace manygpu::emulator {
namespace {

// What a kernel with recursion or indirect calls gets for each lane, beyond its fixed frame.
constexpr u32 kDynamicStack = 1024;

void check_limits(const Device& device, const Kernel& kernel, const Launch& launch) {
  const auto [grid, block] = std::pair(launch.grid, launch.block);
  const u32 most_threads = std::min(kernel.max_block_size, Device::kMaxBlockSize);
  if (std::max({block.x, block.y, block.z}) > most_threads || block.volume() > most_threads ||
      block.volume() == 0) {
    fail("a block of %u x %u x %u threads is past the limit of 1 to %u", block.x, block.y, block.z,
         most_threads);
  }
  for (int axis = 0; axis < 3; ++axis) {
    // The dispatch packet counts threads, not blocks, in 32 bits.
    const u32 most_blocks = std::min(Device::kMaxGrid[axis], ~u32{0} / block[axis]);
    if (grid[axis] == 0 || grid[axis] > most_blocks) {
      fail("a grid of %u blocks along %c is past the limit of 1 to %u", grid[axis], "xyz"[axis],
           most_blocks);
    }
  }
  const Descriptor& descriptor = kernel.program.descriptor;
  if (launch.dynamic_lds > device.shared_memory ||
      descriptor.lds_size + launch.dynamic_lds > device.shared_memory) {
    fail("%u static and %lu dynamic bytes of LDS are past the limit of %u", descriptor.lds_size,
         launch.dynamic_lds, device.shared_memory);
  }
  if (!descriptor.rounds_to_nearest()) fail("its rounding mode is unknown to the emulator");
}

class Mapping {
 public:
  Mapping(DeviceMemory& memory, const void* start, u64 size) : memory_(memory), start_(start) {
    memory.map(start, size);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { memory_.unmap(start_); }

 private:
  DeviceMemory& memory_;
  const void* start_;
};

// A wave's registers are large, so launches share them.
std::vector<Wave*> waves_for(const Launch& launch, int wave_size) {
  static std::vector<std::unique_ptr<Wave>> pool;
  std::vector<Wave*> waves;
  while (waves.size() * wave_size < launch.block.volume()) {
    if (pool.size() == waves.size()) pool.push_back(std::make_unique<Wave>());
    waves.push_back(pool[waves.size()].get());
  }
  return waves;
}

}  // namespace

Kernel::Kernel(const KernelSpec& spec, const Isa& isa)
    : program(spec, isa), max_block_size(spec.max_block_size) {
  for (u32 at = 0; at < spec.argument_count; ++at) {
    const ArgumentSpec& argument = spec.arguments[at];
    arguments.push_back({argument.kind, argument.offset, argument.size});
  }
}

void dispatch(Device& device, Kernel& kernel, const Launch& launch) {
  check_limits(device, kernel, launch);
  Program& program = kernel.program;
  const Descriptor& descriptor = program.descriptor;
  const Instruction* entry = program.entry();
  const Segments segments = make_segments(kernel, launch);
  const Mapping arguments(device.memory, segments.arguments.data(), segments.arguments.size());
  const Mapping packet(device.memory, segments.packet.data(), segments.packet.size());
  const Mapping image(device.memory, reinterpret_cast<void*>(program.image.start),
                      program.image.size);

  std::vector<u8> lds(descriptor.lds_size + launch.dynamic_lds);
  std::vector<Wave*> waves = waves_for(launch, descriptor.wave_size());
  for (Wave* wave : waves) {
    wave->size = descriptor.wave_size();
    wave->program = &program;
    wave->memory = &device.memory;
    wave->lds = &lds;
    wave->scratch_per_lane = descriptor.scratch_size;
    if (descriptor.properties & Descriptor::kDynamicStack) wave->scratch_per_lane += kDynamicStack;
    wave->scratch.resize(u64{wave->scratch_per_lane} * wave->size);
  }

  const Dim3 grid = launch.grid;
  for (u64 serial = 0; serial < grid.volume(); ++serial) {
    const Dim3 block{u32(serial % grid.x), u32(serial / grid.x % grid.y),
                     u32(serial / grid.x / grid.y)};
    poison(lds.data(), lds.size());
    for (u32 number = 0; number < waves.size(); ++number) {
      start_wave(*waves[number], launch, segments, block, number);
      waves[number]->next = entry;
    }
    run_block(waves, device, block);
  }
}

}  // namespace manygpu::emulator

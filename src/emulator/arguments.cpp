// The kernel argument segment and the dispatch packet, as the HIP runtime fills them.
#include <optional>

#include "dispatch.h"
#include "statement.h"

namespace manygpu::emulator {
namespace {

// Nothing for a service that the emulator lacks (printf, malloc, grid barriers): the argument then
// stays poisoned, and a kernel that uses it faults.
std::optional<u64> hidden_value(std::string_view name, const Launch& launch) {
  const int axis = name.back() - 'x';
  if (name.starts_with("block_count_")) return launch.grid[axis];
  if (name.starts_with("group_size_")) return launch.block[axis];
  if (name.starts_with("remainder_") || name.starts_with("global_offset_")) return 0;
  if (name == "grid_dims") return 3;
  if (name == "dynamic_lds_size") return launch.dynamic_lds;
  if (name == "shared_base") return kSharedAperture >> 32;
  if (name == "private_base") return kPrivateAperture >> 32;
  return std::nullopt;
}

std::vector<u8> argument_segment(const Kernel& kernel, const Launch& launch) {
  // The compiler widens loads of arguments, past the last one too.
  constexpr u32 kWidestLoad = 64;
  const u32 size = kernel.program.descriptor.argument_size;
  std::vector<u8> segment(size + kWidestLoad);
  poison(segment.data(), segment.size());
  void** given = launch.arguments;
  for (const Argument& argument : kernel.arguments) {
    if (!Range{0, size}.holds(argument.offset, argument.size)) {
      fail("its metadata puts an argument outside the argument segment");
    }
    std::string_view kind = argument.kind;
    if (remove_prefix(kind, "hidden_")) {
      if (const auto value = hidden_value(kind, launch)) {
        std::memcpy(&segment[argument.offset], &*value, std::min<size_t>(argument.size, 8));
      }
    } else {
      if (!given) fail("it takes arguments, and the launch has none");
      std::memcpy(&segment[argument.offset], *given++, argument.size);
    }
  }
  return segment;
}

// hsa_kernel_dispatch_packet_t
std::vector<u8> dispatch_packet(const Program& program, const Launch& launch, const u8* arguments) {
  std::vector<u8> packet(64);
  store_as<u16>(&packet[2], 3);
  for (int axis = 0; axis < 3; ++axis) {
    store_as<u16>(&packet[4 + 2 * axis], launch.block[axis]);
    store_as<u32>(&packet[12 + 4 * axis], launch.grid[axis] * launch.block[axis]);
  }
  store_as<u32>(&packet[24], program.descriptor.scratch_size);
  store_as<u32>(&packet[28], program.descriptor.lds_size + launch.dynamic_lds);
  store_as<u64>(&packet[32], program.descriptor_address);
  store_as<u64>(&packet[40], u64(arguments));
  return packet;
}

}  // namespace

Segments make_segments(const Kernel& kernel, const Launch& launch) {
  Segments segments{argument_segment(kernel, launch), {}};
  segments.packet = dispatch_packet(kernel.program, launch, segments.arguments.data());
  return segments;
}

}  // namespace manygpu::emulator

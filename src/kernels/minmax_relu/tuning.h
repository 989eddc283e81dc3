#pragma once

#include <manygpu/catalog.h>

namespace manygpu::minmax_relu {

// A thread takes one packet of each input. On an H200, 1024 threads are 0.3% faster than 256, more
// packets to a thread are slower, and cache hints change nothing. No other GPU was measured.
inline int threads_per_block(arch::Family family) {
  return family == arch::Family::hopper ? 1024 : 256;
}

}  // namespace manygpu::minmax_relu

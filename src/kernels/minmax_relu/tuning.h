#pragma once

#include <manygpu/catalog.h>

namespace manygpu::minmax_relu {

// A thread takes one packet of each input.
inline int threads_per_block(arch::Family) { return 256; }

}  // namespace manygpu::minmax_relu

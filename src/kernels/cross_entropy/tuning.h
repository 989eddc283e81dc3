#pragma once

#include <manygpu/catalog.h>

#include "abi/cross_entropy.h"

namespace manygpu::cross_entropy {

struct Tuning {
  arch::Family family;
  int loss_warps;      // per block, for the loss alone
  int gradient_warps;  // per block, with the gradient, for 16-bit logits
  int float32_warps;   // likewise, for 32-bit logits
  int chunk_kib;       // a longer row is split, and the pieces' logsumexps are merged
  int kept_kib;        // what a block holds in shared memory between reading and writing
  int cluster_size;    // the most blocks that share a row

  int warps_for(const ManygpuCrossEntropy& job) const {
    if (!job.gradient) return loss_warps;
    return job.type == MANYGPU_FLOAT32 ? float32_warps : gradient_warps;
  }
};

using enum arch::Family;

// clang-format off
inline constexpr Tuning kTunings[] = {
    {hopper,             8,  8,  8, 1024, 64, 8},
    {blackwell,          8,  8, 16, 1024, 64, 8},
    {unknown,            8,  8,  8, 1024, 32, 8},
};
// clang-format on

inline Tuning tuning_for(arch::Family family) {
  for (const Tuning& tuning : kTunings) {
    if (tuning.family == family) return tuning;
  }
  return tuning_for(unknown);
}

}  // namespace manygpu::cross_entropy

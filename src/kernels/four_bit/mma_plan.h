// Picks the shape of the tensor-core kernel's blocks: the cheapest by a small model of its time.
#pragma once

#include <cmath>

#include "kernels/four_bit/mma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kNarrowTiles = 2;  // scales of 32 columns are rare, and have one kernel
inline constexpr int kMostPairedWarps = 8;

struct MmaPlan {
  MmaLayout layout;
  int tiles;  // of tokens, per warp
  int splits;
  bool paired;  // two blocks share a multiprocessor
  int shared_bytes;
};

// What a kernel has measured to be better than the model's choice. 0 leaves it to the model.
struct MmaChoices {
  int warps = 16, row_warps = 0, splits = 0, stages = 0;
};

// Calls `visit` with the count of tiles as a constant.
template <class Visit>
void with_tiles(int tiles, Visit&& visit) {
  if (tiles == 1) return visit(std::integral_constant<int, 1>{});
  if (tiles == 2) return visit(std::integral_constant<int, 2>{});
  if (tiles == 3) return visit(std::integral_constant<int, 3>{});
  if (tiles == 4) return visit(std::integral_constant<int, 4>{});
  visit(std::integral_constant<int, 8>{});
}

// In microseconds. Fitted on an H200, to 1 to 64 tokens on 4096 x 4096 to 28672 x 8192.
inline float estimated_time(const Device& device, const Linear& job, const MmaPlan& plan,
                            int64_t blocks) {
  const MmaLayout& layout = plan.layout;
  const int resident = plan.paired ? 2 : 1;
  const float multiplying = 0.22f + resident * layout.warps() * (0.041f + 0.016f * plan.tiles);
  const float copying = resident * layout.stage_bytes() / 75e3f;
  const float stages = ceil_div<int>(job.k, layout.depth() * plan.splits) + 1.3f;
  const float rounds = ceil_div<int64_t>(blocks * plan.splits, device.compute_units * resident);
  const float adding = plan.splits > 1 ? 1.6f + 4.7e-6f * plan.splits * job.m * job.n : 0;
  return rounds * (2.5f + stages * std::max(multiplying, copying)) + adding;
}

// Takes as many warps along K as have work and room. False if even two do not fit.
inline bool fit_depth(const Device& device, const Linear& job, int most_warps, MmaLayout& layout) {
  layout.stages = 2;
  for (layout.depth_shift = 4; layout.depth_shift >= 1; --layout.depth_shift) {
    const bool has_work = layout.depth_shift == 1 || layout.depth() / 2 < job.k;
    if (has_work && layout.warps() <= most_warps && layout.shared_bytes() <= device.shared_memory)
      return true;
  }
  return false;
}

inline int paired_shared_bytes(const Device& device) {
  constexpr int kReservedPerBlock = 1024;
  return (device.shared_memory - kReservedPerBlock) / 2;
}

inline void fit_stages(const Queue& queue, int chosen, MmaPlan& plan) {
  const Device& device = queue.device();
  MmaLayout& layout = plan.layout;
  const int room = (plan.paired ? paired_shared_bytes(device) : device.shared_memory) - kStagesAt;
  // Stages beyond what hides the latency only delay the first.
  constexpr int kBytesUnderWay = 64 * 1024;
  const int enough = ceil_div(kBytesUnderWay, layout.stage_bytes()) + (plan.paired ? -2 : 1);
  const int wanted = queue.knob("stages", chosen ? chosen : enough);
  layout.stages = std::min(std::clamp(wanted, 2, +kMaxStages), room / layout.stage_bytes());
  // Blocks that start early would otherwise pair up on the first multiprocessors to come free.
  const int least = plan.paired ? 0 : paired_shared_bytes(device) + kStageAlignment;
  plan.shared_bytes = std::max(layout.shared_bytes(), least);
}

inline MmaPlan plan_tokens(const Device& device, const Linear& job) {
  if (has_narrow_scales(job)) {
    return {.layout = {.tokens = kNarrowTiles * kTileTokens, .scale_width = 32},
            .tiles = kNarrowTiles};
  }
  const int most_tiles = device.shared_memory >= 160 * 1024 ? 8 : 4;
  const int tiles = job.m > 4 * kTileTokens ? most_tiles : ceil_div<int>(job.m, kTileTokens);
  const int tokens = tiles > 1 ? tiles * kTileTokens : job.m;
  return {.layout = {.tokens = tokens, .scale_width = 64}, .tiles = tiles};
}

inline MmaPlan plan_mma(const Queue& queue, const Linear& job, MmaChoices chosen = {}) {
  const Device& device = queue.device();
  MmaPlan plan = plan_tokens(device, job), best{};
  MmaLayout& layout = plan.layout;
  const int most_warps =
      std::clamp<int>(queue.knob("warps", chosen.warps), 2, most_warps_for(plan.tiles));
  const int forced_rows = std::min<int>(queue.knob("row_warps", chosen.row_warps), most_warps / 2);
  const int64_t token_groups = ceil_div<int64_t>(job.m, layout.tokens);

  float least = INFINITY;
  for (layout.row_warps = 1; layout.row_warps <= (forced_rows ? forced_rows : most_warps / 2);
       ++layout.row_warps) {
    // Memory limits a few tokens. Small stages then start sooner, and small blocks can pair up.
    const bool small = plan.tiles == 1 && layout.row_warps <= 2;
    if (!fit_depth(device, job, small ? std::min(most_warps, +kMostPairedWarps) : most_warps,
                   layout))
      continue;
    const int64_t blocks = ceil_div<int64_t>(job.n, layout.rows()) * token_groups;
    plan.paired = small && blocks > device.compute_units &&
                  layout.shared_bytes() <= paired_shared_bytes(device);
    for (const int64_t splits : {int64_t{1}, device.compute_units / blocks}) {
      plan.splits = std::clamp<int64_t>(splits, 1, kMaxSplits);
      const float time = estimated_time(device, job, plan, blocks);
      if (time < least || forced_rows) least = time, best = plan;
      if (2 * blocks > device.compute_units) break;
    }
  }
  best.splits = queue.knob("splits", chosen.splits ? chosen.splits : best.splits);
  fit_stages(queue, chosen.stages, best);
  return best;
}

}  // namespace manygpu::four_bit

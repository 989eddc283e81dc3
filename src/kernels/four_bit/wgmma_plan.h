// Picks the tiles of Hopper's kernel for many tokens: the cheapest by a small model of its time.
#pragma once

#include <cmath>

#include "kernels/four_bit/wgmma_layout.h"

namespace manygpu::four_bit {

inline constexpr int kEvenShares = 0;  // in place of a count of splits

inline WgmmaPlan tiles_of(const Linear& job, int kind, int groups) {
  WgmmaPlan plan{.kind = kind, .tokens = kTileKinds[kind].tokens, .groups = groups};
  plan.token_tiles = ceil_div<int>(job.m, plan.tokens);
  plan.tiles = plan.token_tiles * ceil_div<int>(job.n, plan.rows());
  plan.steps = job.k / kStepDepth;
  return plan;
}

// Cuts every tile into `splits` parts, or gives each multiprocessor the same count of steps.
inline WgmmaPlan shared_out(WgmmaPlan plan, int units, int splits) {
  const int boxes = ceil_div(plan.steps, +kBoxSteps);
  if (splits == kEvenShares) {
    // With a tile or more to each block, no tile has more than two parts.
    plan.whole_tiles = std::max(plan.tiles / units - 1, 0) * units;
    const int shared = (plan.tiles - plan.whole_tiles) * boxes;
    const int quota = std::max(ceil_div(shared, units), ceil_div(boxes, +kMaxSplits));
    plan.span = boxes * kBoxSteps;
    plan.quota = quota * kBoxSteps;
    plan.blocks = plan.whole_tiles ? units : ceil_div(shared, quota);
    return plan;
  }
  const int quota = ceil_div(boxes, splits), parts = ceil_div(boxes, quota);
  plan.whole_tiles = parts == 1 ? plan.tiles : 0;
  plan.quota = quota * kBoxSteps;
  plan.span = parts * plan.quota;
  plan.blocks = parts == 1 ? std::min(plan.tiles, units) : plan.tiles * parts;
  return plan;
}

// Times are in microseconds, fitted on an H200 to 48 to 2048 tokens on 128 x 1024 to 28672 x 8192.
inline constexpr float kLaunchTime = 1.5f;

inline float time_per_box(const WgmmaPlan& plan) {
  const float tokens = plan.tokens;
  return 0.016f * std::max(plan.groups * std::max(11.6f + 0.251f * tokens, 17.f) + 18,
                           39.1f + 0.26f * tokens);
}

// With uneven shares the blocks are at different columns, so each fetches its own box of x. They
// also need all of x at once, and the part that the cache cannot keep comes from memory.
inline float time_to_fetch_x(const Linear& job, const WgmmaPlan& plan) {
  constexpr float kCachedBytes = 18e6f;
  const float missed = std::max(1 - kCachedBytes / (2.f * job.m * job.k), 0.f);
  return 0.016f * plan.tokens * (0.43f + 0.56f * missed);
}

inline float estimated_time(const Linear& job, const WgmmaPlan& plan) {
  const float area = plan.groups * plan.tokens / 256.f;
  const int boxes = ceil_div(plan.steps, +kBoxSteps);
  float time = kLaunchTime + 0.063f * plan.groups +
               ceil_div(plan.whole_tiles, plan.blocks) * (boxes * time_per_box(plan) + area);
  if (plan.whole_tiles < plan.tiles) {
    const bool uneven = plan.span % plan.quota != 0;
    const int helpers =
        std::max(ceil_div(plan.span, plan.quota) - 1 + (uneven && plan.quota < plan.span), 1);
    const float per_box = std::max(time_per_box(plan), uneven ? time_to_fetch_x(job, plan) : 0);
    time += plan.quota / kBoxSteps * per_box + 0.57f + area * (2.4f + 0.73f * uneven) +
            helpers * (0.22f + 0.62f * area);
  }
  return time;
}

inline WgmmaPlan cheapest_plan(const Queue& queue, const Linear& job) {
  const int units = queue.device().compute_units;
  const int forced_tokens = queue.knob("tile_tokens", 0), forced_groups = queue.knob("groups", 0);
  const int forced_splits = std::min<int>(queue.knob("splits", -1), kMaxSplits);
  WgmmaPlan best = shared_out(tiles_of(job, 0, 1), units, 1);
  float least = INFINITY;
  for (int kind = 0; kind < std::ssize(kTileKinds); ++kind) {
    const auto [tokens, most_groups] = kTileKinds[kind];
    if (forced_tokens && tokens != forced_tokens) continue;
    const bool is_second = kind > 0 && kTileKinds[kind - 1].tokens == tokens;
    for (int groups = most_groups; groups >= (is_second ? most_groups : 1); --groups) {
      if (forced_groups && groups != forced_groups) continue;
      const WgmmaPlan tiles = tiles_of(job, kind, groups);
      // Most are ruled out by the time that they would take if nothing were lost.
      if (time_per_box(tiles) * tiles.tiles * tiles.steps >=
          (least - kLaunchTime) * units * kBoxSteps)
        continue;
      const auto weigh = [&](int splits) {
        const WgmmaPlan plan = shared_out(tiles, units, splits);
        const float time = estimated_time(job, plan);
        if (time < least) least = time, best = plan;
      };
      if (forced_splits >= 0) {
        weigh(forced_splits);
        continue;
      }
      weigh(1);
      const int most_splits = std::min(units / tiles.tiles, +kMaxSplits);
      for (int splits = most_splits; splits > 1; splits /= 2) weigh(splits);
      if (most_splits < 4) weigh(kEvenShares);
    }
  }
  return best;
}

inline WgmmaPlan plan_wgmma(const Queue& queue, const Linear& job) {
  const Device& device = queue.device();
  WgmmaPlan best = cheapest_plan(queue, job);
  // Stages beyond what hides the latency only delay the first.
  const int enough = best.tokens <= 48 ? 3 : 2;
  best.weight_stages = std::clamp<int>(queue.knob("stages", enough), 2, kMostWeightStages);
  const int room = (device.shared_memory - best.x_at()) / best.x_bytes();
  const int wanted = queue.knob("x_stages", kMostXStages / kTileKinds[best.kind].x_steps());
  best.x_stages = std::min(room, std::clamp(wanted, 2, +kMostXStages));
  return best;
}

}  // namespace manygpu::four_bit

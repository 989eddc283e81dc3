// Sums over the rows by one block, whose size fixes their order.
#pragma once

#include "kernels/cross_entropy/launch.h"
#include "kernels/cross_entropy/merge.h"

namespace manygpu::cross_entropy {

MANYGPU_DEVICE void add_to(Terms& total, Terms terms) {
  total = {total.entropy + terms.entropy, total.z_loss + terms.z_loss};
}

MANYGPU_DEVICE Terms sum_over_wave(Terms terms) {
  return {wave_sum(terms.entropy), wave_sum(terms.z_loss)};
}

MANYGPU_DEVICE Terms sum_over_block(Terms terms, Terms* of_wave) {
  terms = sum_over_wave(terms);
  if (lane_index() == 0) of_wave[wave_index()] = terms;
  __syncthreads();
  return sum_over_wave(lane_index() < wave_count() ? of_wave[lane_index()] : Terms{0, 0});
}

MANYGPU_DEVICE Terms count_divisors(const Job& job, int64_t begin, int64_t end) {
  __shared__ Terms of_wave[kMaxWaves];
  Terms total{0, 0};
#pragma unroll 1
  for (int64_t row = begin + threadIdx.x; row < end; row += blockDim.x) {
    add_to(total, Row(job, row).share(job));
  }
  return sum_over_block(total, of_wave);
}

// The whole block calls this.
MANYGPU_DEVICE Terms gradient_factors(const Launch& launch) {
  const Job& job = launch.job;
  Terms counted{};
  if (divisors_need_counting(job)) {
    counted = launch.divisors ? *launch.divisors : count_divisors(job, 0, job.rows);
  }
  return reduction_factors(job, counted);
}

}  // namespace manygpu::cross_entropy

// Sums over the rows by one block, whose size fixes their order.
#pragma once

#include "kernels/cross_entropy/merge.h"

namespace manygpu::cross_entropy {

MANYGPU_DEVICE void add_to(Terms& total, Terms terms) {
  total = {total.entropy + terms.entropy, total.z_loss + terms.z_loss};
}

MANYGPU_DEVICE Terms sum_over_block(Terms terms, Terms* of_wave) {
  terms = {wave_sum(terms.entropy), wave_sum(terms.z_loss)};
  if (lane_index() == 0) of_wave[wave_index()] = terms;
  __syncthreads();
  terms = lane_index() < wave_count() ? of_wave[lane_index()] : Terms{0, 0};
  return {wave_sum(terms.entropy), wave_sum(terms.z_loss)};
}

MANYGPU_DEVICE Terms count_divisors(const Job& job) {
  __shared__ Terms of_wave[kMaxWaves];
  Terms total{0, 0};
#pragma unroll 1
  for (int64_t row = threadIdx.x; row < job.rows; row += blockDim.x) {
    add_to(total, Row(job, row).share(job));
  }
  return sum_over_block(total, of_wave);
}

}  // namespace manygpu::cross_entropy

// Cuts a product into blocks. A token is a row of x, and a row is one of the weight.
#pragma once

#include "kernels/four_bit/launch.h"

namespace manygpu::four_bit {

// Neighbouring blocks take other tokens of the same rows, so that the weight is read from cache.
struct Grid {
  int64_t first_token, first_row, blocks;
  int tokens, rows;  // per block
  uint32_t token_groups;
  uint32_t splits;  // of K

  MANYGPU_DEVICE int64_t token() const { return first_token + blockIdx.x % token_groups * tokens; }
  MANYGPU_DEVICE int split() const { return blockIdx.x / token_groups % splits; }
  MANYGPU_DEVICE int64_t row() const {
    return first_row + blockIdx.x / token_groups / splits * rows;
  }
};

// Calls `launch` with as many grids as it takes to stay within a launch's limit.
template <class Launch>
void for_each_grid(const Linear& job, int tokens, int rows, int splits, Launch&& launch) {
  constexpr int64_t kMostTokenGroups = 1024;
  for (int64_t token = 0; token < job.m; token += kMostTokenGroups * tokens) {
    const int64_t groups = std::min(kMostTokenGroups, ceil_div<int64_t>(job.m - token, tokens));
    const int64_t most_row_groups = Queue::kMaxBlocks / (groups * splits);
    for (int64_t row = 0; row < job.n; row += most_row_groups * rows) {
      const int64_t row_groups = std::min(most_row_groups, ceil_div<int64_t>(job.n - row, rows));
      launch(Grid{token, row, groups * splits * row_groups, tokens, rows,
                  static_cast<uint32_t>(groups), static_cast<uint32_t>(splits)});
    }
  }
}

}  // namespace manygpu::four_bit

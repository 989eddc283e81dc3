#include "backends/cpu/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <vector>

namespace manygpu::cpu {
namespace {

constexpr int64_t kCostOfAThread = 1 << 17;  // several times what starting one takes
constexpr int64_t kRangesPerThread = 8;      // evens out rows that are skipped

int64_t thread_limit() {
  if (const char* setting = std::getenv("OMP_NUM_THREADS"); setting && std::atoi(setting) > 0) {
    return std::atoi(setting);
  }
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

}  // namespace

// Threads last one call: a pool would not survive fork, and would compete with the framework's.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  const int64_t worthwhile = std::min(count, count * cost / kCostOfAThread);
  if (worthwhile < 2) return work(0, count);

  const int64_t threads = std::min(worthwhile, thread_limit());
  const int64_t step = std::max<int64_t>(1, count / (threads * kRangesPerThread));
  std::atomic<int64_t> next = 0;
  const auto take_ranges = [&] {
    for (int64_t begin; (begin = next.fetch_add(step)) < count;) {
      work(begin, std::min(begin + step, count));
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    while (std::ssize(helpers) < threads - 1) helpers.emplace_back(take_ranges);
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that started share the work.
  }
  take_ranges();
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace manygpu::cpu

#pragma once

#include <cstdint>
#include <functional>

// Compiles a function once per vector width; the loader picks the widest that the CPU has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define MANYGPU_VECTORISED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif defined(__aarch64__)
#define MANYGPU_VECTORISED __attribute__((flatten))  // every such CPU has NEON
#else
#define MANYGPU_VECTORISED
#endif

namespace manygpu::cpu {

// Calls `work(begin, end)` on ranges that cover [0, count), in threads where that pays.
// `cost` is about how many elements one item touches. `work` must not throw.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& work);

}  // namespace manygpu::cpu

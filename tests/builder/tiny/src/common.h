#pragma once

#if MANYGPU_ROCM
#include <hip/hip_runtime.h>
#endif

#define TINY_EXPORT extern "C" __attribute__((visibility("default")))

constexpr float kFactor = 2.5f;

// Merges Moments across threads. The order is fixed, so results do not vary from run to run.
#pragma once

#include "device/wave_reduce.h"
#include "kernels/cross_entropy/row_math.h"

namespace manygpu::cross_entropy {

inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxWaves = kMaxThreads / 32;
inline constexpr int kMaxRowThreads = 512;  // more would leave gfx906 too few registers each

// Room for Moments in shared memory, where nothing may have an initialiser.
template <int kCount>
struct MomentsSlots {
  uint4 bits[kCount];
  MANYGPU_DEVICE Moments* data() { return reinterpret_cast<Moments*>(bits); }
};

template <bool kSmoothing>
MANYGPU_DEVICE Moments merge_wave(Moments moments) {
  moments.raise_max_to<kSmoothing>(wave_max(moments.max));
  moments.sum = wave_sum(moments.sum);
  if constexpr (kSmoothing) {
    moments.shortfall = wave_sum(moments.shortfall);
    moments.mass = wave_sum(moments.mass);
  }
  return moments;
}

// Each wave that calls this reads the whole list.
template <bool kSmoothing>
MANYGPU_DEVICE Moments merge_list(const Moments* list, int count) {
  Moments moments;
#pragma unroll 1
  for (int i = lane_index(); i < count; i += kWaveSize) moments.merge<kSmoothing>(list[i]);
  return merge_wave<kSmoothing>(moments);
}

template <bool kSmoothing>
MANYGPU_DEVICE Moments merge_block(Moments moments) {
  __shared__ MomentsSlots<kMaxWaves> of_wave;
  moments = merge_wave<kSmoothing>(moments);
  if (lane_index() == 0) of_wave.data()[wave_index()] = moments;
  __syncthreads();
  return merge_list<kSmoothing>(of_wave.data(), wave_count());
}

}  // namespace manygpu::cross_entropy

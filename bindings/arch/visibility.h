// The *_VISIBLE_DEVICES variables: lists of indices and UUID prefixes that a bad entry ends.
#pragma once

#include "gpu.h"

namespace manygpu::arch {

// The runtimes differ on a GPU that is listed twice.
enum class OnRepeat { hide_all, end_list, skip };

// Keeps the GPUs that `variable` lists, in its order, and marks the others as hidden by it.
// An index counts among the first `numbered` of `gpus`; the rest answer only to a UUID.
void keep_listed(std::vector<Gpu*>& gpus, const char* variable, OnRepeat on_repeat,
                 size_t numbered = SIZE_MAX);

void assign_indices(const std::vector<Gpu*>& gpus);

}  // namespace manygpu::arch

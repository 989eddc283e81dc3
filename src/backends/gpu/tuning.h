#pragma once

#include <manygpu/catalog.h>

#include <cstddef>

namespace manygpu {

// A family's row of a kernel's tuning table, or else the table's row for `unknown`.
template <typename Tuning, size_t kRows>
Tuning tuning_for(const Tuning (&table)[kRows], arch::Family family) {
  for (const Tuning& tuning : table) {
    if (tuning.family == family) return tuning;
  }
  return tuning_for(table, arch::Family::unknown);
}

}  // namespace manygpu

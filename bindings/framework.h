// How to view, allocate and order the arrays of one Python type.
#pragma once

#include "array.h"

namespace manygpu {

struct Framework {
  // DLPack's C table, where the type has one (torch 2.10 and later). It saves microseconds.
  const DLPackExchangeAPI* exchange;
  nb::object adapter;     // from manygpu.ops.frameworks, for everything else
  nb::object empty;       // its bound method
  nb::object new_empty;   // a quicker way, for the array's own dtype; or None
  nb::object is_negated;  // PyTorch's flag for a lazy sign, which DLPack drops; or None
  bool has_streams;

  // Throws TypeError for what is not an array.
  static const Framework& of(const char* name, nb::handle object);

  // Through `exchange`, with no ordering against other streams.
  Array view_directly(const char* name, nb::handle object) const;

  // Through `__dlpack__`, which orders the array's pending work before `stream`.
  Array view_on_stream(const char* name, nb::handle object, nb::handle stream) const;

  Place place_of(const char* name, nb::handle object) const;

  void require_true_values(const Array& array) const;
};

}  // namespace manygpu

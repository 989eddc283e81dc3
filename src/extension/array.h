// A dense array of any framework, as another project's bindings see it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <string>
#include <vector>

#include "abi/backend.h"

namespace manygpu::extension {

struct Array {
  nanobind::object object;
  void* data;
  ManygpuType type;
  std::vector<int64_t> shape;
  nanobind::ndarray<nanobind::ro> owner;  // keeps `data` alive
};

inline constexpr int kAnyRank = -1;

namespace detail {

namespace nb = nanobind;

// In the order of ManygpuType.
inline constexpr const char* kTypeNames[] = {"float16", "bfloat16", "float32", "float64",
                                             "int8",    "int16",    "int32",   "int64",
                                             "uint8",   "uint16",   "uint32"};

inline std::string type_name(nb::dlpack::dtype type) {
  // In the order of DLPack's codes.
  constexpr const char* kKinds[] = {"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  const bool is_known = type.code < std::size(kKinds) && type.lanes == 1;
  return (is_known ? kKinds[type.code] : "unknown") + std::to_string(type.bits);
}

inline ManygpuType require_type(const std::string& name, const std::string& found,
                                std::initializer_list<ManygpuType> allowed) {
  std::string names;
  for (const ManygpuType type : allowed) {
    if (found == kTypeNames[type]) return type;
    names += (names.empty() ? "" : " or ") + std::string(kTypeNames[type]);
  }
  throw nb::type_error((name + " has dtype " + found + "; it must be " + names).c_str());
}

inline void require_rank(const std::string& name, int found, int rank) {
  if (rank == kAnyRank || found == rank) return;
  throw nb::value_error(
      (name + " has rank " + std::to_string(found) + "; it must be " + std::to_string(rank))
          .c_str());
}

inline void require_dense(const std::string& name, const nb::ndarray<nb::ro>& array) {
  if (array.size() == 0) return;
  int64_t count = 1;
  for (size_t axis = array.ndim(); axis-- > 0; count *= array.shape(axis)) {
    if (array.shape(axis) > 1 && array.stride(axis) != count) {
      throw nb::value_error((name + " is not contiguous; pass a contiguous copy").c_str());
    }
  }
  // A view of storage that was freed has its offset for an address.
  constexpr uintptr_t kLowestAddress = 1 << 16;
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  if (address < kLowestAddress) {
    throw nb::type_error((name + " has no memory of its own; pass a plain, dense array").c_str());
  }
  if (address % array.itemsize() != 0) {
    throw nb::value_error((name + " is not aligned to its elements; pass a copy").c_str());
  }
}

}  // namespace detail
}  // namespace manygpu::extension

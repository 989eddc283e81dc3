// An argument's memory and shape, whichever framework owns it.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <string>

#include "abi/backend.h"

namespace manygpu {

namespace nb = nanobind;

enum class Vendor { cpu, nvidia, amd };

struct Place {
  Vendor vendor;
  int index;

  // Throws for a kind of device that no back end serves.
  static Place of(DLDevice device, const char* argument);
  bool operator==(const Place&) const = default;
  std::string text() const;
};

class Shape {
 public:
  static constexpr int kMaxRank = 16;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return extents_[axis]; }
  int64_t last() const { return extents_[rank_ - 1]; }
  int64_t count() const;
  Shape without_last() const;
  Shape with_last(int64_t extent) const;  // one axis more
  bool operator==(const Shape& other) const;
  std::string text() const;

 private:
  friend struct Array;
  int rank_ = 0;
  std::array<int64_t, kMaxRank> extents_{};
};

struct Array {
  // `owner` keeps the tensor's memory alive, where `object` alone does not.
  Array(const char* name, nb::object object, const DLTensor& tensor, nb::object owner);

  const char* name;  // the argument's, for errors
  nb::object object;
  nb::object owner;
  void* data;
  Place place;
  ManygpuType type;
  Shape shape;
  std::array<int64_t, Shape::kMaxRank> strides;  // in elements
  bool is_writable = true;  // false where the producer says read-only, or exported a copy

  int64_t last_stride() const { return strides[shape.rank() - 1]; }
  bool is_contiguous() const;
  bool may_overlap_itself() const;
  bool may_overlap(const Array& other) const;

  // These throw TypeError and ValueError.
  void require_type(std::initializer_list<ManygpuType> allowed) const;
  void require_integers() const;
  void require_shape(const Shape& expected, const char* meaning) const;
};

const char* name_of(ManygpuType type);

// Walks `shape`, which is the leading axes of each operand, in as few axes as their strides allow.
// A null operand stays in one spot.
ManygpuLayout layout_over(const Shape& shape, std::initializer_list<const Array*> operands);

}  // namespace manygpu

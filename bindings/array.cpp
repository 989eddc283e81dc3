#include "array.h"

#include <algorithm>
#include <cstdlib>

#include "arguments.h"

namespace manygpu {
namespace {

struct TypeFacts {
  const char* name;
  uint8_t code;
  uint8_t bits;
};

// In the order of ManygpuType.
constexpr TypeFacts kTypes[] = {
    {"float16", kDLFloat, 16}, {"bfloat16", kDLBfloat, 16}, {"float32", kDLFloat, 32},
    {"float64", kDLFloat, 64}, {"int8", kDLInt, 8},         {"int16", kDLInt, 16},
    {"int32", kDLInt, 32},     {"int64", kDLInt, 64},       {"uint8", kDLUInt, 8},
    {"uint16", kDLUInt, 16},   {"uint32", kDLUInt, 32},
};

ManygpuType type_of(DLDataType dtype, const char* name, nb::handle object) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.code == dtype.code && facts.bits == dtype.bits && dtype.lanes == 1) {
      return static_cast<ManygpuType>(&facts - kTypes);
    }
  }
  const nb::str spelling(nb::getattr(object, "dtype", nb::str("unknown")));
  raise_type_error(name, " has dtype ", spelling.c_str(), ", which no operation takes");
}

struct Bounds {
  intptr_t begin, end;
};

Bounds bounds_of(const Array& array) {
  const int64_t size = kTypes[array.type].bits / 8;
  const auto first = reinterpret_cast<intptr_t>(array.data);
  Bounds bounds{first, first + size};
  for (int axis = 0; axis < array.shape.rank(); ++axis) {
    const int64_t reach = array.strides[axis] * (array.shape[axis] - 1) * size;
    (reach < 0 ? bounds.begin : bounds.end) += reach;
  }
  return bounds;
}

}  // namespace

const char* name_of(ManygpuType type) { return kTypes[type].name; }

Place Place::of(DLDevice device, const char* argument) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
      return {Vendor::cpu, 0};
    case kDLCUDA:
    case kDLCUDAManaged:
      return {Vendor::nvidia, device.device_id};
    case kDLROCM:
      return {Vendor::amd, device.device_id};
    default:
      raise_value_error(argument, " is on DLPack device type ", int{device.device_type},
                        "; move it to the CPU, or to an NVIDIA or AMD GPU");
  }
}

std::string Place::text() const {
  if (vendor == Vendor::cpu) return "the CPU";
  return join(vendor == Vendor::nvidia ? "NVIDIA" : "AMD", " GPU ", index);
}

Shape::Shape(std::initializer_list<int64_t> extents) {
  for (const int64_t extent : extents) extents_[rank_++] = extent;
}

int64_t Shape::count() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank_; ++axis) count *= extents_[axis];
  return count;
}

Shape Shape::without_last() const {
  Shape shape = *this;
  --shape.rank_;
  return shape;
}

Shape Shape::with_last(int64_t extent) const {
  Shape shape = *this;
  shape.extents_.at(shape.rank_++) = extent;
  return shape;
}

bool Shape::operator==(const Shape& other) const {
  return rank_ == other.rank_ &&
         std::equal(extents_.begin(), extents_.begin() + rank_, other.extents_.begin());
}

std::string Shape::text() const {
  std::string text;
  for (int axis = 0; axis < rank_; ++axis) text += join(axis ? ", " : "", extents_[axis]);
  return "[" + text + "]";
}

Array::Array(const char* name, nb::object object, const DLTensor& tensor, nb::object owner)
    : name(name),
      object(object),
      owner(std::move(owner)),
      data(static_cast<char*>(tensor.data) + tensor.byte_offset),
      place(Place::of(tensor.device, name)),
      type(type_of(tensor.dtype, name, object)) {
  if (tensor.ndim > Shape::kMaxRank) {
    raise_value_error(name, " has ", tensor.ndim, " dimensions; reshape it to at most ",
                      Shape::kMaxRank);
  }
  shape.rank_ = tensor.ndim;
  int64_t count = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    shape.extents_[axis] = tensor.shape[axis];
    // Frameworks report any stride for an axis of one element.
    strides[axis] = tensor.strides && tensor.shape[axis] > 1 ? tensor.strides[axis] : count;
    count *= tensor.shape[axis];
  }
  if (count == 0) return;
  // A view of storage that was freed has its offset for an address.
  constexpr uintptr_t kLowestAddress = 1 << 16;
  if (reinterpret_cast<uintptr_t>(tensor.data) < kLowestAddress)
    raise_type_error(name, " has no memory of its own; pass a plain, dense array");
  if (reinterpret_cast<uintptr_t>(data) % (tensor.dtype.bits / 8) != 0) {
    raise_value_error(name, " is not aligned to its ", name_of(type), " elements; pass a copy");
  }
}

bool Array::is_contiguous() const {
  int64_t count = 1;
  bool contiguous = true;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    contiguous &= strides[axis] == count;
    count *= shape[axis];
  }
  return contiguous || count == 0;
}

bool Array::may_overlap_itself() const {
  if (is_contiguous()) return false;
  std::array<std::pair<int64_t, int64_t>, Shape::kMaxRank> axes;
  for (int axis = 0; axis < shape.rank(); ++axis)
    axes[axis] = {std::abs(strides[axis]), shape[axis]};
  std::sort(axes.begin(), axes.end());
  int64_t span = 1;
  for (const auto& [stride, extent] : axes) {
    if (extent <= 1) continue;
    if (stride < span) return true;
    span += stride * (extent - 1);
  }
  return false;
}

bool Array::may_overlap(const Array& other) const {
  if (shape.count() == 0 || other.shape.count() == 0) return false;
  const Bounds own = bounds_of(*this), others = bounds_of(other);
  return own.begin < others.end && others.begin < own.end;
}

void Array::require_type(std::initializer_list<ManygpuType> allowed) const {
  if (std::find(allowed.begin(), allowed.end(), type) != allowed.end()) return;
  std::string names;
  for (const ManygpuType& each : allowed) {
    names += join(names.empty() ? "" : &each + 1 == allowed.end() ? " or " : ", ", name_of(each));
  }
  raise_type_error(name, " has dtype ", name_of(type), "; it must be ", names);
}

void Array::require_integers() const {
  if (kTypes[type].code == kDLInt || kTypes[type].code == kDLUInt) return;
  raise_type_error(name, " has dtype ", name_of(type), "; it must hold integers");
}

void Array::require_shape(const Shape& expected, const char* meaning) const {
  if (shape == expected) return;
  raise_value_error(name, " has shape ", shape.text(), "; it must be ", expected.text(), ", ",
                    meaning);
}

ManygpuLayout layout_over(const Shape& shape, std::initializer_list<const Array*> operands) {
  ManygpuLayout layout{};
  const auto stride_of = [&](size_t operand, int axis) {
    const Array* array = operands.begin()[operand];
    return array ? array->strides[axis] : 0;
  };
  const int rank = shape.count() == 0 ? 0 : shape.rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) continue;
    bool continues_previous = layout.rank > 0;
    for (size_t i = 0; continues_previous && i < operands.size(); ++i) {
      continues_previous = layout.strides[i][layout.rank - 1] == stride_of(i, axis) * shape[axis];
    }
    if (!continues_previous) {
      if (layout.rank == MANYGPU_MAX_RANK) {
        raise_value_error((*operands.begin())->name, " and the arrays beside it are strided along ",
                          "more than ", int{MANYGPU_MAX_RANK}, " axes; pass contiguous copies");
      }
      layout.shape[layout.rank++] = 1;
    }
    layout.shape[layout.rank - 1] *= shape[axis];
    for (size_t i = 0; i < operands.size(); ++i) {
      layout.strides[i][layout.rank - 1] = stride_of(i, axis);
    }
  }
  if (layout.rank == 0) layout.shape[layout.rank++] = 1;
  return layout;
}

}  // namespace manygpu

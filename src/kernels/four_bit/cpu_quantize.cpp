#include <numeric>
#include <vector>

#include "backends/cpu/parallel.h"
#include "backends/error.h"
#include "kernels/four_bit/encode.h"

namespace manygpu::four_bit {
namespace {

constexpr int kLargestBlock = 4096;

template <class T>
MANYGPU_VECTORISED float quantize_block(const T* values, int count, const Boundaries& boundaries,
                                        uint8_t* packed) {
  float wide[kLargestBlock + 1], absmax = 0;
  for (int i = 0; i < count; ++i) wide[i] = to_float(values[i]);
  for (int i = 0; i < count; ++i) absmax = larger_magnitude(absmax, wide[i]);
  wide[count] = 0;  // pads an odd count
  const float inverse = inverse_of(absmax);
  for (int i = 0; i < (count + 1) / 2; ++i) {
    packed[i] = encode(boundaries, wide[2 * i] * inverse) << 4 |
                encode(boundaries, wide[2 * i + 1] * inverse);
  }
  return absmax;
}

template <class T>
void quantize_blocks(const Weight& weight, const T* values, float* scales) {
  const Boundaries boundaries = boundaries_of(weight);
  const int64_t size = int64_t{1} << weight.block_shift;
  cpu::parallel_for(block_count(weight), 4 * size, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * size;
      scales[block] = quantize_block(values + first, std::min(size, weight.count - first),
                                     boundaries, writable<uint8_t>(weight.packed) + first / 2);
    }
  });
}

void quantize_scales(const Weight& weight, const std::vector<float>& scales) {
  const NestedMap& map = dynamic_map();
  std::copy(std::begin(map.of), std::end(map.of), writable<float>(weight.nested_map));
  const float offset =
      std::accumulate(scales.begin(), scales.end(), 0.) / std::max<size_t>(scales.size(), 1);
  *writable<float>(weight.nested_offset.data) = offset;
  for (size_t first = 0; first < scales.size(); first += MANYGPU_NESTED_BLOCK_SIZE) {
    const size_t end = std::min(first + MANYGPU_NESTED_BLOCK_SIZE, scales.size());
    float absmax = 0;
    for (size_t i = first; i < end; ++i) absmax = larger_magnitude(absmax, scales[i] - offset);
    writable<float>(weight.nested_absmax)[first / MANYGPU_NESTED_BLOCK_SIZE] = absmax;
    for (size_t i = first; i < end; ++i) {
      writable<uint8_t>(weight.absmax)[i] =
          encode_nested(map.of, (scales[i] - offset) * inverse_of(absmax));
    }
  }
}

void quantize(const ManygpuQuantize4bit& job) {
  const Weight& weight = job.weight;
  const bool nested = weight.nested_map != nullptr;
  std::vector<float> scales(nested ? block_count(weight) : 0);
  with_float_type(job.type, [&](auto element) {
    quantize_blocks(weight, static_cast<const decltype(element)*>(job.values),
                    nested ? scales.data() : writable<float>(weight.absmax));
  });
  if (nested) quantize_scales(weight, scales);
}

}  // namespace
}  // namespace manygpu::four_bit

ManygpuStatus manygpu_quantize_4bit(ManygpuCall* call, const ManygpuQuantize4bit* job) {
  return manygpu::status_of(call, [&] { manygpu::four_bit::quantize(*job); });
}

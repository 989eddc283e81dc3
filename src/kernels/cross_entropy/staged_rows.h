// A block's short rows in shared memory. They lie end to end, as in a contiguous array, whatever
// their strides are in global memory. So a view sums in the same order as its contiguous copy.
#pragma once

#include "device/staging.h"
#include "kernels/cross_entropy/launch.h"

namespace manygpu::cross_entropy {

// How a block copies rows to or from global memory.
struct Copying {
  bool is_dense;   // the rows lie end to end there too, and the whole block copies them as one
  int team_shift;  // or else 2^team_shift lanes copy each
};

// One lane's share of some neighbouring staged elements. The lanes take turns at the whole packets,
// and then at the edges, which are the elements before and after those.
template <class T>
class Share {
 public:
  static constexpr int kWidth = kPerPacket<T>;

  // A packet's room is left empty after every 2^gap_shift packets.
  MANYGPU_DEVICE Share(Packet* staged, int gap_shift, int begin, int length, int lanes)
      : staged_(staged),
        gap_shift_(gap_shift),
        begin_(begin),
        lanes_(lanes),
        lane_(threadIdx.x & (lanes - 1)),
        head_(min(-begin & (kWidth - 1), length)),
        packets_(static_cast<uint32_t>(length - head_) / kWidth),
        edges_(length - packets_ * kWidth) {}

  MANYGPU_DEVICE int head() const { return head_; }

  MANYGPU_DEVICE bool has(int column) const {
    const int past_head = column - head_;
    const int turn = past_head < 0                   ? column
                     : past_head < packets_ * kWidth ? past_head / kWidth
                                                     : column - packets_ * kWidth;
    return (turn & (lanes_ - 1)) == lane_;
  }

  MANYGPU_DEVICE T& element(int column) const {
    const uint32_t index = begin_ + column;
    return reinterpret_cast<T*>(&packet(index / kWidth))[index % kWidth];
  }

  // Calls `visit(column, packet)`.
  template <int kUnrolled, class Visit>
  MANYGPU_DEVICE void for_each_packet(Visit visit) const {
    const uint32_t first = static_cast<uint32_t>(begin_ + head_) / kWidth;
#pragma unroll kUnrolled
    for (int i = lane_; i < packets_; i += lanes_) visit(head_ + i * kWidth, packet(first + i));
  }

  // Calls `visit(column, element)`.
  template <int kUnrolled, class Visit>
  MANYGPU_DEVICE void for_each_edge(Visit visit) const {
#pragma unroll kUnrolled
    for (int i = lane_; i < edges_; i += lanes_) {
      const int column = i < head_ ? i : i + packets_ * kWidth;
      visit(column, element(column));
    }
  }

 private:
  MANYGPU_DEVICE Packet& packet(uint32_t index) const {
    return staged_[index + (index >> gap_shift_)];
  }

  Packet* staged_;
  int gap_shift_, begin_, lanes_, lane_, head_, packets_, edges_;
};

template <class T>
class StagedRows {
 public:
  MANYGPU_DEVICE StagedRows(const Job& job, Packet* staged, int gap_shift, int64_t first, int count)
      : job_(job), staged_(staged), gap_shift_(gap_shift), first_(first), count_(count) {}

  // Of `rows` rows, counted from the block's first.
  MANYGPU_DEVICE Share<T> share(int row, int rows, int lanes) const {
    const int length = static_cast<int>(job_.vocabulary);
    const int lead = static_cast<int>(first_ * length & (kPerPacket<T> - 1));
    return {staged_, gap_shift_, lead + row * length, rows * length, lanes};
  }

  // `finish_staging` completes it.
  MANYGPU_DEVICE void start_loading(Copying copying) const {
    const int64_t stride = job_.logit_stride;
    for_each_share(copying, [&](const Share<T>& share, const Offsets& offsets) {
      const T* from = static_cast<const T*>(job_.logits) + offsets.of[MANYGPU_ROW_LOGITS];
      if (stride == 1 && is_packet_aligned(from + share.head())) {
        share.template for_each_packet<4>([&](int column, Packet& packet) {
          start_staging(&packet, reinterpret_cast<const Packet*>(from + column));
        });
      } else {
        share.template for_each_packet<2>(
            [&](int column, Packet& packet) { packet = gather(from + column * stride, stride); });
      }
      share.template for_each_edge<4>(
          [&](int column, T& element) { element = from[column * stride]; });
    });
  }

  MANYGPU_DEVICE void store_as_gradient(Copying copying) const {
    const int64_t stride = job_.gradient_stride;
    for_each_share(copying, [&](const Share<T>& share, const Offsets& offsets) {
      T* to = static_cast<T*>(job_.gradient) + offsets.of[MANYGPU_ROW_GRADIENT];
      if (stride == 1 && is_packet_aligned(to + share.head())) {
        share.template for_each_packet<2>(
            [&](int column, Packet packet) { *reinterpret_cast<Packet*>(to + column) = packet; });
      } else {
        share.template for_each_packet<1>(
            [&](int column, Packet packet) { scatter(packet, to + column * stride, stride); });
      }
      share.template for_each_edge<1>(
          [&](int column, T element) { to[column * stride] = element; });
    });
  }

 private:
  template <class Visit>
  MANYGPU_DEVICE void for_each_share(Copying copying, Visit visit) const {
    const int shift = copying.team_shift, rows = copying.is_dense ? count_ : 1;
#pragma unroll 1
    for (int row = threadIdx.x >> shift; row < count_; row += (blockDim.x >> shift) * rows) {
      visit(share(row, rows, 1 << shift), offsets_at(job_.row_layout, first_ + row));
    }
  }

  const Job& job_;
  Packet* staged_;
  int gap_shift_;
  int64_t first_;
  int count_;
};

}  // namespace manygpu::cross_entropy

// One block's share of a row: where it lies, and what is done to each packet of it.
#pragma once

#include "kernels/cross_entropy/launch.h"
#include "kernels/cross_entropy/over_rows.h"

namespace manygpu::cross_entropy {

// The first slice takes the row's head and the tail, one element per thread.
template <class T, Kind kKind>
class Slice {
 public:
  static constexpr int kWidth = kPerPacket<T>;

  MANYGPU_DEVICE explicit Slice(const Launch& launch)
      : launch_(launch),
        job_(launch.job),
        arithmetic_(job_),
        part(blockIdx.x % launch.slices),
        row_index(launch.first_row + blockIdx.x / launch.slices),
        row(job_, row_index) {
    const auto [head, row_packets, tail] = RowCut<T>(job_, row_index);

    const int64_t first_packet = int64_t{part} * launch.slice_packets;
    const int64_t remaining = row_packets > first_packet ? row_packets - first_packet : 0;
    packets = remaining < launch.slice_packets ? remaining : launch.slice_packets;
    first_column_ = head + first_packet * kWidth;

    const int64_t edge = threadIdx.x < head ? threadIdx.x : tail + (threadIdx.x - head);
    edge_column_ = part == 0 && edge < job_.vocabulary ? edge : -1;

    const bool in_edge =
        (row.label >= 0 && row.label < head) || (row.label >= tail && row.label < job_.vocabulary);
    const bool in_packets =
        row.label >= first_column_ && row.label < first_column_ + int64_t{packets} * kWidth;
    keeps_label_ = threadIdx.x == 0 && (in_edge ? part == 0 : in_packets);

    logits_ = static_cast<const T*>(job_.logits) + row.offsets.of[MANYGPU_ROW_LOGITS];
    gradient_ = static_cast<T*>(job_.gradient) + row.offsets.of[MANYGPU_ROW_GRADIENT];
  }

  // An ignored row gets zeros and a row with a bad label NaN, with no logit read.
  MANYGPU_DEVICE bool is_trivial() const { return row.ignored || !row.in_vocabulary; }

  MANYGPU_DEVICE void finish_trivial() const {
    const float value = row.ignored ? 0.f : NAN;
    if (part == 0 && threadIdx.x == 0 && job_.loss) store_loss({value, 0});
    if (!job_.gradient) return;
    Floats<kWidth> values;
    for (float& each : values.at) each = value;
#pragma unroll 1
    for (int i = threadIdx.x; i < packets; i += blockDim.x) store(i, pack<T>(values));
    if (edge_column_ >= 0) store_element(edge_column_, value);
  }

  // Null where the logits are strided or misaligned, and must be gathered.
  MANYGPU_DEVICE const Packet* aligned_packets() const {
    const T* first = logits_ + first_column_;
    const bool whole = job_.logit_stride == 1 && is_packet_aligned(first);
    return whole ? reinterpret_cast<const Packet*>(first) : nullptr;
  }

  MANYGPU_DEVICE Packet gather_packet(int packet) const {
    return gather(logits_ + column_of(packet) * job_.logit_stride, job_.logit_stride);
  }

  // Goes before the block's first barrier: in place, the gradient will overwrite these logits.
  MANYGPU_DEVICE void load_single_elements() {
    if (edge_column_ >= 0) edge_logit_ = logits_[edge_column_ * job_.logit_stride];
    if (keeps_label_) label_logit_ = logits_[row.label * job_.logit_stride];
  }

  // For a tile, after `load_single_elements`. Its logits were computed again, perhaps with another
  // rounding. That would swamp the gradient at a likely label, so the label keeps its first logit.
  MANYGPU_DEVICE Moments load_summary() {
    const ManygpuRowSummary summary = job_.summaries[row_index];
    label_logit_ = from_float<T>(summary.label_logit);
    return moments_of(summary);
  }

  MANYGPU_DEVICE void measure(Moments& moments, int packet, Packet logits) const {
    arithmetic_.measure(moments, unpack<T>(logits), column_of(packet));
  }

  MANYGPU_DEVICE void measure_edge(Moments& moments) const {
    if (edge_column_ >= 0)
      arithmetic_.measure(moments, Floats<1>{to_float(edge_logit_)}, edge_column_);
  }

  // The whole block calls this.
  MANYGPU_DEVICE Moments merge(Moments moments) const {
    return arithmetic_.settled(merge_block<Arithmetic<kKind>::kSmoothing>(moments));
  }

  MANYGPU_DEVICE void write_loss(Moments moments) const {
    if (!keeps_label_ || !job_.loss) return;
    summarize(job_, row_index, moments, to_float(label_logit_));
    store_loss(row_loss(job_, row, moments, shaped_label().z));
  }

  MANYGPU_DEVICE void write_gradient(const RowGradient& gradient, int packet, Packet logits) const {
    store(packet,
          pack<T>(arithmetic_.differentiate(gradient, unpack<T>(logits), column_of(packet))));
  }

  // Under a cap, these two are `measure` and `write_gradient`, with the costly part done only once.
  MANYGPU_DEVICE Floats<kWidth> measure_for_later(Moments& moments, Packet logits) const {
    return arithmetic_.measure_capped(moments, unpack<T>(logits));
  }

  MANYGPU_DEVICE void write_measured(const RowGradient& gradient, int packet,
                                     const Floats<kWidth>& measured) const {
    store(packet, pack<T>(arithmetic_.differentiate_measured(gradient, measured)));
  }

  // Goes last. The loops treat the label as any column; this corrects it before it is rounded.
  MANYGPU_DEVICE void write_single_elements(const RowGradient& gradient) const {
    if (edge_column_ >= 0) {
      const Floats<1> logit{to_float(edge_logit_)};
      store_element(edge_column_, arithmetic_.differentiate(gradient, logit, edge_column_).at[0]);
    }
    __syncthreads();
    if (keeps_label_) {
      const float subtracted = fmaf(row.label_weight(job_), gradient.per_weight, gradient.at_label);
      store_element(row.label, gradient.by_logit(shaped_label(), subtracted));
    }
  }

 private:
  MANYGPU_DEVICE int64_t column_of(int packet) const {
    return first_column_ + int64_t{packet} * kWidth;
  }

  MANYGPU_DEVICE Shaped shaped_label() const { return arithmetic_.shape(to_float(label_logit_)); }

  MANYGPU_DEVICE void store(int packet, Packet value) const {
    T* first = gradient_ + first_column_;
    if (job_.gradient_stride == 1 && is_packet_aligned(first)) {
      reinterpret_cast<Packet*>(first)[packet] = value;
    } else {
      scatter(value, gradient_ + column_of(packet) * job_.gradient_stride, job_.gradient_stride);
    }
  }

  MANYGPU_DEVICE void store_element(int64_t column, float value) const {
    gradient_[column * job_.gradient_stride] = from_float<T>(value);
  }

  MANYGPU_DEVICE void store_loss(Terms terms) const {
    if (launch_.results) {
      launch_.results[row_index] = {terms, row.share(job_)};
    } else {
      job_.loss[row_index] = terms.entropy + terms.z_loss;
    }
  }

  const Launch& launch_;
  const Job& job_;
  const Arithmetic<kKind> arithmetic_;

 public:
  const int part;
  const int64_t row_index;
  const Row row;
  int packets;

 private:
  const T* logits_;
  T* gradient_;
  int64_t first_column_;
  int64_t edge_column_;  // of this thread, or -1
  bool keeps_label_;     // true for one thread of the whole row
  T edge_logit_{};
  T label_logit_{};
};

}  // namespace manygpu::cross_entropy

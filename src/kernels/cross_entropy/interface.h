#pragma once

#include "abi/backend.h"

typedef enum { MANYGPU_REDUCE_NONE, MANYGPU_REDUCE_SUM, MANYGPU_REDUCE_MEAN } ManygpuReduction;

// The operands of ManygpuCrossEntropy::row_layout.
enum { MANYGPU_ROW_LOGITS, MANYGPU_ROW_GRADIENT, MANYGPU_ROW_LABEL, MANYGPU_ROW_GRAD_OUTPUT };

// What any part of a row's gradient needs of the whole row. See Moments in row_math.h.
typedef struct {
  float max, sum, mass, label_logit;
} ManygpuRowSummary;

typedef struct {
  int64_t rows;
  int64_t vocabulary;  // the logits in a row
  int64_t cut_stride;  // rows are cut into packets as if they started this many logits apart
  ManygpuLayout row_layout;

  ManygpuType type;  // of the logits and the gradient
  const void* logits;
  int64_t logit_stride;  // along the vocabulary
  void* gradient;        // null for the loss alone; may be `logits`
  int64_t gradient_stride;

  const void* labels;
  ManygpuType label_type;
  int64_t ignore_index;

  const float* weight;  // contiguous, or null
  float label_smoothing;
  float softcap;  // 0 for none
  float logit_scale;
  float z_loss;

  ManygpuReduction reduction;
  int32_t has_n_items;
  ManygpuNumbers n_items;
  ManygpuNumbers grad_output;
  // If set, `gradient` already holds the result for a scalar grad_output of `made_for`. Where
  // grad_output is that number, nothing is written.
  int32_t has_gradient;
  float made_for;
  // If set, a loss with no gradient is summed in the same order as one with it, to the same bits.
  int32_t sums_as_with_gradient;

  float* loss;  // one value, or one per row for MANYGPU_REDUCE_NONE; null for the gradient alone

  // If set, a job with a loss writes one for each kept row. A job without a loss reads them, and is
  // a tile: its logits, and `weight`, start at `first_class`. Other jobs have all the classes.
  ManygpuRowSummary* summaries;
  int64_t first_class;
  int64_t classes;
} ManygpuCrossEntropy;

MANYGPU_EXPORT ManygpuStatus manygpu_cross_entropy(ManygpuCall* call,
                                                   const ManygpuCrossEntropy* job);

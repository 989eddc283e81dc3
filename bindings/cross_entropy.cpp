#include "kernels/cross_entropy/interface.h"

#include <algorithm>

#include "device/number.h"
#include "module.h"

namespace manygpu {
namespace {

struct Options {
  nb::handle weight, ignore_index, reduction, label_smoothing, softcap, logit_scale, z_loss,
      n_items;
};

void read_numbers(const Options& options, ManygpuCrossEntropy& job) {
  job.ignore_index = integer("ignore_index", options.ignore_index);
  job.reduction = static_cast<ManygpuReduction>(
      choice("reduction", options.reduction, {"none", "sum", "mean"}));
  job.label_smoothing = finite_float("label_smoothing", options.label_smoothing);
  if (job.label_smoothing < 0 || job.label_smoothing > 1) {
    refuse_value("label_smoothing", options.label_smoothing, "from 0 to 1");
  }
  if (!options.softcap.is_none()) {
    job.softcap = finite_float("softcap", options.softcap);
    if (job.softcap <= 0) refuse_value("softcap", options.softcap, "positive, or None");
    // A GPU flushes the reciprocal of a larger cap to 0, which would make every logit 0.
    job.softcap = std::min(job.softcap, 0x1p125f);
  }
  job.logit_scale =
      options.logit_scale.is_none() ? 1 : finite_float("logit_scale", options.logit_scale);
  job.z_loss = finite_float("z_loss", options.z_loss);
  if (job.z_loss < 0) refuse_value("z_loss", options.z_loss, "0 or more");
}

ManygpuNumbers numbers_of(const char* name, nb::handle object, const std::optional<Array>& array) {
  if (array) return {.data = array->data, .type = array->type};
  return {.constant = finite_float(name, object)};
}

const Array* if_given(const std::optional<Array>& array) { return array ? &*array : nullptr; }

// The checked arguments, and the arrays that must outlive the launch.
class CrossEntropy {
 public:
  // `classes` is for logits that lack some.
  CrossEntropy(nb::handle logits, nb::handle labels, const Options& options,
               std::optional<int64_t> classes)
      : call_("logits", logits),
        logits_(call_.strided_input("logits", logits)),
        labels_(call_.strided_input("labels", labels)) {
    logits_.require_type({MANYGPU_FLOAT32, MANYGPU_FLOAT16, MANYGPU_BFLOAT16});
    if (logits_.rank() == 0) {
      raise_value_error("logits has shape []; its last axis must be the vocabulary");
    }
    rows_.assign(logits_.shape.begin(), logits_.shape.end() - 1);
    labels_.require_integers();
    labels_.require_shape(rows_, "one label per row of logits");
    job_.rows = element_count(rows_);
    job_.vocabulary = job_.cut_stride = logits_.shape.back();
    job_.classes = classes.value_or(job_.vocabulary);
    job_.type = logits_.type;
    job_.logits = logits_.data;
    job_.logit_stride = logits_.stride(logits_.rank() - 1);
    job_.labels = labels_.data;
    job_.label_type = labels_.type;
    read_numbers(options, job_);
    if (!options.n_items.is_none()) read_n_items(options.n_items, options.reduction);
    if (!options.weight.is_none()) {
      weight_ = call_.strided_input("weight", options.weight);
      weight_->require_shape({job_.classes}, "one weight per class");
    }
  }

  nb::object loss(bool sums_as_with_gradient) {
    job_.sums_as_with_gradient = sums_as_with_gradient;
    return run(nullptr, nullptr);
  }

  nb::tuple loss_and_gradient(nb::handle grad_output, bool inplace) {
    std::optional<Array> upstream;
    job_.grad_output = {.constant = 1};
    if (!grad_output.is_none()) {
      upstream = call_.input_unless_number("grad_output", grad_output);
      job_.grad_output = numbers_of("grad_output", grad_output, upstream);
    }
    const bool per_row = upstream && upstream->count() != 1;
    if (per_row) upstream->require_shape(rows_, "one value per row of logits, or a scalar");

    if (inplace) {
      call_.require_overwritable(logits_, {&labels_, if_given(weight_), if_given(n_items_),
                                           if_given(upstream), if_given(summaries_)});
    }
    const Array gradient = inplace ? logits_ : call_.output_like(logits_);
    const nb::object loss = run(&gradient, per_row ? &*upstream : nullptr);
    if (inplace) call_.note_overwritten(logits_);
    return nb::make_tuple(loss, gradient.object);
  }

  void correct_gradient(nb::handle gradient_object, float made_for, nb::handle grad_output) {
    const Array gradient = call_.input("gradient", gradient_object, {logits_.type});
    gradient.require_shape(logits_.shape, "the shape of logits");
    const Array upstream = call_.strided_input("grad_output", grad_output);
    upstream.require_shape({}, "a scalar");
    call_.require_overwritable(
        gradient, {&logits_, &labels_, if_given(weight_), if_given(n_items_), &upstream});
    job_.grad_output = {.data = upstream.data, .type = upstream.type};
    job_.has_gradient = true;
    wants_loss_ = false;
    job_.made_for = made_for;
    run(&gradient, nullptr);
    call_.note_overwritten(gradient);
  }

  // For a chunk or a tile of linear_cross_entropy. Their rows are padded to start at whole packets.
  CrossEntropy& as_chunk(nb::handle summaries) {
    if (logits_.rank() != 2)
      raise_value_error("logits has rank ", logits_.rank(), "; it must be 2");
    job_.cut_stride = logits_.stride(0);
    if (summaries.is_none()) return *this;
    summaries_ = call_.input("summaries", summaries, {MANYGPU_FLOAT32});
    summaries_->require_shape({job_.rows, 4}, "four numbers per row of logits");
    job_.summaries = static_cast<ManygpuRowSummary*>(summaries_->data);
    return *this;
  }

  void tile_gradient(int64_t first_class, nb::handle grad_output) {
    if (!summaries_ || first_class < 0 || first_class > job_.classes - job_.vocabulary) {
      raise_value_error("a tile needs summaries, and must lie within the ", job_.classes,
                        " classes");
    }
    job_.first_class = first_class;
    wants_loss_ = false;
    loss_and_gradient(grad_output, true);
  }

 private:
  void read_n_items(nb::handle n_items, nb::handle reduction) {
    if (job_.reduction != MANYGPU_REDUCE_MEAN) {
      refuse_value("reduction", reduction, "'mean' when n_items gives the mean's divisor");
    }
    n_items_ = call_.input_unless_number("n_items", n_items);
    if (n_items_ && n_items_->count() != 1) n_items_->require_shape({}, "a scalar");
    job_.has_n_items = true;
    job_.n_items = numbers_of("n_items", n_items, n_items_);
    const bool is_on_host = !n_items_ || n_items_->place.type == kCpu;
    if (is_on_host && load_float(job_.n_items, 0) < 0)
      refuse_value("n_items", n_items, "0 or more");
  }

  nb::object run(const Array* gradient, const Array* grad_output) {
    if (gradient) {
      job_.gradient = gradient->data;
      job_.gradient_stride = gradient->stride(gradient->rank() - 1);
    }
    job_.row_layout = layout_over(rows_, {&logits_, gradient, &labels_, grad_output});
    if (weight_) {
      const void* weight = contiguous(call_, *weight_, MANYGPU_FLOAT32);
      job_.weight = static_cast<const float*>(weight) + job_.first_class;
    }
    const Shape shape = job_.reduction == MANYGPU_REDUCE_NONE ? rows_ : Shape{};
    const Array loss = wants_loss_ ? call_.output(shape, MANYGPU_FLOAT32) : Array();
    job_.loss = static_cast<float*>(loss.data);
    call_.run("manygpu_cross_entropy", job_);
    return wants_loss_ ? loss.object : nb::none();
  }

  const Call call_;
  const Array logits_, labels_;
  std::optional<Array> weight_, n_items_, summaries_;
  bool wants_loss_ = true;
  Shape rows_;
  ManygpuCrossEntropy job_{};
};

// Positional, from manygpu.ops.cross_entropy: logits, labels, then Options in order.
CrossEntropy from_arguments(const nb::args& a, std::optional<int64_t> classes = {}) {
  return {a[0], a[1], {a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]}, classes};
}

const Binding binding([](nb::module_& module) {
  module.def("cross_entropy",
             [](const nb::args& arguments) { return from_arguments(arguments).loss(false); });
  module.def("cross_entropy_as_with_grad",
             [](const nb::args& arguments) { return from_arguments(arguments).loss(true); });
  module.def(
      "cross_entropy_with_grad",
      [](nb::handle grad_output, bool inplace, const nb::args& arguments) {
        return from_arguments(arguments).loss_and_gradient(grad_output, inplace);
      },
      nb::arg("grad_output").none(), nb::arg("inplace"), nb::arg("arguments"));
  module.def(
      "cross_entropy_of_chunk",
      [](nb::handle summaries, const nb::args& arguments) {
        return from_arguments(arguments).as_chunk(summaries).loss(false);
      },
      nb::arg("summaries").none(), nb::arg("arguments"));
  module.def(
      "cross_entropy_with_grad_of_chunk",
      [](nb::handle grad_output, nb::handle summaries, const nb::args& arguments) {
        return from_arguments(arguments).as_chunk(summaries).loss_and_gradient(grad_output, true);
      },
      nb::arg("grad_output").none(), nb::arg("summaries").none(), nb::arg("arguments"));
  module.def("cross_entropy_grad_of_tile", [](nb::handle grad_output, nb::handle summaries,
                                              int64_t first_class, int64_t classes,
                                              const nb::args& arguments) {
    from_arguments(arguments, classes).as_chunk(summaries).tile_gradient(first_class, grad_output);
  });
  module.def(
      "correct_cross_entropy_gradient",
      [](nb::handle gradient, float made_for, nb::handle grad_output, const nb::args& arguments) {
        from_arguments(arguments).correct_gradient(gradient, made_for, grad_output);
      });
});

}  // namespace
}  // namespace manygpu

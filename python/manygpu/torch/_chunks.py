"""A linear layer and its loss, a few rows at a time through one buffer of logits."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from manygpu import _core
from manygpu.torch import _metrics
from manygpu.torch._chunk_plan import Plan
from manygpu.torch._options import Options
from manygpu.torch._products import (
    add_weight_gradient,
    input_gradient,
    padded,
    project,
)


class Results(NamedTuple):
    """Tensors, empty where not wanted. Or the flags that say which are."""

    loss: Any
    z_loss: Any
    predictions: Any
    grad_input: Any
    grad_weight: Any
    grad_bias: Any
    row_summary: Any  # what `_tiles` needs of the rows that `grad_weight` leaves out


def allocate(
    x: Tensor, weight: Tensor, wanted: Results, reduction: str, sum_dtype: torch.dtype
) -> Results:
    loss = (x.shape[:1] if reduction == "none" else (), torch.float32)
    layouts = Results(
        loss,
        loss,
        (x.shape[:1], torch.int64),
        (x.shape, x.dtype),
        (weight.shape, sum_dtype),
        (weight.shape[:1], torch.float64),  # many small chunks would wear down a float32 sum
        ((x.shape[0], 4), torch.float32),
    )
    pairs = zip(wanted, layouts, strict=True)
    return Results(*(x.new_empty(shape if want else 0, dtype=it) for want, (shape, it) in pairs))


def run_chunks(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    grad_output: Tensor | None,
    plan: Plan,
    wanted: Results,
    options: Options,
    results: Results,
) -> None:
    """Fill `results`. `x` is `[rows, K]`, and its dtype is that of the products."""
    step = plan.chunk_rows(x, weight, trains_weight=wanted.row_summary)
    summed = plan.summed_rows(x, weight) if wanted.grad_weight else 0
    has_tiles = wanted.row_summary and summed < len(x)  # they must see the same class weights
    if step < len(x) or has_tiles:
        options = with_one_divisor(options, labels)
    weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
    per_row = options.reduction == "none"
    for total in (results.loss, results.z_loss, results.grad_bias, results.row_summary):
        total.zero_()
    buffer = x.new_empty(min(step, len(x)), padded(len(weight)))

    for start in range(0, max(len(x), 1), step):  # with no rows, the options are still checked
        rows = slice(start, start + step)
        here = rows if per_row else ...
        inputs, targets = x[rows], labels[rows]
        logits = buffer[: len(inputs), : len(weight)]
        is_summed = start < summed
        is_tiled = has_tiles and not is_summed
        project(inputs, weight, bias, out=logits, is_repeated=is_tiled)

        if wanted.z_loss:
            alone = _metrics.z_loss_alone(options, logits)
            results.z_loss[here].add_(_core.cross_entropy_of_chunk(None, logits, targets, *alone))
        if wanted.predictions:
            results.predictions[rows] = _metrics.likeliest(logits, options)
        summary = results.row_summary[rows] if is_tiled else None
        arguments = (summary, logits, targets, *options)
        if not (wanted.grad_input or is_summed or wanted.grad_bias):
            results.loss[here].add_(_core.cross_entropy_of_chunk(*arguments))
            continue

        upstream = None if grad_output is None else grad_output[here]
        loss, gradient = _core.cross_entropy_with_grad_of_chunk(upstream, *arguments)
        results.loss[here].add_(loss)
        if wanted.grad_input:
            input_gradient(gradient, weight, out=results.grad_input[rows])
        if wanted.grad_bias:
            results.grad_bias.add_(gradient.sum(0, dtype=torch.float32))
        if is_summed:
            add_weight_gradient(gradient, inputs, results.grad_weight, is_first=start == 0)


def check_options(x: Tensor, classes: int, labels: Tensor, options: Options) -> None:
    """The compiled module names what is wrong with them. A chunk of no rows costs it little."""
    _core.cross_entropy_of_chunk(None, x.new_empty(0, classes), labels[:0], *options)


def with_one_divisor(options: Options, labels: Tensor) -> Options:
    """Options under which the chunks' means add up to the whole mean."""
    if options.reduction != "mean" or options.n_items is not None:
        return options
    kept = _metrics.kept_rows(labels, options)
    count = kept.sum()
    if options.weight is None:
        return options._replace(n_items=count)
    # The z-loss divides by the count and the rest by the weights, so those take up the ratio.
    weight = options.weight.float()
    total = weight[labels.long().clamp(0, len(weight) - 1)].where(kept, 0).sum()
    return options._replace(n_items=count, weight=weight * (count / total).where(total != 0, 0))

"""Gradients are made in the forward pass, while the logits exist, and scaled in the backward.

Where that cannot serve, the backward pass computes the logits again. It also does for the rows that
the chunks left out of the weight's gradient: see `_tiles`.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from manygpu.ops.scale import scale_in_place
from manygpu.torch import _chunk_plan, _options, _tiles
from manygpu.torch._chunk_plan import Plan
from manygpu.torch._chunks import Results, allocate, run_chunks
from manygpu.torch._operators import define, is_direct, is_plain, refuse_second_derivative
from manygpu.torch._options import Options, restore, save


def wanted_gradients(needed: Sequence[bool], plan: Plan) -> list[bool]:
    """The last four flags of `Results`, from whether the input, weight and bias need gradients."""
    return [needed[0], needed[1] and plan.sums_chunks(), needed[2], needed[1]]


def _settings(values: Sequence[Any]) -> tuple[Plan, Options]:
    count = len(Plan._fields)
    return Plan(*values[:count]), Options(*values[count:])


def _in_dtypes_of(results: Results, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    grad_bias = results.grad_bias.to((weight if bias is None else bias).dtype)
    return (*results[:4], results.grad_weight.to(weight.dtype), grad_bias, results.row_summary)


def _run(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    grad_output: Tensor | None,
    flags: list[bool],
    *values: Any,
) -> tuple[Tensor, ...]:
    wanted, (plan, options) = Results(*flags), _settings(values)
    results = allocate(x, weight, wanted, options.reduction, plan.sum_dtype(weight))
    run_chunks(x, weight, bias, labels, grad_output, plan, wanted, options, results)
    return _in_dtypes_of(results, weight, bias)


def _fake(x: Tensor, weight: Tensor, bias: Tensor | None, *others: Any) -> tuple[Tensor, ...]:
    _, _, flags, *values = others
    results = allocate(x, weight, Results(*flags), _settings(values)[1].reduction, weight.dtype)
    return _in_dtypes_of(results, weight, bias)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, labels, assumed_upstream, flags, *values = inputs
    ctx.plan, options = _settings(values)
    save(ctx, (x, weight, bias, labels, assumed_upstream), options)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # or zeros as large as the weight would arrive
    can_scale = options.reduction != "none"
    is_complete = list(flags[3:]) == wanted_gradients(ctx.needs_input_grad, ctx.plan)
    ctx.unscaled = output[3:] if can_scale and is_complete else None


def _backward(ctx: Any, grad_output: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("manygpu.torch.linear_cross_entropy")
    if grad_output is None:
        return (None,) * len(ctx.needs_input_grad)
    (*tensors, assumed_upstream), options = restore(ctx)
    factor = grad_output if assumed_upstream is None else grad_output / assumed_upstream
    tensors = [None if each is None else each.detach() for each in tensors]
    needed, settings = ctx.needs_input_grad[:3], (*ctx.plan, *options)
    if ctx.unscaled is None:
        flags = [True, False, False, *wanted_gradients(needed, ctx.plan)]
        *gradients, row_summary = linear_loss_operator(*tensors, grad_output, flags, *settings)[3:]
    elif is_direct(ctx) and is_plain(grad_output):
        # In place, since a copy is as large as the weight. A second pass then starts afresh.
        (*gradients, row_summary), ctx.unscaled = ctx.unscaled, None
        for gradient in gradients:
            scale_in_place(gradient, factor)
    else:
        *unscaled, row_summary = ctx.unscaled
        factor = factor.view(1)  # with an axis, it stays float32
        gradients = [(each * factor).to(each.dtype) for each in unscaled]
    if needed[1]:
        if not ctx.plan.sums_chunks():
            gradients[1] = tensors[1].new_empty(tensors[1].shape)
        _tiles_operator(*tensors, row_summary, grad_output, gradients[1], *settings)
    kept = [each if need else None for each, need in zip(gradients, needed, strict=True)]
    return *kept, *[None] * (len(ctx.needs_input_grad) - len(kept))


def _add_tiles(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    row_summary: Tensor,
    grad_output: Tensor,
    total: Tensor,
    *values: Any,
) -> None:
    _tiles.add_tiles(x, weight, bias, labels, row_summary, grad_output, total, *_settings(values))


_SETTINGS = f"{_chunk_plan.SCHEMA}, {_options.SCHEMA}"
_tiles_operator = define(
    "linear_cross_entropy_tiles",
    "(Tensor x, Tensor weight, Tensor? bias, Tensor labels, Tensor row_summary, "
    f"Tensor grad_output, Tensor(a!) total, {_SETTINGS}) -> ()",
    _add_tiles,
    lambda *_: None,
    mutates=("total",),
)
linear_loss_operator = define(
    "linear_cross_entropy",
    "(Tensor x, Tensor weight, Tensor? bias, Tensor labels, Tensor? grad_output, bool[] wanted, "
    f"{_SETTINGS}) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _run,
    _fake,
    (_setup_context, _backward),
)

"""Gradients are made in the forward pass, while the logits exist, and scaled in the backward.

Where that cannot serve, the backward pass computes the logits again.
"""

from typing import Any

import torch
from torch import Tensor

from manygpu.torch._chunks import Results, allocate, chunk_rows, run_chunks
from manygpu.torch._operators import define, is_direct, refuse_second_derivative
from manygpu.torch._options import SCHEMA, Options, restore, save

_LARGE = 2**24


def _in_dtypes_of(results: Results, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    grad_bias = results.grad_bias if bias is None else results.grad_bias.to(bias.dtype)
    return (*results[:4], results.grad_weight.to(weight.dtype), grad_bias)


def _run(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    grad_output: Tensor | None,
    flags: list[bool],
    chunk_size: int | None,
    accum_dtype: torch.dtype | None,
    *values: Any,
) -> tuple[Tensor, ...]:
    wanted, options = Results(*flags), Options(*values)
    step = chunk_size or chunk_rows(len(x), x.shape[1], len(weight))
    results = allocate(x, weight, wanted, options.reduction, accum_dtype or weight.dtype)
    run_chunks(x, weight, bias, labels, grad_output, step, wanted, options, results)
    return _in_dtypes_of(results, weight, bias)


def _fake(x: Tensor, weight: Tensor, bias: Tensor | None, *others: Any) -> tuple[Tensor, ...]:
    _, _, flags, _, _, *values = others
    results = allocate(x, weight, Results(*flags), Options(*values).reduction, weight.dtype)
    return _in_dtypes_of(results, weight, bias)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, labels, grad_output, flags, ctx.chunk_size, ctx.accum_dtype, *values = inputs
    options = Options(*values)
    save(ctx, (x, weight, bias, labels), options)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # or zeros as large as the weight would arrive
    can_scale = grad_output is None and options.reduction != "none"
    is_complete = tuple(flags[3:]) == tuple(ctx.needs_input_grad[:3])
    ctx.unscaled = output[3:] if can_scale and is_complete else None


def _scale(gradient: Tensor, factor: Tensor) -> None:
    if gradient.is_cuda and gradient.numel() >= _LARGE:
        # Four times as fast, for rounding the factor as a bfloat16 loss's would be.
        torch._foreach_mul_([gradient], factor.to(gradient.dtype))
    else:
        gradient.mul_(factor.view(1))  # with an axis, it stays float32


def _backward(ctx: Any, grad_output: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("manygpu.torch.linear_cross_entropy")
    if grad_output is None:
        return (None,) * len(ctx.needs_input_grad)
    tensors, options = restore(ctx)
    needed = ctx.needs_input_grad[:3]
    if ctx.unscaled is None:
        tensors = [None if each is None else each.detach() for each in tensors]
        flags = [True, False, False, *needed]
        settings = (grad_output, flags, ctx.chunk_size, ctx.accum_dtype, *options)
        gradients = linear_loss_operator(*tensors, *settings)[3:]
    elif is_direct(ctx):
        # In place, since a copy is as large as the weight. A second pass then starts afresh.
        gradients, ctx.unscaled = ctx.unscaled, None
        for gradient in gradients:
            _scale(gradient, grad_output)
    else:
        gradients = [(each * grad_output.view(1)).to(each.dtype) for each in ctx.unscaled]
    kept = [each if need else None for each, need in zip(gradients, needed, strict=True)]
    return *kept, *[None] * (len(ctx.needs_input_grad) - len(kept))


linear_loss_operator = define(
    "linear_cross_entropy",
    "(Tensor x, Tensor weight, Tensor? bias, Tensor labels, Tensor? grad_output, bool[] wanted, "
    f"int? chunk_size, ScalarType? accum_dtype, {SCHEMA}) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _run,
    _fake,
    (_setup_context, _backward),
)

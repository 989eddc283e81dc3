"""The forward pass reads the logits once. The backward pass reads them again and writes once.

For large logits on a GPU, the forward pass does both: see `_early_gradient`.
"""

from typing import Any

import torch
from torch import Tensor

from manygpu import _core
from manygpu.torch import _overwriting
from manygpu.torch._early_gradient import early_gradient_for
from manygpu.torch._operators import define, is_direct, refuse_second_derivative
from manygpu.torch._options import SCHEMA, Options, restore, save


def _loss(logits: Tensor, labels: Tensor, inplace: bool, *options: Any) -> Tensor:
    return _core.cross_entropy(logits, labels, *options)


def _recorded_loss(
    ctx: Any, logits: Tensor, labels: Tensor, inplace: bool, *options: Any
) -> Tensor:
    ctx.early = ctx.needs_input_grad[0] and early_gradient_for(logits, inplace, options[2])
    if ctx.early:
        return ctx.early.loss(logits, labels, *options)
    return _loss(logits, labels, inplace, *options)


def _fake_loss(logits: Tensor, labels: Tensor, inplace: bool, *options: Any) -> Tensor:
    shape = logits.shape[:-1] if Options(*options).reduction == "none" else ()
    return logits.new_empty(shape, dtype=torch.float32)


def _gradient(logits: Tensor, labels: Tensor, grad_output: Tensor, *options: Any) -> Tensor:
    return _core.cross_entropy_with_grad(grad_output, False, logits, labels, *options)[1]


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    # A traced graph must not write to what it saved.
    ctx.inplace = inputs[2] and is_direct(ctx) and _overwriting.may_be_planned(ctx, inputs[0])
    save(ctx, inputs[:2], inputs[3:])


def _backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("manygpu.torch.cross_entropy")
    (logits, labels), options = restore(ctx)
    may_overwrite = ctx.inplace and _overwriting.may_go_ahead(ctx, logits)
    gradient = None
    if is_direct(ctx) and ctx.early:
        gradient = ctx.early.take(logits, labels, grad_output, *options)
    elif may_overwrite:
        arguments = (logits.detach(), labels, *options)
        _, gradient = _core.cross_entropy_with_grad(grad_output, True, *arguments)
    if gradient is None:
        gradient = _gradient_operator(logits.detach(), labels, grad_output, *options)
    return gradient, *[None] * (2 + len(options))


_gradient_operator = define(
    "cross_entropy_backward",
    f"(Tensor logits, Tensor labels, Tensor grad_output, {SCHEMA}) -> Tensor",
    _gradient,
    lambda logits, *_: logits.new_empty(logits.shape),
)
loss_operator = define(
    "cross_entropy",
    f"(Tensor logits, Tensor labels, bool inplace, {SCHEMA}) -> Tensor",
    _loss,
    _fake_loss,
    (_setup_context, _backward),
    run_with_context=_recorded_loss,
)

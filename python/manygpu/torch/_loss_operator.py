"""The forward pass reads the logits once. The backward pass reads them again and writes once."""

from typing import Any

import torch
from torch import Tensor

from manygpu.ops.cross_entropy import cross_entropy, cross_entropy_with_grad
from manygpu.torch._operators import define, is_direct, refuse_second_derivative
from manygpu.torch._options import SCHEMA, Options, restore, save


def _loss(logits: Tensor, labels: Tensor, inplace: bool, *options: Any) -> Tensor:
    return cross_entropy(logits, labels, **Options(*options)._asdict())


def _fake_loss(logits: Tensor, labels: Tensor, inplace: bool, *options: Any) -> Tensor:
    shape = logits.shape[:-1] if Options(*options).reduction == "none" else ()
    return logits.new_empty(shape, dtype=torch.float32)


def _gradient(
    logits: Tensor, labels: Tensor, grad_output: Tensor, *options: Any, inplace: bool = False
) -> Tensor:
    keywords = Options(*options)._asdict()
    return cross_entropy_with_grad(
        logits, labels, grad_output=grad_output, inplace=inplace, **keywords
    )[1]


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    logits, labels, ctx.inplace, *options = inputs
    save(ctx, (logits, labels), Options(*options))


def _backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    refuse_second_derivative("manygpu.torch.cross_entropy")
    (logits, labels), options = restore(ctx)
    # A traced graph must not write to what it saved.
    if ctx.inplace and is_direct(ctx):
        gradient = _gradient(logits, labels, grad_output, *options, inplace=True)
    else:
        gradient = _gradient_operator(logits, labels, grad_output, *options)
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
)

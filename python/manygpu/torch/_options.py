"""What both losses take besides their inputs, as the operators take it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from manygpu.torch._operators import require_tensor

SCHEMA = (
    "Tensor? class_weight, int ignore_index, str reduction, float label_smoothing, "
    "float? softcap, float? logit_scale, float z_loss, Tensor? n_items"
)


class Options(NamedTuple):
    """Named as `manygpu.cross_entropy` takes them, and in the compiled module's order."""

    weight: Tensor | None
    ignore_index: int
    reduction: Any
    label_smoothing: float
    softcap: float | None
    logit_scale: float | None
    z_loss: float
    n_items: Tensor | None


def constant(name: str, tensor: Tensor | None) -> Tensor | None:
    if tensor is None:
        return None
    require_tensor(name, tensor)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires a gradient, which the loss does not give; detach it")
    return tensor


def divisor(n_items: Tensor | float | None, like: Tensor) -> Tensor | None:
    """As a tensor, so that a compiled graph serves every count."""
    if n_items is None or isinstance(n_items, Tensor):
        return constant("n_items", n_items)
    if isinstance(n_items, str) or not hasattr(type(n_items), "__float__"):
        raise TypeError(f"n_items is of type {type(n_items).__name__}; it must be a number")
    if not n_items >= 0:
        raise ValueError(f"n_items is {n_items}; it must be 0 or more")
    return like.new_full((), n_items, dtype=torch.float32)


def require_class_indices(target: Tensor) -> None:
    require_tensor("target", target)
    if target.is_floating_point():
        raise TypeError(
            f"target has dtype {target.dtype}; it must hold class indices. For class "
            "probabilities, use torch.nn.functional.cross_entropy"
        )


def save(ctx: Any, tensors: Sequence[Tensor | None], options: Sequence[Any]) -> None:
    ctx.save_for_backward(*tensors, options[0], options[-1])
    ctx.numbers = options[1:-1]


def restore(ctx: Any) -> tuple[list[Any], tuple[Any, ...]]:
    *tensors, weight, n_items = ctx.saved_tensors
    return tensors, (weight, *ctx.numbers, n_items)

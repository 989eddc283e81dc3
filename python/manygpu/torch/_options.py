"""What both losses take besides their inputs, as the operators take it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from manygpu.torch._operators import require_tensor

SCHEMA = (
    "Tensor? class_weight, Tensor? n_items, int ignore_index, str reduction, "
    "float label_smoothing, float? softcap, float? logit_scale, float z_loss"
)


class Options(NamedTuple):
    """The names are those of `manygpu.cross_entropy`, which checks the values."""

    weight: Tensor | None
    n_items: Tensor | None
    ignore_index: int
    reduction: Any
    label_smoothing: float
    softcap: float | None
    logit_scale: float | None
    z_loss: float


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


def save(ctx: Any, tensors: tuple[Tensor | None, ...], options: Options) -> None:
    ctx.save_for_backward(*tensors, *options[:2])
    ctx.numbers = options[2:]


def restore(ctx: Any) -> tuple[list[Any], Options]:
    *tensors, weight, n_items = ctx.saved_tensors
    detached = [None if tensor is None else tensor.detach() for tensor in tensors]
    return detached, Options(weight, n_items, *ctx.numbers)

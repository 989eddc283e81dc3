"""Cross-entropy over the last axis, with its gradient from the same pass."""

from typing import Any, Literal, TypeVar

from manygpu import _core

Array = TypeVar("Array")
Reduction = Literal["mean", "sum", "none"]


def cross_entropy(
    logits: Array,
    labels: Any,
    *,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    logit_scale: float | None = None,
    z_loss: float = 0.0,
    n_items: Any = None,
) -> Array:
    """Return the float32 loss, as the same kind of array as `logits` and on its device.

    `logits` is `[..., V]` in float32, float16 or bfloat16, and `labels` is `[...]`. The loss is
    taken of `softcap * tanh(logit_scale * logits / softcap)`, each where given. `weight`,
    `ignore_index`, `reduction` and `label_smoothing` are PyTorch's. `z_loss` adds
    `z_loss * logsumexp ** 2` per kept row. `n_items`, a number or a device scalar, replaces the
    mean's divisor.

    With every label ignored the mean is 0, where PyTorch gives NaN. A label outside the
    vocabulary raises ValueError on the CPU, and gives NaN for its row on a GPU.
    """
    loss: Array = _core.cross_entropy(
        logits,
        labels,
        weight,
        ignore_index,
        reduction,
        label_smoothing,
        softcap,
        logit_scale,
        z_loss,
        n_items,
    )
    return loss


def cross_entropy_with_grad(
    logits: Array,
    labels: Any,
    *,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    logit_scale: float | None = None,
    z_loss: float = 0.0,
    n_items: Any = None,
    grad_output: Any = None,
    inplace: bool = False,
) -> tuple[Array, Array]:
    """Return the loss of `cross_entropy`, and its gradient by `logits` in their dtype.

    `grad_output`, a scalar or one value per row, scales the gradient before it is rounded.
    With `inplace`, the gradient overwrites `logits`, which is returned.
    """
    return _core.cross_entropy_with_grad(
        grad_output,
        bool(inplace),
        logits,
        labels,
        weight,
        ignore_index,
        reduction,
        label_smoothing,
        softcap,
        logit_scale,
        z_loss,
        n_items,
    )

from typing import Any

import torch
from torch import Tensor

from manygpu.torch import _metrics
from manygpu.torch._chunk_plan import Plan
from manygpu.torch._chunks import check_options
from manygpu.torch._linear_loss_operator import linear_loss_operator, wanted_gradients
from manygpu.torch._operators import autocast_dtype, is_plain, require_tensor
from manygpu.torch._options import Options, constant, divisor, require_class_indices

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def linear_cross_entropy(
    input: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    *,
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    logit_scale: float | None = None,
    z_loss: float = 0.0,
    n_items: Tensor | float | None = None,
    chunk_size: int | None = None,
    accum_dtype: torch.dtype | None = None,
    low_memory: bool = False,
    return_z_loss: bool = False,
    return_token_accuracy: bool = False,
    return_predicted_tokens: bool = False,
) -> Any:
    """`cross_entropy(F.linear(input, weight, bias), target)`, with few rows of logits at a time.

    `input` is `[..., K]`, `weight` is `[V, K]` and `target` is `[...]`. `chunk_size` is the count
    of rows; by default their logits take under 600 MiB. `low_memory` needs little more memory than
    the gradients, and computes the logits twice. With `accum_dtype=torch.float32` the gradient of a
    16-bit weight is summed in a float32 copy, which for very many rows is faster.
    """
    class_weight = constant("class_weight", class_weight)
    _check_tensors(input, weight, target, bias, class_weight)
    if chunk_size is not None and (not isinstance(chunk_size, int) or chunk_size < 1):
        raise ValueError(f"chunk_size is {chunk_size!r}; it must be a positive integer, or None")
    if accum_dtype is not None and accum_dtype not in _FLOATS:
        raise ValueError(f"accum_dtype is {accum_dtype!r}; it must be one of {_FLOATS}, or None")
    options = Options(
        class_weight,
        ignore_index,
        reduction,
        label_smoothing,
        softcap,
        logit_scale,
        z_loss,
        divisor(n_items, input),
    )
    x = input.reshape(target.numel(), input.shape[-1]).to(autocast_dtype(input) or input.dtype)
    # A gradient per row cannot be applied afterwards, and float16 would underflow without its own.
    has_float16 = any(it is not None and it.dtype == torch.float16 for it in (x, weight, bias))
    # In bfloat16, no one `_assumed_upstream` suits labels of different weights.
    is_late = has_float16 or (x.dtype == torch.bfloat16 and class_weight is not None)
    is_early = torch.is_grad_enabled() and reduction != "none" and not is_late
    wanted = [True, bool(return_z_loss), bool(return_token_accuracy or return_predicted_tokens)]
    needed = [is_early and it is not None and it.requires_grad for it in (x, weight, bias)]
    plan = Plan(chunk_size, accum_dtype, bool(low_memory))
    wanted += wanted_gradients(needed, plan)
    labels, assumed = target.reshape(-1), None
    if any(needed) and x.dtype == torch.bfloat16:
        if is_plain(x):
            check_options(x, len(weight), labels, options)
        assumed = _assumed_upstream(labels, options)
    loss, z_term, predictions = linear_loss_operator(
        x, weight, bias, labels, assumed, wanted, *plan, *options
    )[:3]

    shape = target.shape if reduction == "none" else ()
    if not (wanted[1] or wanted[2]):
        return loss.view(shape)
    accuracy = tokens = None
    if return_token_accuracy:
        accuracy = _metrics.token_accuracy(predictions.view(target.shape), target, options)
    if return_predicted_tokens:
        tokens = _metrics.predicted_tokens(predictions.view(target.shape), target, options)
    z_term = z_term.view(shape) if return_z_loss else None
    return _metrics.CrossEntropyOutput(loss.view(shape), z_term, accuracy, tokens)


def _assumed_upstream(labels: Tensor, options: Options) -> Tensor:
    """From 1 to 2, so that the gradient at a label of no probability is a power of two.

    Early in training that is nearly every label. Any other value would be rounded the same way in
    every row, before the true upstream gradient is known.
    """
    count = labels.new_ones(())
    if options.reduction == "mean":
        count = _metrics.kept_rows(labels, options) if options.n_items is None else options.n_items
    at_label = abs((1 - options.label_smoothing) * (options.logit_scale or 1)) or 1
    mantissa, _ = torch.frexp(count.sum(dtype=torch.float32).to(labels.device) / at_label)
    return (2 * mantissa).clamp(1, 2)


def _check_tensors(
    input: Tensor, weight: Tensor, target: Tensor, bias: Tensor | None, class_weight: Tensor | None
) -> None:
    require_class_indices(target)
    for name, tensor in (("input", input), ("weight", weight), ("bias", bias)):
        if name == "bias" and tensor is None:
            continue
        require_tensor(name, tensor)
        assert tensor is not None
        if tensor.dtype not in _FLOATS:
            raise TypeError(f"{name} has dtype {tensor.dtype}; it must be one of {_FLOATS}")
        if tensor.dtype != input.dtype and autocast_dtype(input) is None:
            raise TypeError(
                f"{name} has dtype {tensor.dtype} and input {input.dtype}; use one, or autocast"
            )
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"input has shape {list(input.shape)} and weight {list(weight.shape)}; "
            "they must be [..., K] and [V, K]"
        )
    for name, tensor, shape in (
        ("weight", weight, weight.shape),
        ("target", target, input.shape[:-1]),
        ("bias", bias, weight.shape[:1]),
        ("class_weight", class_weight, weight.shape[:1]),
    ):
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"{name} has shape {list(tensor.shape)}; it must be {list(shape)}")
        if tensor is not None and tensor.device != input.device:
            raise ValueError(
                f"{name} is on {tensor.device}, but input is on {input.device}; move them to one "
                "device"
            )

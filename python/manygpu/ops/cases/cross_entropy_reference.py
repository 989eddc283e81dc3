"""Cross-entropy in float64, straight from its definition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Reference:
    loss: Floats
    gradient: Floats
    gradient_scale: Floats  # the size of its terms before they cancel, which bounds fp32's error


@np.errstate(all="ignore")
def reference(
    logits: NDArray[Any],
    labels: NDArray[Any],
    *,
    weight: NDArray[Any] | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    logit_scale: float | None = None,
    z_loss: float = 0.0,
    n_items: Any = None,
    grad_output: Any = None,
) -> Reference:
    vocabulary = logits.shape[-1]
    scale = 1.0 if logit_scale is None else logit_scale
    z: Floats = logits.astype(np.float64) * scale
    slope: Any = scale
    if softcap is not None:
        slope = scale / np.cosh(z / softcap) ** 2
        z = softcap * np.tanh(z / softcap)

    peak = z.max(axis=-1, keepdims=True)
    log_sum = np.log(np.exp(z - peak).sum(axis=-1, keepdims=True))
    log_probability = z - peak - log_sum
    log_partition = peak + log_sum

    labels = np.asarray(labels, np.int64)[..., None]
    kept = labels != ignore_index
    at_label = np.arange(vocabulary) == labels
    class_weight = np.ones(vocabulary) if weight is None else weight.astype(np.float64)
    wanted = class_weight * (at_label * (1 - label_smoothing) + label_smoothing / vocabulary)
    entropy = -np.where(wanted != 0, wanted * log_probability, 0).sum(axis=-1, keepdims=True)

    divisors = np.ones(2)
    if reduction == "mean":
        counted = [(at_label * class_weight * kept).sum(), kept.sum()]
        divisors = np.array(counted if n_items is None else [n_items, n_items], np.float64)
    entropy_factor, z_factor = np.where(divisors == 0, 0, 1 / divisors)

    row_loss = entropy * entropy_factor
    pull = wanted.sum(axis=-1, keepdims=True) * entropy_factor
    push = np.zeros_like(pull)
    if z_loss:
        row_loss = row_loss + z_loss * log_partition**2 * z_factor
        push = 2 * z_loss * log_partition * z_factor
    row_loss = np.where(kept, row_loss, 0)[..., 0]

    upstream = np.asarray(1.0 if grad_output is None else grad_output, np.float64)[..., None]
    probability = np.exp(log_probability)
    gradient = (probability * (pull + push) - wanted * entropy_factor) * slope * upstream
    terms = (probability * (abs(pull) + abs(push)) + abs(wanted) * entropy_factor) * abs(upstream)
    terms *= abs(slope) + abs(scale) / 64  # 1 - tanh^2 cancels too
    return Reference(
        loss=row_loss if reduction == "none" else np.asarray(row_loss.sum()),
        gradient=np.where(kept, gradient, 0),
        gradient_scale=np.where(kept, terms, 0),
    )

"""Holds both cross-entropy functions against the reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manygpu.ops.cases.case import ROUNDING, UNDERFLOW, Place, assert_same, assert_within
from manygpu.ops.cases.cross_entropy_reference import Reference, reference
from manygpu.ops.cross_entropy import cross_entropy, cross_entropy_with_grad

# An exponent of size 30 in float32 is off by 2e-6, and a few such roundings add up.
_FLOAT32_ERROR = 2e-5

Batch = tuple[NDArray[Any], NDArray[Any]]


def batch(*shape: int) -> Batch:
    """Random logits and labels. The first and last labels lie at their rows' unaligned ends."""
    random = np.random.default_rng(shape)
    labels = random.integers(0, shape[-1], shape[:-1])
    if labels.size > 2:
        labels.flat[[1, -1]] = 0, shape[-1] - 1
    if labels.size > 3:
        labels.flat[2] = -100
    return 3 * random.standard_normal(shape, np.float32), labels


def check(
    place: Place, data: Batch, dtype: str, *, offset: int = 0, inplace: bool = False, **options: Any
) -> Batch:
    """Return the loss and the gradient, once they are found right."""
    logits, labels = place.upload(data[0], dtype, offset=offset), data[1]
    rounded = place.download(logits)
    expected = reference(rounded, labels, **options)
    placed_labels = place.upload(labels)
    placed = {
        name: place.upload(value) if isinstance(value, np.ndarray) else value
        for name, value in options.items()
    }
    grad_output = placed.pop("grad_output", None)

    loss_alone = cross_entropy(logits, placed_labels, **placed)
    loss, gradient = cross_entropy_with_grad(
        logits, placed_labels, grad_output=grad_output, inplace=inplace, **placed
    )

    if (loss.dtype, gradient.dtype, gradient is logits) != ("float32", dtype, inplace):
        raise AssertionError(f"got {loss.dtype} and {gradient.dtype}, or in the wrong array")
    if not inplace:
        assert_same("logits", place.download(logits), rounded)
    loss_tolerance = _FLOAT32_ERROR * (np.abs(expected.loss) + 0.1)
    assert_within("loss alone", place.download(loss_alone), expected.loss, loss_tolerance)
    results = place.download(loss), place.download(gradient)
    assert_within("loss", results[0], expected.loss, loss_tolerance)
    assert_gradient(results[1], expected, dtype)
    return results


def assert_gradient(gradient: NDArray[Any], expected: Reference, dtype: str) -> None:
    tolerance = ROUNDING[dtype] * np.abs(expected.gradient) + UNDERFLOW[dtype]
    tolerance += _FLOAT32_ERROR * expected.gradient_scale
    assert_within("gradient", gradient, expected.gradient, tolerance)

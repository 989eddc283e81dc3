"""What a case is, and the checks that cases share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manygpu.arch import Target

Size = Literal["small", "medium", "large"]

FLOAT_TYPES = ("bfloat16", "float16", "float32")
# The most that rounding to each type changes a value: relatively, and at the bottom of its range.
ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-24}
UNDERFLOW = {"bfloat16": 2.0**-120, "float16": 2.0**-25, "float32": 2.0**-120}


class Place(Protocol):
    """The CPU, a GPU or an emulated target, as `manygpu smoke` presents it."""

    target: Target | None
    emulated: bool

    def upload(self, values: ArrayLike, dtype: str | None = None, *, offset: int = 0) -> Any: ...

    def download(self, array: Any) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Place], None]
    size: Size = "small"
    requires: tuple[str, ...] = ()


def assert_within(what: str, got: ArrayLike, expected: ArrayLike, tolerance: ArrayLike) -> None:
    """Each element has its own tolerance. NaN and infinities must be the same."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise AssertionError(f"{what} has shape {got.shape}, not {expected.shape}")
    with np.errstate(invalid="ignore"):
        close = np.isfinite(expected) & (np.abs(got - expected) <= tolerance)
    wrong = ~(close | (got == expected) | (np.isnan(got) & np.isnan(expected)))
    if wrong.any():
        first = np.unravel_index(np.argmax(wrong), wrong.shape)
        raise AssertionError(
            f"{what}{[int(index) for index in first]} is {got[first]:.9g}, "
            f"not {expected[first]:.9g}; {wrong.sum()} of {wrong.size} are wrong"
        )


def assert_same(what: str, got: ArrayLike, expected: ArrayLike) -> None:
    assert_within(what, got, expected, 0)

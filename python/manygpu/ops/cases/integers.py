"""What the cases of the integer operations share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from manygpu.ops._tuning import last_variant
from manygpu.ops.cases.case import Place

Integers = NDArray[Any]


def random_integers(shape: int | tuple[int, ...], dtype: str = "int8", seed: int = 0) -> Integers:
    """Over the whole range of the type."""
    limits = np.iinfo(dtype)
    random = np.random.default_rng(seed)
    values: Integers = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return values


def assert_exact(got: Integers, expected: Integers) -> None:
    """The dtype and the shape count too."""
    np.testing.assert_array_equal(got, expected, strict=True)


def assert_variant(place: Place, variant: str) -> None:
    if last_variant() != (variant if place.target else "cpu"):
        raise AssertionError(f"{last_variant()} ran in place of {variant}")

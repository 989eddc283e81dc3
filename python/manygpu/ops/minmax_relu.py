"""The minimum or maximum of two or three integer arrays, then ReLU, in one pass."""

from typing import Any, TypeVar

from manygpu import _core

Array = TypeVar("Array")


def max_relu(a: Array, b: Any, c: Any = None) -> Array:
    """Return `max(a, b, c, 0)` by element, as the same kind of array as `a` and on its device.

    The arrays have one shape and one dtype: int8, int16, int32 or int64.
    """
    result: Array = _core.max_relu(a, b, c)
    return result


def min_relu(a: Array, b: Any, c: Any = None) -> Array:
    """Return `max(min(a, b, c), 0)` by element. The arguments are those of `max_relu`."""
    result: Array = _core.min_relu(a, b, c)
    return result

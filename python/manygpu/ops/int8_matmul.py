"""The exact product of two int8 matrices."""

from typing import Any, TypeVar

from manygpu import _core

Array = TypeVar("Array")


def int8_matmul(a: Array, b: Any) -> Array:
    """Return `a @ b` in int32, as the same kind of array as `a` and on its device.

    `a` is `[M, K]` and `b` is `[K, N]`, both int8. K is at most 131,071, so no sum can overflow.
    Any strides work. A GPU is fastest when K is a multiple of 16 and contiguous in both, as in
    `int8_matmul(x, weight.T)`; otherwise it first copies them into that layout.
    """
    product: Array = _core.int8_matmul(a, b)
    return product

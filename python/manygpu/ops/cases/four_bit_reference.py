"""The 4-bit format in NumPy, and the check of a product against float64."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manygpu.ops.cases.case import ROUNDING, UNDERFLOW, Place, assert_within
from manygpu.ops.four_bit import Weight4bit, linear_4bit
from manygpu.ops.four_bit.checkpoint import CODES
from manygpu.ops.four_bit.weight import QuantType

Values = NDArray[Any]


def random_weight(
    shape: tuple[int, ...],
    dtype: str = "bfloat16",
    quant_type: QuantType = "nf4",
    block_size: int = 64,
    nested: bool = False,
) -> Weight4bit:
    """Random bytes, and scales that differ enough to show a wrong one."""
    count = math.prod(shape)
    random, blocks = np.random.default_rng(count), -(-count // block_size)
    packed = random.integers(256, size=((count + 1) // 2, 1), dtype=np.uint8)
    scales = random.uniform(0.05, 2, blocks).astype(np.float32)
    q = Weight4bit(packed, scales, shape, dtype, quant_type, block_size)
    if not nested:
        return q
    return replace(
        q,
        absmax=random.integers(256, size=blocks, dtype=np.uint8),
        nested_absmax=scales[: -(-blocks // 256)],
        nested_quant_map=random.uniform(-1, 1, 256).astype(np.float32),
        nested_offset=0.7 if count % 3 else np.array(0.7, np.float32),
    )


def _arrays_of(q: Weight4bit) -> dict[str, Any]:
    return {name: array for name, array in vars(q).items() if hasattr(array, "__dlpack__")}


def uploaded(place: Place, q: Weight4bit, offset: int = 0) -> Weight4bit:
    arrays = _arrays_of(q).items()
    return replace(q, **{name: place.upload(array, offset=offset) for name, array in arrays})


def downloaded(place: Place, q: Weight4bit) -> Weight4bit:
    arrays: dict[str, Any] = {name: place.download(array) for name, array in _arrays_of(q).items()}
    return replace(q, **arrays)


def scales_of(q: Weight4bit) -> Values:
    if not q.nested:
        return np.asarray(q.absmax)
    groups = np.repeat(q.nested_absmax, 256)[: len(q.absmax)]
    return np.asarray(q.nested_quant_map[q.absmax] * groups + np.float32(q.nested_offset))


def codes_of(q: Weight4bit) -> Values:
    codes = np.array(CODES[q.quant_type], np.float32)
    pairs = np.stack([np.repeat(codes, 16), np.tile(codes, 16)], axis=1)
    return np.asarray(pairs[q.packed.ravel()].ravel()[: math.prod(q.shape)])


def values_of(q: Weight4bit) -> Values:
    """In float32, before they are rounded to the weight's dtype."""
    codes = codes_of(q)
    return np.asarray(
        (codes * np.repeat(scales_of(q), q.block_size)[: codes.size]).reshape(q.shape)
    )


def assert_product(y: Values, x: Values, weight: Values, bias: Values | None, dtype: str) -> None:
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    expected = x @ weight.T + (0 if bias is None else bias)
    # Each term may be off by a rounding, and such errors add up as the terms' squares do.
    spread = np.sqrt(np.square(x) @ np.square(weight).T)
    tolerance = ROUNDING[dtype] * (np.abs(expected) + 3 * spread) + 1e-5 * spread
    assert_within("y", y, expected, tolerance + UNDERFLOW[dtype])


def check_product(
    place: Place,
    q: Weight4bit,
    x: int | Values,
    bias_dtype: str | None = None,
    x_offset: int = 0,
    weight_offset: int = 0,
) -> Values:
    """`x` is the values, or a count of random rows. It takes the dtype of `q`."""
    random = np.random.default_rng(q.shape)
    if isinstance(x, int):
        x = random.standard_normal((x, q.shape[1]), np.float32)
    on_place = place.upload(x, q.dtype, offset=x_offset)
    bias = place.upload(9 * random.standard_normal(q.shape[0]), bias_dtype) if bias_dtype else None
    y = linear_4bit(on_place, uploaded(place, q, weight_offset), bias)
    if y.dtype != q.dtype:
        raise AssertionError(f"y has dtype {y.dtype}, not {q.dtype}")
    got = place.download(y)
    bias_values = None if bias is None else place.download(bias)
    assert_product(got, place.download(on_place), values_of(q), bias_values, q.dtype)
    return got

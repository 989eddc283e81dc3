"""Cases of quantising and dequantising."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from manygpu.ops.cases.case import FLOAT_TYPES, Case, Place, assert_same, assert_within
from manygpu.ops.cases.four_bit_reference import (
    Values,
    codes_of,
    downloaded,
    random_weight,
    scales_of,
    uploaded,
    values_of,
)
from manygpu.ops.four_bit import dequantize_4bit, quantize_4bit
from manygpu.ops.four_bit.checkpoint import BLOCK_SIZES, CODES
from manygpu.ops.four_bit.weight import QuantType


def _assert_nearest(what: str, got: Values, wanted: Values, choices: Values) -> None:
    rising = np.sort(choices)
    nearest = rising[np.searchsorted((rising[1:] + rising[:-1]) / 2, wanted)]
    assert_within(what, got, wanted, np.abs(nearest - wanted) + 1e-6)


def _per_block(values: Values, size: int) -> tuple[Values, Values]:
    """Each block's largest magnitude, and the values over it."""
    absmax = np.maximum.reduceat(np.abs(values), np.arange(0, values.size, size))
    return absmax, values / np.repeat(np.maximum(absmax, 1e-30), size)[: values.size]


def _quantize(
    place: Place, shape: tuple[int, int], dtype: str, quant_type: QuantType, block_size: int
) -> None:
    values = np.random.default_rng(block_size).standard_normal(shape, np.float32)
    values[1] = 0
    w = place.upload(values[:, ::-1], dtype)
    absmax, scaled = _per_block(place.download(w).astype(np.float32).ravel(), block_size)
    q = downloaded(place, quantize_4bit(w, quant_type=quant_type, block_size=block_size))
    assert_same("absmax", q.absmax, absmax)
    _assert_nearest("the codes", codes_of(q), scaled, np.array(CODES[quant_type]))


def _quantize_nested(place: Place, shape: tuple[int, int]) -> None:
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    q = downloaded(place, quantize_4bit(place.upload(values), block_size=32, nested=True))
    absmax, scaled = _per_block(values.ravel(), 32)
    _assert_nearest("the codes", codes_of(q), scaled, np.array(CODES["nf4"]))
    assert_within("nested_offset", q.nested_offset, absmax.mean(dtype=np.float64), 1e-5)
    nested_absmax, scaled = _per_block(absmax - q.nested_offset, 256)
    assert_same("nested_absmax", q.nested_absmax, nested_absmax)
    _assert_nearest("the nested codes", q.nested_quant_map[q.absmax], scaled, q.nested_quant_map)
    assert_within("the scales", scales_of(q), absmax, 0.01 * nested_absmax.max())


def _known_bytes(place: Place) -> None:
    q = quantize_4bit(place.upload(np.array([-1, 1, 0, 0.5, 1], np.float32)))
    assert_same("packed", place.download(q.packed), [[0x0F], [0x7C], [0xF7]])


def _not_a_number(place: Place) -> None:
    values = np.ones(128, np.float32)
    values[70] = np.nan
    got = place.download(dequantize_4bit(quantize_4bit(place.upload(values))))
    assert_same("the values", got, np.repeat([1, np.nan], 64))


def _empty(place: Place) -> None:
    for nested in (False, True):
        q = quantize_4bit(place.upload(np.zeros((0, 5), np.float32)), nested=nested)
        assert_same("the values", place.download(dequantize_4bit(q)), np.zeros((0, 5)))


def _dequantize(
    place: Place, shape: tuple[int, int], dtype: str, quant_type: QuantType, block_size: int
) -> None:
    for nested, offset in ((False, 0), (True, 0), (block_size == 64, 1)):
        q = random_weight(shape, dtype, quant_type, block_size, nested)
        got = place.download(dequantize_4bit(uploaded(place, q, offset)))
        assert_same("the values", got, place.download(place.upload(values_of(q), dtype)))


def cases() -> Iterator[Case]:
    for index, size in enumerate(BLOCK_SIZES):
        quant_type: QuantType = "nf4" if index % 2 else "fp4"
        dtype = FLOAT_TYPES[index % 3]
        for name, run in (("quantize", _quantize), ("dequantize", _dequantize)):
            label = f"{name}_4bit {quant_type} {dtype} block {size}"
            check = partial(run, dtype=dtype, quant_type=quant_type, block_size=size)
            yield Case(label, partial(check, shape=(3, size // 2 + 101)))
            yield Case(f"{label}, many blocks", partial(check, shape=(1001, 2999)), "medium")
    yield Case("quantize_4bit nested", partial(_quantize_nested, shape=(9, 1001)))
    yield Case("quantize_4bit nested, many", partial(_quantize_nested, shape=(999, 2001)), "medium")
    yield Case("quantize_4bit known bytes", _known_bytes)
    yield Case("quantize_4bit keeps NaN", _not_a_number)
    yield Case("quantize_4bit empty", _empty)

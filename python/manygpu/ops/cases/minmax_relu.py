"""The cases of max_relu and min_relu: each type's extremes in every lane, and each layout."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from manygpu.ops.cases.case import Case, Place
from manygpu.ops.cases.integers import Integers, assert_exact, assert_variant, random_integers
from manygpu.ops.minmax_relu import max_relu, min_relu

INTEGER_TYPES = ("int8", "int16", "int32", "int64")
_PACKET_BYTES = 16


def check(place: Place, inputs: Sequence[Integers], offsets: Sequence[int] = (0, 0, 0)) -> None:
    """Both operations, on the first two inputs and on all three."""
    arrays = [place.upload(x, offset=offset) for x, offset in zip(inputs, offsets, strict=True)]
    for (operation, pick), count in product(
        [(max_relu, np.maximum), (min_relu, np.minimum)], (2, 3)
    ):
        expected = np.maximum(reduce(pick, inputs[:count]), np.zeros_like(inputs[0]))
        assert_exact(place.download(operation(*arrays[:count])), np.asarray(expected))


def random_inputs(shape: int | tuple[int, ...], dtype: str) -> list[Integers]:
    return [random_integers(shape, dtype, seed) for seed in range(3)]


def _extremes(place: Place, dtype: str) -> None:
    limits = np.iinfo(dtype)
    sign_of_lower_half = 1 << limits.bits // 2 - 1
    edges = [limits.min, -1, 0, 1, sign_of_lower_half, 2 * sign_of_lower_half, limits.max]
    triples = np.array(list(product(edges, repeat=3)), dtype)
    # Their number is odd, so each repeat puts every triple in another lane of a packet.
    inputs = [np.tile(column, _PACKET_BYTES // column.itemsize) for column in triples.T]
    check(place, inputs)
    assert_variant(place, "packets")
    check(place, list(triples.T))
    assert_variant(place, "elements")


def _random(place: Place, dtype: str, count: int) -> None:
    check(place, random_inputs(count, dtype))
    assert_variant(place, "packets")


def _layouts(place: Place, dtype: str) -> None:
    a, b, c = random_inputs((4, 3, 8), dtype)
    for offsets in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        check(place, [a, b, c], offsets)
    check(place, [np.asfortranarray(a), b[::-1, :, ::-1], np.broadcast_to(c[:1], c.shape)])
    check(place, [a[..., :5], b[..., 3:], c[..., 1:6]])


def _tiny(place: Place) -> None:
    for shape in [(), (0,), (1,), (3, 0, 2), (9,)]:
        check(place, random_inputs(shape, "int16"))


def _past_two_to_the_31(place: Place, offset: int) -> None:
    count, period = 2**31 + 1001, 4099
    a, b, _ = random_inputs(period, "int8")
    arrays = [place.upload(np.resize(x, count), offset=offset) for x in (a, b)]
    got = place.download(min_relu(*arrays))
    if not np.array_equal(got, np.resize(np.minimum(a, b).clip(0), count)):
        raise AssertionError("the result is not that of one period, repeated")


def cases() -> Iterator[Case]:
    for dtype in INTEGER_TYPES:
        name = f"minmax_relu-{dtype}"
        yield Case(f"{name}-extremes", partial(_extremes, dtype=dtype))
        yield Case(f"{name}-random", partial(_random, dtype=dtype, count=531))
        yield Case(f"{name}-long", partial(_random, dtype=dtype, count=1_000_003), "medium")
        yield Case(f"{name}-layouts", partial(_layouts, dtype=dtype))
    yield Case("minmax_relu-tiny", _tiny)
    for name, offset in (("aligned", 0), ("unaligned", 1)):
        run = partial(_past_two_to_the_31, offset=offset)
        yield Case(f"minmax_relu-{name}-past-2^31-elements", run, "large")

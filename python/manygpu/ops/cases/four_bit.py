"""The 4-bit product's cases: each kernel, round its loops and into its tails."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from manygpu.ops._tuning import forced, last_variant
from manygpu.ops.cases.case import FLOAT_TYPES, Case, Place, assert_same
from manygpu.ops.cases.four_bit_reference import (
    Values,
    assert_product,
    check_product,
    random_weight,
    uploaded,
    values_of,
)
from manygpu.ops.four_bit import Weight4bit, dequantize_4bit, linear_4bit, quantize_4bit
from manygpu.ops.four_bit.checkpoint import BLOCK_SIZES

_HALF_TYPES = ("bfloat16", "float16")
# By capability. Hopper has a kernel of its own for multiples of 256.
_TILE_DEPTHS = {"mma": 576, "wgmma": 768, "mfma": 576, "wmma": 576}
# Each of Hopper's kernels for many tokens, as the tokens and the most warpgroups of its tile.
_WGMMA_TILES = (
    *product((16, 24, 32, 48, 64, 96, 112, 128), [4]),
    *product((48, 64, 80, 96, 112, 128, 144, 160, 192), [3]),
    *product((224, 256), [2]),
)
# The warps of NVIDIA's other kernels take 1, 2, 3, 4 or 8 tiles of eight tokens.
_TOKENS_AND_SPLITS = ((3, 2), (13, 2), (19, 3), (27, 1), (35, 1))
_EVEN_SHARES = 0  # in place of a count of splits
_OTHER_GPUS = ("sm_75", "sm_80", "sm_89", "sm_120")


def _expect_variant(place: Place, q: Weight4bit, *, on_matrix_cores: bool) -> None:
    expected = "cpu"
    if target := place.target:
        cores = [name for name in ("mma", "mfma", "wmma") if target.supports(name)]
        if target.supports("wgmma") and q.block_size >= 64 and q.shape[1] % 256 == 0:
            cores = ["tma"]
        expected = cores[0] if cores and on_matrix_cores else "rows"
        expected = "elements" if q.shape[1] % 32 else expected
    if last_variant() != expected:
        raise AssertionError(f"{last_variant()} ran in place of {expected}")


def _one_row(place: Place, dtype: str) -> None:
    q = random_weight((18, 2304), dtype, nested=dtype != "float16")
    check_product(place, q, 1, dtype)
    on_nvidia = place.target is not None and place.target.vendor == "nvidia"
    _expect_variant(place, q, on_matrix_cores=on_nvidia and dtype != "float32")


def _few_rows(place: Place, dtype: str) -> None:
    q = random_weight((7, 2208), dtype, "fp4", 32)
    check_product(place, q, 5, "float32")
    _expect_variant(place, q, on_matrix_cores=dtype != "float32")


def _without_matrix_cores(place: Place, dtype: str) -> None:
    for tokens in (1, 6):
        q = random_weight((9, 2112), dtype, nested=tokens > 1)
        with forced(matrix_cores=0):
            check_product(place, q, tokens)
        _expect_variant(place, q, on_matrix_cores=False)


def _tiles(place: Place, dtype: str, tokens: int, splits: int, depth: int) -> None:
    q = random_weight((132, depth), dtype, nested=splits == 1)
    with forced(splits=splits, row_warps=2, warps=4, wgmma=0):
        check_product(place, q, tokens, dtype)
    _expect_variant(place, q, on_matrix_cores=True)


def _check_wgmma(place: Place, q: Weight4bit, tokens: int, **knobs: int) -> Values:
    with forced(wgmma=1, fused_tokens=tokens, **knobs):
        y = check_product(place, q, tokens, q.dtype)
    if last_variant() != "wgmma":
        raise AssertionError(f"{last_variant()} ran in place of wgmma")
    return y


def _warpgroups(place: Place, dtype: str, tile_tokens: int, most_groups: int) -> None:
    """Tiles that are full and partly empty along every side, and rings that wrap round."""
    for groups, splits, depth, block_size, tokens in (
        (most_groups, 1, 1792, 64, tile_tokens + 3),
        (most_groups, 3, 1344, 128, tile_tokens - 5),
        (1, 1, 64, 256, tile_tokens + 3),
    ):
        q = random_weight((266, depth), dtype, block_size=block_size, nested=splits > 1)
        _check_wgmma(place, q, tokens, tile_tokens=tile_tokens, groups=groups, splits=splits)


def _scales_in_stages(place: Place) -> None:
    """The copy engine brings some layouts of scales, and the lanes fetch the others."""
    for depth, block_size, nested in product((256, 1280, 1536, 1408), (64, 128, 512), (0, 1)):
        q = random_weight((134, depth), block_size=block_size, nested=bool(nested))
        _check_wgmma(place, q, 20, tile_tokens=32, groups=2, splits=2)


def _shared_tiles(place: Place, tile_tokens: int) -> None:
    """A block takes a part of one tile, parts of two, or whole tiles and then parts."""
    for rows, depth in ((130, 8448), (2500, 2304), (6000, 1216), (14_002, 768)):
        q = random_weight((rows, depth), nested=depth % 256 > 0)
        knobs = {"tile_tokens": tile_tokens, "groups": 1, "splits": _EVEN_SHARES}
        first, second = (_check_wgmma(place, q, tile_tokens + 1, **knobs) for _ in range(2))
        assert_same("a second y", second, first)


def _more_tiles_than_blocks(place: Place, tokens: int) -> None:
    for shape, block_size in (((18_002, 576), 64), ((4100, 2304), 128)):
        q = random_weight(shape, quant_type="fp4", block_size=block_size, nested=tokens % 2 == 0)
        with forced(fused_tokens=tokens):
            first, second = (check_product(place, q, tokens, "float32") for _ in range(2))
        assert_same("a second y", second, first)


def _long_blocks(place: Place) -> None:
    for size, nested in product((128, 256, 4096), (False, True)):
        q = random_weight((132, 768), block_size=size, nested=nested)
        check_product(place, q, 3)
        _expect_variant(place, q, on_matrix_cores=True)


def _scales_for_few_rows(place: Place) -> None:
    """A line of scales may span two stages, and a split may begin in the middle of one."""
    for depth, block_size, (warps, tokens) in product(
        (1536, 1792), (64, 128), ((4, 2), (8, 2), (16, 9), (4, 20), (4, 31), (4, 40))
    ):
        q = random_weight((70, depth), block_size=block_size)
        with forced(row_warps=2, warps=warps, splits=2, stages=2, wgmma=0):
            check_product(place, q, tokens)
        _expect_variant(place, q, on_matrix_cores=True)


def _refilled_scales(place: Place) -> None:
    """The warps that fetch scales go round a ring that has fewer stages than them, or more."""
    for (block_size, nested), (stages, warps, tokens) in product(
        ((64, True), (128, True), (1024, True), (256, False)),
        ((2, 8, 1), (3, 4, 10), (4, 4, 17), (5, 4, 30), (2, 8, 30), (2, 8, 40)),
    ):
        q = random_weight((41, 2816), block_size=block_size, nested=nested)
        with forced(row_warps=2, warps=warps, splits=1, stages=stages, wgmma=0):
            check_product(place, q, tokens)
        _expect_variant(place, q, on_matrix_cores=True)


def _paired_blocks(place: Place) -> None:
    """With more blocks than multiprocessors, two share each."""
    for rows, nested, tokens in product((6145, 14_336), (False, True), (1, 7)):
        q = random_weight((rows, 2816), nested=nested)
        check_product(place, q, tokens)
        _expect_variant(place, q, on_matrix_cores=True)


def _any_depth(place: Place, dtype: str) -> None:
    q = random_weight((5, 333), dtype, block_size=128, nested=True)
    check_product(place, q, 2, dtype)
    _expect_variant(place, q, on_matrix_cores=False)


def _block_sizes(place: Place) -> None:
    for size, tokens in product(BLOCK_SIZES, (1, 3)):
        check_product(place, random_weight((12, 448), block_size=size, nested=size < 256), tokens)


def _views(place: Place) -> None:
    q = random_weight((6, 256))
    x = np.random.default_rng(0).standard_normal((2, 2, 512), np.float32)[::-1, :, ::2]
    assert_same("a view's y", check_product(place, q, x), check_product(place, q, x.copy()))
    check_product(place, q, x[0, 0].copy())
    assert_same("a shifted y", check_product(place, q, 2, x_offset=1), check_product(place, q, 2))
    check_product(place, q, 2, weight_offset=1)


def _empty(place: Place) -> None:
    for tokens, rows, depth in ((0, 3, 64), (2, 0, 64), (2, 3, 0), (1, 1, 1)):
        check_product(place, random_weight((rows, depth)), tokens, "bfloat16")


def _not_a_number_stays_in_its_row(place: Place) -> None:
    q = random_weight((5, 192))
    q.absmax[3] = np.nan
    x = np.random.default_rng(0).standard_normal((3, 192), np.float32)
    x[2, 0] = np.nan
    check_product(place, q, x)


def _layouts(place: Place, tokens: int, depth: int) -> None:
    for row_warps, warps, splits, stages in (
        (1, 16, 1, 3),
        (3, 16, 2, 2),
        (4, 8, 1, 5),
        (7, 16, 5, 4),
    ):
        q = random_weight((260, depth), nested=row_warps % 3 == 1)
        with forced(row_warps=row_warps, warps=warps, splits=splits, stages=stages, wgmma=0):
            check_product(place, q, tokens)


def _layer(place: Place, shape: tuple[int, int], nested: bool) -> None:
    q = random_weight(shape, "float16" if nested else "bfloat16", nested=nested)
    for tokens in (1, 70):
        assert_same("a second y", check_product(place, q, tokens), check_product(place, q, tokens))


def _posing_as(place: Place, processor: str) -> None:
    with forced(processor=processor):
        for tokens in (1, 16, 20, 64):
            check_product(place, random_weight((300, 2048), nested=True), tokens)


def _many_tokens(place: Place) -> None:
    for depth in (64, 33):
        check_product(place, random_weight((3, depth)), 70_001)


def _past_32_bits(place: Place) -> None:
    tile, repeats = random_weight((16, 8192)), 2**15 + 1
    packed, absmax = np.tile(tile.packed, (repeats, 1)), np.tile(tile.absmax, repeats)
    absmax[-len(tile.absmax) :] *= 2
    q = uploaded(place, Weight4bit(packed, absmax, (16 * repeats, 8192), "bfloat16", "nf4", 64))
    again = quantize_4bit(dequantize_4bit(q))
    for weight, dtype in ((q, "bfloat16"), (q, "float32"), (again, "bfloat16")):
        x = place.upload(np.random.default_rng(0).standard_normal((2, 8192)), dtype)
        y = place.download(linear_4bit(x, weight))[:, -32:]
        values = np.concatenate([values_of(tile), 2 * values_of(tile)])
        assert_product(y, place.download(x), values, None, dtype)


def cases() -> Iterator[Case]:
    for dtype in FLOAT_TYPES:
        yield Case(f"linear_4bit one row {dtype}", partial(_one_row, dtype=dtype))
        yield Case(f"linear_4bit few rows {dtype}", partial(_few_rows, dtype=dtype))
        yield Case(f"linear_4bit any K {dtype}", partial(_any_depth, dtype=dtype))
    for dtype in _HALF_TYPES:
        yield Case(f"linear_4bit rows kernel {dtype}", partial(_without_matrix_cores, dtype=dtype))
        for cores, (tokens, splits) in product(_TILE_DEPTHS, _TOKENS_AND_SPLITS):
            run = partial(
                _tiles, dtype=dtype, tokens=tokens, splits=splits, depth=_TILE_DEPTHS[cores]
            )
            yield Case(f"linear_4bit {cores} {tokens} rows {dtype}", run, requires=(cores,))
        for tokens, groups in _WGMMA_TILES:
            run = partial(_warpgroups, dtype=dtype, tile_tokens=tokens, most_groups=groups)
            name = f"linear_4bit tiles of {tokens} x {64 * groups} {dtype}"
            yield Case(name, run, requires=("wgmma",))
    yield Case("linear_4bit scales in stages", _scales_in_stages, requires=("wgmma",))
    for tokens in (16, 128):
        run = partial(_shared_tiles, tile_tokens=tokens)
        yield Case(f"linear_4bit shared tiles of {tokens} rows", run, "medium", ("wgmma",))
    for tokens in (33, 128, 301):
        run = partial(_more_tiles_than_blocks, tokens=tokens)
        yield Case(f"linear_4bit {tokens} rows in many tiles", run, "medium", ("wgmma",))
    yield Case("linear_4bit long blocks", _long_blocks, requires=("wgmma",))
    yield Case("linear_4bit scales for few rows", _scales_for_few_rows, requires=("wgmma",))
    yield Case("linear_4bit refilled scales", _refilled_scales, requires=("wgmma",))
    yield Case("linear_4bit paired blocks", _paired_blocks, "medium", ("wgmma",))
    yield Case("linear_4bit block sizes", _block_sizes)
    yield Case("linear_4bit views", _views)
    yield Case("linear_4bit empty", _empty)
    yield Case("linear_4bit NaN", _not_a_number_stays_in_its_row)
    for tokens, depth in product((1, 8, 16, 23, 32, 130), (6208, 6400)):
        run = partial(_layouts, tokens=tokens, depth=depth)
        yield Case(f"linear_4bit layouts of {tokens} x {depth}", run, "medium", ("mma",))
    for shape, nested in (((1024, 4096), True), ((900, 2880), False)):
        run = partial(_layer, shape=shape, nested=nested)
        yield Case(f"linear_4bit {shape[0]} x {shape[1]}", run, "medium")
    for processor in _OTHER_GPUS:
        run = partial(_posing_as, processor=processor)
        yield Case(f"linear_4bit as {processor}", run, "medium", ("mma",))
    yield Case("linear_4bit many rows", _many_tokens, "medium")
    yield Case("linear_4bit past 2^32 elements", _past_32_bits, "large")

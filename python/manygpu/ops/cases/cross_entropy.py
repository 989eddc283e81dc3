"""Cross-entropy's cases: each kernel and variant, each option, and the known traps."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from manygpu import _core
from manygpu.ops._tuning import forced, last_variant
from manygpu.ops.cases import cross_entropy_traps
from manygpu.ops.cases.case import FLOAT_TYPES, Case, Place, Size, assert_same
from manygpu.ops.cases.cross_entropy_check import assert_gradient, batch, check
from manygpu.ops.cases.cross_entropy_reference import reference

Options = dict[str, Any]

# Knobs that send a short row down each path, round its loops more than once and into its tails.
_VARIANTS: dict[str, Options] = {
    "streaming": {"cluster_size": 0, "warps": 2, "kept_kib": 2},
    "split": {"cluster_size": 0, "warps": 2, "chunk_kib": 5},
    "cluster": {"warps": 2, "kept_kib": 5},
}
_VARIANT_VOCABULARY = 6007
_MODEL_VOCABULARIES = (32000, 50257, 128256, 262144)
_OTHER_GPUS = ("sm_75", "sm_80", "sm_89", "sm_100", "sm_103", "sm_120")


def _weight(vocabulary: int, dtype: str = "float32") -> Any:
    return np.random.default_rng(vocabulary).uniform(0.2, 2, vocabulary).astype(dtype)


def _everything(rows: int, vocabulary: int) -> Options:
    return {
        "weight": _weight(vocabulary),
        "label_smoothing": 0.1,
        "softcap": 7.5,
        "logit_scale": 0.8,
        "z_loss": 0.01,
        "grad_output": np.linspace(-20, 30, rows, dtype=np.float32),
    }


def _kinds(dtype: str, rows: int = 4, vocabulary: int = _VARIANT_VOCABULARY) -> dict[str, Options]:
    """Options that reach each kernel compiled for this dtype."""
    kinds = {"plain": {}, "general": _everything(rows, vocabulary)}
    if dtype == "bfloat16":
        kinds["smoothed"] = {"label_smoothing": 0.1, "logit_scale": 0.8}
    if dtype != "float32":
        kinds["capped"] = {
            "softcap": 7.5,
            "logit_scale": 1.3,
            "weight": _weight(vocabulary),
        }
    return kinds


def _variant(place: Place, variant: str, dtype: str, options: Options) -> None:
    with forced(**_VARIANTS[variant]):
        check(place, batch(4, _VARIANT_VOCABULARY), dtype, inplace=bool(options), **options)
    if last_variant() != (variant if place.target else "cpu"):
        raise AssertionError(f"{last_variant()} ran in place of {variant}")


def _capped_long_slices(place: Place) -> None:
    """A thread has more packets than it remembers from measuring them."""
    for dtype in ("bfloat16", "float16"):
        with forced(warps=1, kept_kib=7):
            check(place, batch(4, _VARIANT_VOCABULARY), dtype, softcap=7.5)


def _views(place: Place, variant: str, dtype: str) -> None:
    logits, labels = batch(2, 3, 2 * 2703)
    views = [
        (logits[:, :-1, :2703], labels[:, 1:] % 2703, 0),  # a causal shift of padded rows
        (logits[::-1, :2, ::-2], labels[:, 1:] % 2703, 1),
    ]
    with forced(**_VARIANTS[variant]):
        for view, view_labels, offset in views:
            expected = check(place, (view.copy(), view_labels), dtype)
            got = check(place, (view, view_labels), dtype, offset=offset, inplace=bool(offset))
            assert_same("a view's loss", got[0], expected[0])
            assert_same("a view's gradient", got[1], expected[1])


def _short_rows(place: Place, dtype: str) -> None:
    """Teams of 1 to 32 lanes, in several blocks, whose labels are counted in several too."""
    for rows, vocabulary, team in ((300, 3, 1), (133, 63, 1), (37, 100, 4), (11, 1003, 32)):
        for options in ({}, _everything(rows, vocabulary)):
            with forced(short=1, team=team):
                check(place, batch(rows, vocabulary), dtype, inplace=bool(options), **options)
            if last_variant() != ("short" if place.target else "cpu"):
                raise AssertionError(f"{last_variant()} ran in place of short")
    logits, labels = batch(2, 9, 202)
    view_labels = labels[:, 1:] % 101
    for view in (logits[::-1, :8, ::-2], logits[:, :8, :101]):
        with forced(team=1):
            expected = check(place, (view.copy(), view_labels), dtype)
            got = check(place, (view, view_labels), dtype, offset=1, inplace=True)
        assert_same("a view's loss", got[0], expected[0])
        assert_same("a view's gradient", got[1], expected[1])


def _tiles(place: Place, knobs: Options, dtype: str, options: Options) -> None:
    """What linear_cross_entropy does: a gradient in pieces, from a summary of each row."""
    vocabulary, ends = 1003, (0, 8, 600, 1003)
    logits, labels = batch(5, vocabulary)
    labels[0], labels[3] = 599, 600
    given: Options = dict.fromkeys(("weight", "softcap", "logit_scale")) | options
    upstream = place.upload(given.get("grad_output", np.array(1, np.float32)))
    weight = None if given["weight"] is None else place.upload(given["weight"])
    numbers = (given.get("label_smoothing", 0.0), given["softcap"], given["logit_scale"])
    rest = (place.upload(labels), weight, -100, "mean", *numbers, given.get("z_loss", 0.0), None)
    whole, summaries = place.upload(logits, dtype), place.upload(np.zeros((5, 4), np.float32))
    expected = reference(place.download(whole), labels, **options)
    with forced(**knobs):
        _core.cross_entropy_of_chunk(summaries, whole, *rest)
        logits[0, 599] += 1  # as if rounded another way, which must not reach the label
        tiles = [place.upload(logits[:, start:end], dtype) for start, end in pairwise(ends)]
        for start, tile in zip(ends, tiles, strict=False):
            _core.cross_entropy_grad_of_tile(upstream, summaries, start, vocabulary, tile, *rest)
    assert_gradient(np.hstack([place.download(tile) for tile in tiles]), expected, dtype)


def _counted_in_blocks(place: Place) -> None:
    with forced(counted_rows=1024):
        check(place, batch(1100, 2), "bfloat16", weight=_weight(2))


def _guessed_upstream(place: Place, knobs: Options, vocabulary: int) -> None:
    """What manygpu.torch does to make the gradient before it knows the upstream one."""
    data = batch(4, vocabulary)
    options = (None, -100, "mean", 0.0, None, None, 0.0, None)
    arguments = (place.upload(data[0], "bfloat16"), place.upload(data[1]), *options)
    with forced(**knobs):
        loss, expected = check(place, data, "bfloat16", grad_output=0.3)
        assert_same("the loss", place.download(_core.cross_entropy_as_with_grad(*arguments)), loss)
        for guess, wanted in ((0.3, np.ones_like(expected)), (1.0, expected)):
            gradient = place.upload(np.ones_like(data[0]), "bfloat16")
            upstream = place.upload(np.array(0.3, np.float32))
            _core.correct_cross_entropy_gradient(gradient, guess, upstream, *arguments)
            assert_same(f"after a guess of {guess}, the gradient", place.download(gradient), wanted)


def _as_short_and_long_rows(place: Place, run: Callable[[Place], None]) -> None:
    for short in (0, 1) if place.target else (0,):
        with forced(short=short):
            run(place)


def _options() -> dict[str, Options]:
    weight = _weight(300)
    return {
        "sum": {"reduction": "sum", "z_loss": 1e-2},
        "none": {"reduction": "none", "z_loss": 1e-2, "weight": weight},
        "ignore_index": {"ignore_index": 0},
        "weight": {"weight": weight, "z_loss": 1e-2},
        "strided-float64-weight": {"weight": _weight(600, "float64")[::2]},
        "strided-weight": {"weight": weight[::-1], "label_smoothing": 0.2},
        "smoothing": {"label_smoothing": 0.1},
        "all-smoothing": {"label_smoothing": 1.0},
        "softcap": {"softcap": 2.5},
        "loose-softcap": {"softcap": 1e6},
        "largest-softcap": {"softcap": 3.4e38},
        "scale": {"logit_scale": 0.0625},
        "negative-scale": {"logit_scale": -1.5},
        "n_items": {"n_items": 17, "z_loss": 1e-2, "weight": weight},
        "device-n_items": {"n_items": np.array(17)},
        "grad_output": {"grad_output": -2.5},
        "device-grad_output": {"grad_output": np.array(2.5, np.float16)},
    }


def _option(place: Place, options: Options) -> None:
    logits, labels = batch(5, 300)
    labels[2] = options.get("ignore_index", -100)
    check(place, (logits, labels), "float32", **options)


def _shape(place: Place, shape: tuple[int, ...], dtype: str, general: bool = False) -> None:
    options = _everything(shape[0], shape[-1]) if general else {}
    check(place, batch(*shape), dtype, **options)


def _as_other_gpu(place: Place, processor: str, vocabulary: int) -> None:
    with forced(processor=processor):
        _shape(place, (5, vocabulary), "bfloat16")
        _shape(place, (4, vocabulary), "float32", general=True)


def _case(name: str, run: Any, size: Size = "small", requires: str = "", **arguments: Any) -> Case:
    return Case(f"cross_entropy/{name}", partial(run, **arguments), size, tuple(requires.split()))


def cases() -> Iterator[Case]:
    for variant, dtype in product(_VARIANTS, FLOAT_TYPES):
        case = partial(_case, requires="cluster" * (variant == "cluster"), variant=variant)
        for kind, options in _kinds(dtype).items():
            yield case(f"{variant}-{dtype}-{kind}", _variant, dtype=dtype, options=options)
        size: Size = "small" if variant == "streaming" else "medium"
        yield case(f"{variant}-{dtype}-views", _views, size=size, dtype=dtype)
    yield _case("cluster-capped-long-slices", _capped_long_slices, requires="cluster")
    for name, options in _options().items():
        yield _case(name, partial(_as_short_and_long_rows, run=partial(_option, options=options)))
    for dtype in FLOAT_TYPES:
        yield _case(f"short-{dtype}", _short_rows, dtype=dtype)
        for kind, options in _kinds(dtype, 5, 1003).items():
            yield _case(f"tiles-{dtype}-{kind}", _tiles, knobs={}, dtype=dtype, options=options)
    for name, knobs in (("short", {"short": 1}), ("split", {"chunk_kib": 1})):
        yield _case(f"tiles-after-{name}", _tiles, knobs=knobs, dtype="bfloat16", options={})
    yield _case("counted-in-blocks", _counted_in_blocks)
    yield _case("short-guessed-upstream", _guessed_upstream, knobs={}, vocabulary=100)
    for variant, knobs in _VARIANTS.items():
        guessed = partial(_guessed_upstream, knobs=knobs, vocabulary=2703)
        yield _case(
            f"{variant}-guessed-upstream", guessed, requires="cluster" * (variant == "cluster")
        )
    for shape in [(0, 5), (3, 0, 5), (1,), (9, 1), (9, 7), (2, 3, 13), (3, 9001), (1100, 2)]:
        yield _case("x".join(map(str, shape)), _shape, shape=shape, dtype="bfloat16")
    for vocabulary, dtype in product(_MODEL_VOCABULARIES, FLOAT_TYPES):
        general = dtype == "float16"
        name, shape = f"5x{vocabulary}-{dtype}", (5, vocabulary)
        yield _case(name, _shape, "medium", shape=shape, dtype=dtype, general=general)
    for shape in [(300, 32001), (2, 1_500_001), (4_200_000, 2), (20_000, 1001), (2200, 4099)]:
        yield _case("x".join(map(str, shape)), _shape, "medium", shape=shape, dtype="bfloat16")
    for processor, vocabulary in product(_OTHER_GPUS, (50257, 262144)):
        name = f"{vocabulary}-as-{processor}"
        yield _case(
            name, _as_other_gpu, "medium", "dp4a", processor=processor, vocabulary=vocabulary
        )
    for name, run, size in cross_entropy_traps.TRAPS:
        both = partial(_as_short_and_long_rows, run=run)
        yield _case(name, both if size == "small" else run, size)

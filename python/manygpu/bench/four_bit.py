"""NF4 on bfloat16, beside bitsandbytes, the int4 kernels of Humming and PyTorch, and cuBLAS."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch
from torch.nn import functional

from manygpu.bench.ceilings import Ceilings
from manygpu.bench.result import Result, against_peers
from manygpu.bench.timing import REST_SECONDS, copies_past_l2, time_graph, time_host
from manygpu.ops._tuning import last_variant
from manygpu.ops.four_bit import Weight4bit, dequantize_4bit, linear_4bit, quantize_4bit

_SHAPES = ((4096, 4096), (14336, 4096), (4096, 14336), (28672, 8192))
_SMALL_SHAPES = ((4864, 896), (896, 4864), (1024, 4096), (576, 576))
_FEW_TOKENS = (1, 4, 16, 32, 64)
_MANY_TOKENS = (128, 256, 512, 2048)
_COMPUTE_BOUND_TOKENS = 512  # from here on a longer graph would hit the power limit
_MOST_COPIES = 96  # a tiny weight may stay in the cache
_BLOCK_SIZE = 64
_FORMATS: dict[str, dict[str, Any]] = {
    "": {},
    ", nested": {"nested": True},
    ", blocks of 128": {"block_size": 128},
}

Layer = Callable[[torch.Tensor], torch.Tensor]
Counts = tuple[int, ...]


def _case(rows: int, depth: int, nested: bool) -> str:
    return f"{rows} x {depth}{', nested' * nested}"


def _random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _bitsandbytes(q: Weight4bit) -> Layer:
    bitsandbytes = import_module("bitsandbytes")
    arrays = q.state_dict()
    packed = arrays.pop("weight")
    state = bitsandbytes.functional.QuantState.from_dict(arrays, packed.device)
    return lambda x: bitsandbytes.matmul_4bit(x, packed, state)


def _int4(rows: int, depth: int) -> Layer:
    nibbles = torch.randint(256, (rows, depth // 2), device="cuda", dtype=torch.uint8)
    packed = torch._convert_weight_to_int4pack(nibbles, 8)
    scales = _random(depth // _BLOCK_SIZE, rows, 2)
    return lambda x: torch._weight_int4pack_mm(x, packed, _BLOCK_SIZE, scales)


def _humming(rows: int, depth: int) -> Layer:
    """It has no NF4, and repacks its weights. int4 in groups of 64 is the nearest work."""
    layer = import_module("humming.layer").HummingLayer(
        shape_n=rows,
        shape_k=depth,
        weight_config={"dtype": "int4", "group_size": _BLOCK_SIZE},
        torch_dtype=torch.bfloat16,
    )
    layer.cuda().load_from_unquantized(_random(rows, depth))
    layer.transform()
    return partial(layer)


def _copies(weight_bytes: int) -> range:
    return range(min(copies_past_l2(weight_bytes), _MOST_COPIES))


def _layers(weights: list[Weight4bit]) -> dict[str, list[Layer]]:
    layers: dict[str, list[Layer]] = {"manygpu": [partial(linear_4bit, q=q) for q in weights]}
    if find_spec("bitsandbytes"):
        layers["bnb"] = [_bitsandbytes(q) for q in weights]
    return layers


def _time(layers: list[Layer], x: torch.Tensor) -> float:
    time.sleep(REST_SECONDS if len(x) >= _MANY_TOKENS[0] else 0)
    launches = 2 if len(x) >= _COMPUTE_BOUND_TOKENS else 12
    return time_graph([partial(layer, x) for layer in layers], launches)


def _errors(case: str, q: Weight4bit) -> Result:
    """Our RMS error over bitsandbytes', against float64 on the unrounded dequantised weight."""
    exact = dequantize_4bit(replace(q, dtype="float32")).double()
    figures = {}
    for tokens in (1, 4, 16, 64, 512):
        x = _random(tokens, q.shape[1])
        expected = x.double() @ exact.T
        ours, theirs = ((y - expected).norm() for y in (linear_4bit(x, q), _bitsandbytes(q)(x)))
        figures[f"M={tokens}"] = float(ours / theirs)
    return Result("4-bit linear, error over bnb's", case, figures)


def _host_cost(rows: int, depth: int, nested: bool) -> Iterator[Result]:
    layers = _layers([quantize_4bit(_random(rows, depth), nested=nested)])
    for tokens in (1, 16, 64):
        x = _random(tokens, depth)
        ours, *theirs = time_host([partial(each[0], x) for each in layers.values()])
        figures = against_peers(ours, dict(zip(["bnb"], theirs, strict=False)))
        case = f"{_case(rows, depth, nested)}, M={tokens}"
        yield Result("4-bit linear, host cost of a call", case, figures)


def _other_formats(rows: int, depth: int, counts: Counts) -> dict[int, dict[str, float]]:
    dense: list[Layer] = [
        partial(functional.linear, weight=_random(rows, depth)) for _ in _copies(2 * rows * depth)
    ]
    times = {tokens: {"cuBLAS": _time(dense, _random(tokens, depth))} for tokens in counts}
    has_int4 = torch.version.cuda and torch.cuda.get_device_capability() >= (8, 0)
    if not has_int4 or (rows, depth) not in _SHAPES:
        return times
    if 1 in counts:
        int4 = [_int4(rows, depth) for _ in _copies(rows * depth // 2)]
        times[1]["int4"] = _time(int4, _random(1, depth))
    if find_spec("humming"):
        humming = [_humming(rows, depth) for _ in _copies(rows * depth // 2)]
        for tokens in counts:
            times[tokens]["Humming"] = _time(humming, _random(tokens, depth))
    return times


def _shape(rows: int, depth: int, counts: Counts, ceilings: Ceilings) -> Iterator[Result]:
    others = _other_formats(rows, depth, counts)
    copies = _copies(rows * depth // 2)
    for note, settings in _FORMATS.items():
        weights = [quantize_4bit(_random(rows, depth), **settings) for _ in copies]
        size = weights[0].packed.nbytes + weights[0].absmax.nbytes
        layers = _layers(weights)
        for tokens in counts:
            x = _random(tokens, depth)
            times = {name: _time(each, x) for name, each in layers.items()}
            ours = times.pop("manygpu")
            figures = against_peers(ours, times | others[tokens])
            if tokens == 1:
                figures["% of read"] = 100 * size / ours / ceilings.read
            case = f"{rows} x {depth}{note}, M={tokens}"
            yield Result("4-bit linear", case, figures, last_variant())


def on_gpu(ceilings: Ceilings) -> Iterator[Result]:
    for nested in (False, True):
        yield from _host_cost(*_SHAPES[1], nested)
    # Large products come last: they lower the card's clock for whatever is timed next.
    for counts, (rows, depth) in product((_FEW_TOKENS, _MANY_TOKENS), _SMALL_SHAPES + _SHAPES):
        yield from _shape(rows, depth, counts, ceilings)
    if find_spec("bitsandbytes"):
        for (rows, depth), nested in product(_SHAPES, (False, True)):
            q = quantize_4bit(_random(rows, depth), nested=nested)
            yield _errors(_case(rows, depth, nested), q)

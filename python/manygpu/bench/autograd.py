"""The losses of manygpu.torch, forward and backward, with an upstream gradient other than 1."""

from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from statistics import median

import torch
from torch.nn import functional

from manygpu.bench.ceilings import Ceilings
from manygpu.bench.cross_entropy import SHAPES, Loss, loss_peers, random_batch
from manygpu.bench.result import Result, against_peers
from manygpu.bench.timing import Call, time_events, time_graph
from manygpu.torch import cross_entropy, linear_cross_entropy

_WIDTH = 4096  # of Llama's hidden state at 7 and 8 billion parameters
_ROUNDS = 3
_LOSS_SCALE = 1024

Fused = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def _step(loss: Loss | Fused, *inputs: torch.Tensor, upstream: float = 0.3) -> Call:
    leaves = [each for each in inputs if each.requires_grad]
    with torch.no_grad():
        seed = torch.full_like(loss(*inputs), upstream)
    return lambda: torch.autograd.grad(loss(*inputs), leaves, seed)


def _in_turns(steps: dict[str, list[Call]], samples: int) -> dict[str, float]:
    """The host's speed drifts, and the card's clock falls under load."""
    rounds = [[time_events(calls, samples) for calls in steps.values()] for _ in range(_ROUNDS)]
    times = dict(zip(steps, map(median, zip(*rounds, strict=True)), strict=True))
    return against_peers(times.pop("manygpu"), times)


def _peak_mib(call: Call) -> float:
    """What is asked of the allocator; what it hands out depends on what it has cached."""
    torch.cuda.reset_peak_memory_stats()
    before: int = torch.cuda.memory_stats()["requested_bytes.all.current"]
    call()
    peak: int = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    return (peak - before) / 2**20


def _loss(rows: int, vocabulary: int, losses: dict[str, Loss]) -> Iterator[Result]:
    batches = [random_batch(rows, vocabulary, "cuda") for _ in range(2)]
    steps = {
        name: [_step(loss, logits.clone().requires_grad_(), labels) for logits, labels in batches]
        for name, loss in losses.items()
    }
    case = f"{rows} x {vocabulary}"
    yield Result("cross_entropy through autograd", case, _in_turns(steps, samples=100))
    times = {name: time_graph(calls) for name, calls in steps.items() if name != "Liger"}
    figures = against_peers(times.pop("manygpu"), times)
    yield Result("cross_entropy through autograd, in a graph", case, figures)


def _fused_losses() -> dict[str, Fused]:
    losses: dict[str, Fused] = {"manygpu": linear_cross_entropy}
    if find_spec("liger_kernel"):
        liger = import_module("liger_kernel.transformers.functional")
        losses["Liger"] = liger.liger_fused_linear_cross_entropy
    losses["eager"] = lambda x, w, labels: functional.cross_entropy(functional.linear(x, w), labels)
    return losses


def _fused(rows: int, vocabulary: int) -> Iterator[Result]:
    x, _ = random_batch(rows, _WIDTH, "cuda")
    w = random_batch(vocabulary, _WIDTH, "cuda")[0].mul_(_WIDTH**-0.5)
    labels = torch.randint(vocabulary, (rows,), device="cuda")
    # Liger has a short cut for an upstream gradient of exactly 1.
    for note, trains, upstream, dtype in (
        ("", True, 0.3, x.dtype),
        (", upstream 1", True, 1, x.dtype),
        (", frozen", False, 0.3, x.dtype),
        (", float16", True, _LOSS_SCALE, torch.float16),
    ):
        hidden, weight = x.detach().to(dtype), w.detach().to(dtype)
        inputs = (hidden.requires_grad_(), weight.requires_grad_(trains), labels)
        steps = {
            name: [_step(loss, *inputs, upstream=upstream)]
            for name, loss in _fused_losses().items()
        }
        figures = _in_turns(steps, samples=3)
        figures |= {f"{name} MiB": _peak_mib(calls[0]) for name, calls in steps.items()}
        yield Result("linear_cross_entropy", f"{rows} x {vocabulary}{note}", figures)


def on_gpu(ceilings: Ceilings) -> Iterator[Result]:
    losses: dict[str, Loss] = {"manygpu": cross_entropy, **loss_peers()}
    for shape in SHAPES:
        yield from _loss(*shape, losses)
    for shape in SHAPES:
        yield from _fused(*shape)

"""Greedy decoding of a Llama-shaped model, in tokens a second: python benchmarks/llama_decoding.py

It needs a GPU with 40 GB, and transformers. It prints JSON.
"""

import copy
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from llama_models import VOCABULARY, bitsandbytes_twin, llama, report
from transformers import StaticCache

from manygpu.torch import quantize_model

PROMPT = 128
TOKENS = 16  # in each round
ROUNDS = 5

Step = Callable[[], object]


def eager(model: Any, prompt: torch.Tensor) -> Step:
    # With a growing cache, whichever model came first would pay cuDNN's plan for each length.
    cache = StaticCache(model.config, max_cache_len=2 * PROMPT)
    token = model(prompt, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)
    return lambda: token.copy_(model(token, past_key_values=cache).logits.argmax(-1))


def graphed(model: Any, prompt: torch.Tensor) -> Step:
    step = eager(model, prompt)
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # `step` owns the memory that the graph uses


def seconds(step: Step) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(TOKENS):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / TOKENS


@torch.no_grad()
def main() -> None:
    dense = llama("8B", torch.bfloat16).eval()
    ours = quantize_model(copy.deepcopy(dense), nested=True)
    models = {"manygpu": ours, "bitsandbytes": bitsandbytes_twin(ours), "bfloat16": dense}
    models = {name: model for name, model in models.items() if model is not None}
    results = {}
    for batch in (1, 16):
        prompt = torch.randint(VOCABULARY, (batch, PROMPT), device="cuda")
        for mode, prepare in (("eager", eager), ("CUDA graph", graphed)):
            steps = [prepare(model, prompt) for model in models.values()]
            # They take turns, since the host's speed drifts. The first round warms up.
            rounds = [list(map(seconds, steps)) for _ in range(1 + ROUNDS)][1:]
            rates = [batch / median(times) for times in zip(*rounds, strict=True)]
            results[f"batch {batch}, {mode}"] = dict(zip(models, rates, strict=True))
    report({"tokens a second": results})


if __name__ == "__main__":
    main()

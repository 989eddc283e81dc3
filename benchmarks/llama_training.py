"""Trains a Llama-shaped model with each loss, and with LoRA: python benchmarks/llama_training.py

It needs a GPU with 60 GB, transformers and peft. It prints JSON, and fails if a curve strays.
"""

import copy
import sys
import time
from collections.abc import Callable
from functools import cache
from statistics import median
from typing import Any

import torch
from llama_models import VOCABULARY, bitsandbytes_twin, llama, report
from peft import LoraConfig, get_peft_model

from manygpu.torch import causal_lm_loss, dequantize_model, linear_cross_entropy, quantize_model

STEPS = 100
BATCH = (4, 1024)
WARM_UP_STEPS = 20
LARGEST_GAP = 0.002  # between two curves at any step, as a share of the reference's whole fall

Loss = Callable[[Any, torch.Tensor], torch.Tensor]


@cache  # the sampler does not repeat exactly
def batches() -> torch.Tensor:
    """Text that can be learnt: Zipf's frequencies, and every other token follows from the last."""
    generator = torch.Generator("cuda").manual_seed(0)
    frequencies = 1 / torch.arange(1, VOCABULARY + 1, device="cuda")
    count = STEPS * BATCH[0] * BATCH[1]
    tokens = torch.multinomial(frequencies, count, True, generator=generator).view(STEPS, *BATCH)
    tokens[..., 1::2] = (tokens[..., ::2] * 7 + 1) % VOCABULARY
    return tokens


def own_loss(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    return model(tokens, labels=tokens, use_cache=False).loss


def fused_loss(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    hidden = model.model(tokens, use_cache=False).last_hidden_state
    labels = torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=-100)
    return linear_cross_entropy(hidden, model.lm_head.weight, labels)


def train(model: Any, loss_of: Loss, rate: float) -> dict[str, Any]:
    trained = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 0.05, total_iters=WARM_UP_STEPS)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    losses, seconds = [], []
    for tokens in batches():
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(model, tokens)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    peak = (torch.cuda.max_memory_allocated() - before) / 2**30
    return {"ms a step": 1e3 * median(seconds), "GiB over the weights": peak, "losses": losses}


def whole_model() -> dict[str, Any]:
    def run(loss_of: Loss, loss_function: Any = None) -> dict[str, Any]:
        model = llama("1B", torch.float32)
        model.loss_function = loss_function or model.loss_function
        return train(model, loss_of, 2e-5)  # at 1e-4 the loss has spikes, which fall by chance

    return {
        "PyTorch": run(own_loss),
        "PyTorch again": run(own_loss),
        "causal_lm_loss": run(own_loss, causal_lm_loss),
        "linear_cross_entropy": run(fused_loss),
    }


def lora() -> dict[str, Any]:
    ours = quantize_model(llama("1B", torch.bfloat16), nested=True)
    models = {
        "PyTorch": dequantize_model(copy.deepcopy(ours)),
        "bitsandbytes": bitsandbytes_twin(ours),
        "Linear4bit": ours,
    }
    runs = {}
    for name, model in models.items():
        if model is not None:
            torch.manual_seed(0)
            config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
            runs[name] = train(get_peft_model(model, config), own_loss, 2e-4)
    return runs


def main() -> None:
    results = {"whole model": whole_model(), "LoRA": lora()}
    strays = []
    for title, runs in results.items():
        reference = runs["PyTorch"]["losses"]
        for name, run in runs.items():
            gaps = (torch.tensor(run["losses"]) - torch.tensor(reference)).abs()
            run["largest gap"] = gaps.max().item()
            if not run["largest gap"] < LARGEST_GAP * (reference[0] - reference[-1]):
                strays.append(f"{title}, {name}")
    report(results)
    if strays:
        sys.exit(f"these curves stray from PyTorch's: {'; '.join(strays)}")


if __name__ == "__main__":
    main()

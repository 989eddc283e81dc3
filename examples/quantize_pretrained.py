"""Quantises a pretrained model to NF4, and compares its perplexity with bitsandbytes', on the CPU.

pip install transformers accelerate bitsandbytes
python examples/quantize_pretrained.py [--model NAME_OR_FOLDER] [--text FILE]
"""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from manygpu.torch import causal_lm_loss, quantize_model

WINDOW = 256
TOLERANCE = 0.001


@torch.no_grad()
def perplexity(model: Any, windows: list[torch.Tensor]) -> float:
    predicted = sum(window.shape[1] - 1 for window in windows)
    losses = [causal_lm_loss(model(it).logits, it, num_items_in_batch=predicted) for it in windows]
    return float(torch.stack(losses).sum().exp())


def measure(name: str, model: Any, windows: list[torch.Tensor]) -> float:
    megabytes = sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6
    if model.config.tie_word_embeddings:
        megabytes -= model.get_input_embeddings().weight.nbytes / 1e6
    result = perplexity(model, windows)
    print(f"{name:14}{result:12.4f}{megabytes:8.0f}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, help="by default, a chapter of Python's manual")
    parser.add_argument("--tokens", type=int, default=1024, help="how much of the text to score")
    arguments = parser.parse_args()

    text = arguments.text.read_text() if arguments.text else topics["execmodel"]
    tokens = AutoTokenizer.from_pretrained(arguments.model)(text, return_tensors="pt").input_ids
    windows = list(tokens[:, : arguments.tokens].split(WINDOW, dim=1))
    if windows[0].shape[1] < 2:
        parser.error("a perplexity needs at least two tokens")

    print(f"{'weights':14}{'perplexity':>12}{'MB':>8}")
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    measure("float32", model, windows)
    ours = measure("manygpu", quantize_model(model), windows)

    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    with torch.compiler.set_stance("force_eager"):  # bitsandbytes would compile its CPU code
        model = AutoModelForCausalLM.from_pretrained(
            arguments.model, dtype=torch.float32, quantization_config=config, device_map="cpu"
        )
        for module in model.modules():
            if hasattr(module, "support_avx512bf16_for_cpu"):
                module.support_avx512bf16_for_cpu = False  # that path rounds to bfloat16
        theirs = measure("bitsandbytes", model, windows)
    if not abs(ours / theirs - 1) <= TOLERANCE:
        sys.exit(f"the two differ by more than {TOLERANCE:.1%}")


if __name__ == "__main__":
    main()

"""Llama-shaped transformers models with random weights, for the two benchmarks beside this."""

import copy
import json
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from manygpu.torch import Linear4bit

# Llama 3.2 1B and Llama 3 8B: width, inner width, layers, and whether the head is tied.
_SIZES = {"1B": (2048, 8192, 16, True), "8B": (4096, 14336, 32, False)}
VOCABULARY = 128256


def llama(size: str, dtype: torch.dtype) -> Any:
    width, inner, layers, tied = _SIZES[size]
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=tied,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=dtype)


def bitsandbytes_twin(model: Any) -> Any:
    """A copy whose 4-bit layers are bitsandbytes', with the same bytes. None if it is missing."""
    if not find_spec("bitsandbytes"):
        return None
    import bitsandbytes

    twin = copy.deepcopy(model)
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, Linear4bit):
            theirs = bitsandbytes.nn.Linear4bit(
                layer.in_features, layer.out_features, False, torch.bfloat16, device="meta"
            )
            state = layer.state_dict()
            theirs.weight = bitsandbytes.nn.Params4bit.from_prequantized(
                state.pop("weight"), state, device="cuda", module=theirs
            )
            twin.set_submodule(name, theirs.train(layer.training))
    twin.is_loaded_in_4bit = True  # PEFT then picks its layers for bitsandbytes
    return twin


def report(results: dict[str, Any]) -> None:
    names = ("torch", "transformers", "peft", "bitsandbytes")
    versions = {name: version(name) for name in names if find_spec(name)}
    print(json.dumps({"card": torch.cuda.get_device_name(), "versions": versions, **results}))

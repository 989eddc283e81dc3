"""Ways to come by a Weight4bit in the one form that Linear4bit holds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from manygpu.ops.four_bit import Weight4bit, quantize_4bit
from manygpu.ops.four_bit.weight import QuantType


def quantized(w: Tensor, quant_type: QuantType, block_size: int, nested: bool) -> Weight4bit:
    """As `quantize_4bit`, and on the meta device too."""
    settings: dict[str, Any] = {"quant_type": quant_type, "block_size": block_size}
    if not w.is_meta:
        return quantize_4bit(w.detach(), nested=nested, **settings)
    sample = quantize_4bit(torch.ones(1, dtype=w.dtype, device="cpu"), nested=nested, **settings)
    sample, blocks = sample.to("meta"), -(-w.numel() // block_size)
    groups = -(-blocks // len(sample.nested_quant_map)) if nested else 0
    return replace(
        sample,
        shape=tuple(w.shape),
        packed=sample.packed.new_empty((w.numel() + 1) // 2, 1),
        absmax=sample.absmax.new_empty(blocks),
        nested_absmax=sample.nested_absmax.new_empty(groups) if nested else None,
    )


def normalized(q: Weight4bit) -> Weight4bit:
    """With bytes whatever the `quant_storage`, which a cast would spoil, and a tensor offset."""
    if not isinstance(q, Weight4bit) or not isinstance(q.packed, Tensor):
        raise TypeError("q must be a Weight4bit of PyTorch tensors")
    if len(q.shape) != 2:
        raise ValueError(f"q has shape {list(q.shape)}; a linear layer's weight must be [N, K]")
    offset = q.nested_offset
    if isinstance(offset, float):
        offset = q.nested_absmax.new_full((), offset)
    packed = q.packed.detach().reshape(-1).view(torch.uint8).view(-1, 1)
    return replace(q, packed=packed, nested_offset=offset)


def keys_of(q: Weight4bit) -> list[str]:
    names = ["absmax", "quant_map", f"quant_state.bitsandbytes__{q.quant_type}"]
    names += ["nested_absmax", "nested_quant_map"] * q.nested
    return ["weight", *(f"weight.{name}" for name in names)]


def stored(state: Mapping[str, Any], prefix: str, like: Weight4bit) -> Weight4bit:
    """The checkpoint's weight. An unquantised one is given the format of `like`."""
    key = prefix + "weight"
    w = state.get(key)
    has_scales = any(name.startswith(key + ".") for name in state)
    if isinstance(w, Tensor) and w.is_floating_point() and not has_scales:
        _require_shape(tuple(w.shape), like)
        return quantized(w, like.quant_type, like.block_size, like.nested)
    q = Weight4bit.from_state_dict(state, prefix)
    _require_shape(q.shape, like)
    return normalized(q)


def _require_shape(shape: tuple[int, ...], like: Weight4bit) -> None:
    if shape != like.shape:
        raise ValueError(
            f"size mismatch: the checkpoint's is {list(shape)} and the layer's {list(like.shape)}"
        )

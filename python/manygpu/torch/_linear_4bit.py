from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from manygpu.ops.four_bit import Weight4bit, dequantize_4bit
from manygpu.ops.four_bit.weight import QuantType
from manygpu.torch import _weights
from manygpu.torch._linear_4bit_operator import linear_4bit_operator
from manygpu.torch._operators import autocast_dtype
from manygpu.torch._packed import PackedWeight

_SCALES = ("absmax", "nested_absmax", "nested_quant_map", "nested_offset")


class Linear4bit(nn.Linear):
    """A linear layer with a frozen 4-bit weight, whose state dict is bitsandbytes'.

    The product is taken in autocast's dtype, or else in `compute_dtype`, or else in the input's.
    Gradients go to the input and the bias.
    """

    weight: Tensor
    bias: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        quant_type: QuantType = "nf4",
        block_size: int = 64,
        nested: bool = False,
        compute_dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.compute_dtype = compute_dtype
        self._hold(_weights.quantized(self.weight, quant_type, block_size, nested))

    @classmethod
    def from_weight(cls, q: Weight4bit, bias: Tensor | None = None) -> "Linear4bit":
        """A layer that shares the tensors of `q`, and `bias`."""
        q = _weights.normalized(q)
        layer = cls(q.shape[1], q.shape[0], bias=False, device="meta", dtype=torch.float32)
        layer._hold(q)
        if bias is not None:
            layer.bias = bias if isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        return layer

    @property
    def weight_4bit(self) -> Weight4bit:
        """The weight as manygpu's functions take it, sharing this layer's tensors."""
        return Weight4bit(
            packed=self.weight.detach(),
            shape=(self.out_features, self.in_features),
            dtype=self._source_dtype,
            quant_type=self.quant_type,
            block_size=self.block_size,
            **{name: getattr(self, name) for name in _SCALES},
        )

    def forward(self, input: Tensor) -> Tensor:
        dtype = autocast_dtype(input)
        if dtype is not None:
            return self._product(input.to(dtype))
        if self.compute_dtype is None or not input.is_floating_point():
            return self._product(input)
        return self._product(input.to(self.compute_dtype)).to(input.dtype)

    def _product(self, x: Tensor) -> Tensor:
        # `Module.__getattr__` would cost a decoding call more than all the rest of this.
        parameters, scales = self._parameters, self._buffers
        try:
            weight, bias = parameters["weight"], parameters["bias"]
        except KeyError:  # DataParallel's replicas and pruned layers hold plain attributes
            weight, bias = self.weight, self.bias
        try:
            return linear_4bit_operator(
                x,
                bias,
                weight,
                scales["absmax"],
                scales["nested_absmax"],
                scales["nested_quant_map"],
                scales["nested_offset"],
                (self.out_features, self.in_features),
                self.quant_type,
                self.block_size,
                False,
            )
        except TypeError as error:
            if x.dtype == torch.uint8:
                raise TypeError(
                    "the input of a Linear4bit has dtype uint8. If the model casts it to the "
                    "weight's dtype, as T5 does for 'wo', name the layer in quantize_model's skip"
                ) from error
            if self.weight.is_meta:
                raise TypeError(
                    "this Linear4bit is on the meta device; load a state dict with assign=True"
                ) from error
            raise

    def extra_repr(self) -> str:
        nested = self.nested_absmax is not None
        settings = f"quant_type={self.quant_type!r}, block_size={self.block_size}, {nested=}"
        return f"{super().extra_repr()}, {settings}"

    def _hold(self, q: Weight4bit) -> None:
        self.weight = PackedWeight(q.packed)
        self.quant_type, self.block_size, self._source_dtype = q.quant_type, q.block_size, q.dtype
        for name in _SCALES:
            self.register_buffer(name, getattr(q, name), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Moves reach the weight and its scales, and casts do not."""
        quantized = [self.weight, *(getattr(self, name) for name in _SCALES)]

        def keeping_dtypes(tensor: Tensor) -> Tensor:
            if not any(tensor is each for each in quantized):
                return fn(tensor)
            result = fn(tensor.detach())
            return result if result.dtype == tensor.dtype else tensor.detach().to(result.device)

        super()._apply(keeping_dtypes, recurse)
        if not isinstance(self.weight, PackedWeight):
            self.weight = PackedWeight(self.weight)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        q = self.weight_4bit
        if q.packed.is_meta:
            q = replace(q, nested_offset=0.0)
        for key, tensor in q.state_dict().items():
            destination.setdefault(prefix + key, tensor)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """The layer takes on a 4-bit checkpoint's format, and quantises any other to its own."""
        key = prefix + "weight"
        others = dict(state_dict)
        if any(name == key or name.startswith(key + ".") for name in state_dict):
            assign = local_metadata.get("assign_to_params_buffers", False)
            try:
                self._load(_weights.stored(state_dict, prefix, self.weight_4bit), assign)
            except (TypeError, ValueError) as error:
                error_msgs.append(f"While loading {key!r}: {error}")
                return
            for name in _weights.keys_of(self.weight_4bit):
                others.pop(prefix + name, None)
            others[key] = self.weight  # which leaves the bias, and hooks, to PyTorch
        super()._load_from_state_dict(
            others, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def _load(self, q: Weight4bit, assign: bool) -> None:
        if assign:
            self._hold(q)
            return
        if self.weight.is_meta:
            raise ValueError("the layer is on the meta device; pass assign=True")
        # Into the same memory where it fits, which captured graphs and tied layers point to.
        self.weight.copy_(q.packed)
        self.quant_type, self.block_size, self._source_dtype = q.quant_type, q.block_size, q.dtype
        for name in _SCALES:
            old, new = getattr(self, name), getattr(q, name)
            if new is None:
                setattr(self, name, None)
            elif old is not None and (old.shape, old.dtype) == (new.shape, new.dtype):
                old.copy_(new)
            else:
                # A load in inference mode must not leave scales that later loads cannot write.
                with torch.inference_mode(self.weight.is_inference()):
                    setattr(self, name, new.to(self.weight.device, copy=True))


def dequantized(layer: Linear4bit, dtype: torch.dtype | None) -> Tensor:
    q = layer.weight_4bit
    return dequantize_4bit(q if dtype is None else replace(q, dtype=str(dtype).split(".")[-1]))

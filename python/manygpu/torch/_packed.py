from typing import Any

import torch
from torch import Tensor, nn

_ARITHMETIC = frozenset(
    spelling.format(name)
    for name in ("add", "sub", "mul", "div", "truediv", "matmul", "mm", "addmm", "linear")
    for spelling in ("{}", "{}_", "__{}__", "__i{}__", "__r{}__")
)


class PackedWeight(nn.Parameter):
    """A 4-bit weight's bytes. Code that takes them for numbers, as a merge does, is told so."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        with torch.inference_mode(data.is_inference()):
            return Tensor._make_subclass(cls, data.detach(), False)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return PackedWeight, (self.detach(),)

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _ARITHMETIC:
            raise RuntimeError(
                f"{name} was given the weight of a Linear4bit, which is packed 4-bit codes. To "
                "merge an adapter, call manygpu.torch.dequantize_model(model) first. If a module "
                "reads this weight itself, name the layer in quantize_model's skip"
            )
        if name == "requires_grad_" and (kwargs or {}).get("requires_grad", all(args[1:])):
            raise RuntimeError(
                "the weight of a Linear4bit cannot require gradients. To train a layer, such as a "
                "classifier's head, name it in quantize_model's skip"
            )
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
        # A merge works on `weight.data`, or on a clone of that.
        is_same = name == "clone" or (name == "__get__" and func.__self__.__name__ == "data")
        return PackedWeight(result) if is_same else result

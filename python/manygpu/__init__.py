"""manylinux for GPUs: architecture queries, and kernels for NVIDIA, AMD and the CPU."""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False  # `typing` alone would triple the import time
if TYPE_CHECKING:
    from manygpu.arch import Target as Target
    from manygpu.arch import compatibility as compatibility
    from manygpu.arch import compiled_targets as compiled_targets
    from manygpu.arch import devices as devices
    from manygpu.arch import infer_device as infer_device
    from manygpu.arch import infer_device_arch as infer_device_arch
    from manygpu.arch import parse_targets as parse_targets
    from manygpu.ops.cross_entropy import cross_entropy as cross_entropy
    from manygpu.ops.cross_entropy import cross_entropy_with_grad as cross_entropy_with_grad
    from manygpu.ops.four_bit import Weight4bit as Weight4bit
    from manygpu.ops.four_bit import dequantize_4bit as dequantize_4bit
    from manygpu.ops.four_bit import linear_4bit as linear_4bit
    from manygpu.ops.four_bit import quantize_4bit as quantize_4bit
    from manygpu.ops.int8_matmul import int8_matmul as int8_matmul
    from manygpu.ops.minmax_relu import max_relu as max_relu
    from manygpu.ops.minmax_relu import min_relu as min_relu

# Names load on first use, so the tool works from a checkout that has no compiled module.
_HOMES = {
    "Target": "arch",
    "compatibility": "arch",
    "compiled_targets": "arch",
    "devices": "arch",
    "infer_device": "arch",
    "infer_device_arch": "arch",
    "parse_targets": "arch",
    "cross_entropy": "ops.cross_entropy",
    "cross_entropy_with_grad": "ops.cross_entropy",
    "Weight4bit": "ops.four_bit",
    "dequantize_4bit": "ops.four_bit",
    "linear_4bit": "ops.four_bit",
    "quantize_4bit": "ops.four_bit",
    "int8_matmul": "ops.int8_matmul",
    "max_relu": "ops.minmax_relu",
    "min_relu": "ops.minmax_relu",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    value: object
    if name == "__version__":
        value = import_module("importlib.metadata").version("manygpu")
    elif name in _HOMES:
        value = getattr(import_module(f"manygpu.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'manygpu' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

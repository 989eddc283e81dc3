"""GPU architectures: their names, what each can do, and which code runs where."""

from manygpu.arch.compatible import compatibility
from manygpu.arch.labels import infer_device, infer_device_arch
from manygpu.arch.native import compiled_targets, devices
from manygpu.arch.target import Target, parse_targets

__all__ = [
    "Target",
    "compatibility",
    "compiled_targets",
    "devices",
    "infer_device",
    "infer_device_arch",
    "parse_targets",
]

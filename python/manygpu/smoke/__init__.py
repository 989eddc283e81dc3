"""Runs an installed project's cases on the CPU, on GPUs and on the emulator."""

from manygpu.smoke.result import SmokeResult
from manygpu.smoke.runner import run_smoke, run_under_qemu

__all__ = ["SmokeResult", "run_smoke", "run_under_qemu"]

"""Times the emulator on one core, and on all: python benchmarks/emulator.py [--baseline PYTHON]

PYTHON has another version of manygpu[build] installed, which then runs the same machine code.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from manygpu.arch import Target

TARGETS = ("gfx942", "gfx1151")
KERNELS = ("stream", "tiled_product", "softmax", "hashing", "matrix_cores")
BLOCKS, THREADS, FLOATS = 256, 256, 1 << 20
REPEATS = 5
ROUNDS = 8  # the columns take turns, since a shared host is slow for seconds at a time
ALL_CORES = "on, all cores"


def open_runtime(target: str, column: str) -> tuple[ctypes.CDLL, Callable[[], str | None]]:
    """The HIP runtime, and a function that gives its last fault."""
    if column == ALL_CORES:  # an Emulator has one thread, so this runs under `manygpu emulate`
        return ctypes.CDLL(None), lambda: None  # that command fails on a fault
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    options = {"checks": ()} if column == "checkers off" else {}
    # A baseline from before `manygpu emulate` has the class in another package.
    package = "manygpu.emulator" if find_spec("manygpu.emulator") else "manygpu.verify.emulator"
    emulator = import_module(package).Emulator(Target.parse(target), lambda _: None, **options)
    return emulator.runtime, emulator.take_fault


def measure(target: str, code: bytes, column: str) -> list[float]:
    """Millions of wave instructions a second, in each kernel's best launch."""
    runtime, take_fault = open_runtime(target, column)
    values = np.random.default_rng(0).random(FLOATS, np.float32)
    executed = runtime.manygpu_emulator_executed
    executed.restype = ctypes.c_uint64
    module, function, *arrays = (ctypes.c_void_p() for _ in range(4))
    for array in arrays:
        runtime.hipMalloc(ctypes.byref(array), ctypes.c_size_t(values.nbytes))
        ctypes.memmove(array, values.ctypes.data, values.nbytes)
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, arrays))
    runtime.hipModuleLoadData(ctypes.byref(module), code)

    def launch() -> float:
        before, start = executed(), time.perf_counter()
        runtime.hipModuleLaunchKernel(
            function, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, arguments, None
        )
        seconds = time.perf_counter() - start
        if fault := take_fault():
            sys.exit(fault)
        return (executed() - before) / seconds / 1e6

    speeds = []
    for kernel in KERNELS:
        runtime.hipModuleGetFunction(ctypes.byref(function), module, kernel.encode())
        speeds.append(max(launch() for _ in range(REPEATS)))
    return speeds


def compare(target: str, baseline: str | None, folder: Path) -> None:
    from manygpu.emulator.compiling import compile_program  # the baseline may not have it

    source = Path(__file__).with_name("emulator_kernels.hip")
    flags = ["--cuda-device-only", "--no-gpu-bundle-output", "-c", "-g0"]
    code = compile_program(source, Target.parse(target), flags, folder, print)
    runs = {name: [sys.executable] for name in ("checkers off", "checkers on")}
    runs[ALL_CORES] = [
        sys.executable,
        "-m",
        "manygpu",
        "emulate",
        "--target",
        target,
        sys.executable,
    ]
    runs |= {"baseline": [baseline]} if baseline else {}
    commands = [
        [*python, __file__, "--measure", target, code, name] for name, python in runs.items()
    ]
    rounds = [
        [json.loads(subprocess.check_output(each)) for each in commands] for _ in range(ROUNDS)
    ]
    columns = np.max(rounds, axis=0)
    print(f"\n{target:16}", *(f"{name:>14}" for name in runs))
    means = ("geometric mean", *map(statistics.geometric_mean, columns))
    for name, *speeds in [*zip(KERNELS, *columns, strict=True), means]:
        print(f"{name:16}", *(f"{speed:14.1f}" for speed in speeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", metavar="PYTHON")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        target, path, column = arguments.measure
        print(json.dumps(measure(target, Path(path).read_bytes(), column)))
        return
    print("Millions of wave instructions a second")
    with tempfile.TemporaryDirectory() as folder:
        for target in TARGETS:
            compare(target, arguments.baseline, Path(folder))


if __name__ == "__main__":
    main()

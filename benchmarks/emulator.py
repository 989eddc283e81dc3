"""Times the emulator on one core, and on all: python benchmarks/emulator.py [--baseline PYTHON]

PYTHON has another version of manygpu installed, which then runs the same machine code.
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
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from manygpu.arch import Target

TARGETS = ("gfx942", "gfx1151")
KERNELS = ("stream", "tiled_product", "softmax", "hashing", "matrix_cores")
BLOCKS, THREADS, FLOATS = 256, 256, 1 << 20
REPEATS = 5


def measure(target: str, code: bytes, column: str) -> list[float]:
    """Millions of wave instructions a second, in each kernel's best launch."""
    options = {"checks": ()} if column == "checkers off" else {}
    clock = time.perf_counter
    if column != "on, all cores":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        clock = time.process_time
    # A baseline from before `manygpu emulate` has the class in another package.
    package = "manygpu.emulator" if find_spec("manygpu.emulator") else "manygpu.verify.emulator"
    emulator = import_module(package).Emulator(Target.parse(target), lambda _: None, **options)
    runtime, values = emulator.runtime, np.random.default_rng(0).random(FLOATS, np.float32)
    module, function, *arrays = (ctypes.c_void_p() for _ in range(4))
    for array in arrays:
        runtime.hipMalloc(ctypes.byref(array), ctypes.c_size_t(values.nbytes))
        ctypes.memmove(array, values.ctypes.data, values.nbytes)
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, arrays))
    runtime.hipModuleLoadData(ctypes.byref(module), code)

    def launch() -> float:
        before, start = emulator.executed_instructions(), clock()
        runtime.hipModuleLaunchKernel(
            function, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, arguments, None
        )
        seconds = clock() - start
        if fault := emulator.take_fault():
            sys.exit(fault)
        return (emulator.executed_instructions() - before) / seconds / 1e6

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
    runs = dict.fromkeys(("checkers off", "checkers on", "on, all cores"), sys.executable)
    runs |= {"baseline": baseline} if baseline else {}
    columns = [
        json.loads(subprocess.check_output([python, __file__, "--measure", target, code, column]))
        for column, python in runs.items()
    ]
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

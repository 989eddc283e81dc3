"""Run as a script: prints the error of a bitsandbytes library's 4-bit product.

It has a process to itself, since a loaded library stays loaded.
"""

import ctypes
import json
import os
import sys

import ml_dtypes
import numpy as np

from support.emulation import emulate, on_device

NF4 = np.array([
    -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
    0.7229568362236023, 1,
])  # fmt: skip
NF4_TYPE, BLOCK = 2, 64
TYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}


def load_lazily(path):
    """ctypes would bind every symbol at once, and hipBLAS is not here."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    handle = dlopen(os.fsencode(path), os.RTLD_LAZY)
    assert handle
    return ctypes.CDLL(path, handle=handle)


def relative_error(emulator, library, kind, rows, columns=24, depth=1024):
    random = np.random.default_rng(rows)
    codes = random.integers(0, 16, columns * depth, np.uint8)
    absmax = random.uniform(0.01, 0.05, codes.size // BLOCK).astype(np.float32)
    x = random.standard_normal((rows, depth)).astype(TYPES[kind])
    y = np.zeros((rows, columns), TYPES[kind])
    with on_device(emulator, [x, codes[::2] << 4 | codes[1::2], absmax, y]) as (*inputs, output):
        sizes = (rows, columns, depth, BLOCK, NF4_TYPE)
        library[f"cgemm_4bit_{kind}"](*inputs, None, None, None, output, None, *sizes, None)
    assert (fault := emulator.take_fault()) is None, fault
    weight = (NF4[codes] * absmax.repeat(BLOCK)).reshape(columns, depth)
    expected = x.astype(np.float64) @ weight.T
    return np.linalg.norm(y.astype(np.float64) - expected) / np.linalg.norm(expected)


def main(path, target):
    emulator = emulate(target)
    library = load_lazily(path)
    errors = {kind: [relative_error(emulator, library, kind, m) for m in (1, 3)] for kind in TYPES}
    print(json.dumps({"errors": errors, "launched": sorted(emulator.launched_kernels())}))


if __name__ == "__main__":
    main(*sys.argv[1:])

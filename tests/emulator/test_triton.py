"""Code that Triton compiles, and that others have proved on the hardware, must match NumPy here."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from manygpu.arch import Target
from manygpu.emulator.listing import listing_of
from support.emulation import emulate, launch
from support.published import published_wheel

pytestmark = pytest.mark.toolchain

TARGETS = [
    "gfx942",
    *(pytest.param(t, marks=pytest.mark.full) for t in ("gfx90a", "gfx950", "gfx1100", "gfx1201")),
]
TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "fp32": np.float32}
# By target: the name of a product, the types of A, B and C, and a part of its instruction.
DOUBLES = ("fp64", np.float64, np.float64, np.float64, b"v_mfma_f64")
FNUZ = ("fnuz", ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz, np.float32, b"_bf8_fp8")
FP8 = ("fp8", ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float32, b"_bf8_fp8")
RARER = {"gfx90a": [DOUBLES], "gfx942": [DOUBLES, FNUZ], "gfx950": [DOUBLES, FP8], "gfx1201": [FP8]}
# Triton's kernels end with two pointers to scratch memory, which these do not use.
NO_SCRATCH = (np.uint64(0), np.uint64(0))


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    if sys.version_info < (3, 12):
        pytest.skip("the pinned Triton wheel needs Python 3.12")
    folder = tmp_path_factory.mktemp("triton")
    with zipfile.ZipFile(published_wheel("triton")) as wheel:
        unwanted = ("triton/backends/nvidia/bin/", "triton/backends/nvidia/lib/")
        wheel.extractall(folder, [n for n in wheel.namelist() if not n.startswith(unwanted)])
    return folder


@pytest.fixture(scope="module", params=TARGETS)
def compiled(request, triton, tmp_path_factory):
    target, folder = Target.parse(request.param), tmp_path_factory.mktemp(request.param)
    script = Path(__file__).with_name("triton_kernels.py")
    subprocess.run(
        [sys.executable, script, target.name, str(target.warp_size), folder],
        env={**os.environ, "PYTHONPATH": str(triton), "TRITON_HOME": str(folder)},
        check=True,
    )

    def load(name):
        code = (folder / f"{name}.co").read_bytes()
        return code, json.loads((folder / f"{name}.json").read_text())

    return target, load


@pytest.mark.parametrize("tile", [16, 64])
@pytest.mark.parametrize("kind", TYPES)
def test_matrix_products_match_numpy(compiled, kind, tile):
    target, load = compiled
    code, shape = load(f"product_{kind}_{tile}")
    if kind != "fp32" or target.supports("mfma"):
        instruction = b"v_mfma_" if target.supports("mfma") else b"v_wmma_"
        assert instruction in listing_of(code, print)
    random = np.random.default_rng(0)
    rows, columns, depth = 2 * tile, 3 * tile, 192
    draw = (
        (lambda size: random.integers(-128, 128, size)) if kind == "i8" else random.standard_normal
    )
    a, b = (draw(size).astype(TYPES[kind]) for size in ((rows, depth), (depth, columns)))
    c = np.zeros((rows, columns), np.int32 if kind == "i8" else np.float32)

    arguments = (a, b, c, np.int32(depth), *NO_SCRATCH)
    launch(emulate(target), code, "product", *arguments, grid=(2, 3, 1), **shape)

    expected = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(c, expected, rtol=0, atol=0 if kind == "i8" else 1e-4)


@pytest.mark.parametrize("tile", [16, 64])
def test_products_of_doubles_and_of_bytes_match_numpy(compiled, tile):
    target, load = compiled
    if target.name not in RARER:
        pytest.skip(f"{target} has no matrix instruction for these types")
    random = np.random.default_rng(0)
    for kind, left, right, total, instruction in RARER[target.name]:
        code, shape = load(f"product_{kind}_{tile}")
        assert instruction in listing_of(code, print)
        a = random.standard_normal((tile, 96)).astype(left)
        b = random.standard_normal((96, tile)).astype(right)
        c = np.zeros((tile, tile), total)
        arguments = (a, b, c, np.int32(96), *NO_SCRATCH)
        launch(emulate(target), code, "product", *arguments, grid=(1, 1, 1), **shape)
        expected = a.astype(np.float64) @ b.astype(np.float64)
        np.testing.assert_allclose(c, expected, rtol=0, atol=500 * np.finfo(total).eps)


@pytest.mark.parametrize("width", [1, 777, 1024])
def test_reductions_match_numpy(compiled, width):
    target, load = compiled
    code, shape = load("reductions")
    x = np.random.default_rng(width).standard_normal((5, width)).astype(np.float32)
    softmax, running = np.zeros_like(x), np.zeros_like(x)
    largest, total = np.zeros(5, np.int32), np.zeros(1, np.float32)

    arguments = (x, softmax, largest, running, total, np.int32(width), *NO_SCRATCH)
    launch(emulate(target), code, "reductions", *arguments, grid=(5, 1, 1), **shape)

    exact = x.astype(np.float64)
    np.testing.assert_allclose(softmax, np.exp(exact) / np.exp(exact).sum(1)[:, None], rtol=1e-5)
    np.testing.assert_array_equal(largest, x.argmax(1))
    np.testing.assert_allclose(running, exact.cumsum(1), atol=1e-4)
    np.testing.assert_allclose(total, exact.sum(), atol=1e-4)

"""Conversions to and from floats of 8 bits, against ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.emulation import code_object, emulate, launch

pytestmark = pytest.mark.toolchain

FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
OPEN = {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}
FORMATS = {"gfx942": FNUZ, "gfx950": OPEN, "gfx1201": OPEN}


@pytest.fixture(scope="module", params=FORMATS)
def compiled(request, tmp_path_factory):
    source = Path(__file__).with_name("float8.cpp")
    return request.param, code_object(source, request.param, tmp_path_factory.mktemp("float8"))


def assert_same(got, wanted):
    got, wanted = got.astype(np.float32), wanted.astype(np.float32)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_every_byte_is_widened(compiled, name):
    target, code = compiled
    every, got = np.arange(256, dtype=np.uint8), np.zeros((2, 256), np.float32)
    launch(emulate(target), code, f"widen_{name}", every, got, grid=(1, 1, 1), block=(64, 1, 1))
    for form in got:
        assert_same(form, every.view(FORMATS[target][name]))


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_ties_and_their_neighbours_are_rounded(compiled, name):
    target, code = compiled
    tops = np.arange(1 << 13, dtype=np.uint32) << 19  # every sign, exponent and tie
    values = np.concatenate([tops, tops + 1, tops - 1]).view(np.float32)
    got = np.zeros(values.size, np.uint8)
    shape = {"grid": (values.size // 256, 1, 1), "block": (64, 1, 1)}
    launch(emulate(target), code, f"round_{name}", values, got, **shape)
    with np.errstate(invalid="ignore", over="ignore"):
        assert_same(got.view(FORMATS[target][name]), values.astype(FORMATS[target][name]))

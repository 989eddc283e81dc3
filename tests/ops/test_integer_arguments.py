"""The integer operations take any framework's arrays, and refuse a wrong type or shape by name."""

import numpy as np
import pytest

import manygpu
from support.frameworks import FRAMEWORKS, framework_named

A = np.ones((2, 3), np.int8)
TOO_DEEP = np.ones((1, 131072), np.int8)


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (A.astype("u1"), A.T, TypeError, "a has dtype uint8; it must be int8"),
        (A, A.T.astype("i4"), TypeError, "b has dtype int32; it must be int8"),
        (A, None, TypeError, "b is of type NoneType"),
        (A[0], A.T, ValueError, r"a has shape \[3\]; it must be a matrix, \[M, K\]"),
        (A, A.T[None], ValueError, r"b has shape \[1, 3, 2\]; it must be a matrix, \[K, N\]"),
        (A, A, ValueError, r"b has shape \[2, 3\]; it must be \[3, 3\], one row per column of a"),
        (TOO_DEEP, TOO_DEEP.T, ValueError, "a has 131072 columns, .* overflow int32; split K"),
    ],
)
def test_int8_matmul_refuses(a, b, error, message):
    with pytest.raises(error, match=message):
        manygpu.int8_matmul(a, b)


@pytest.mark.parametrize("operation", ["max_relu", "min_relu"])
@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((A.astype("f4"), A), TypeError, "a has dtype float32; it must be int8, int16, int32 or"),
        ((A.astype("u1"), A), TypeError, "a has dtype uint8"),
        ((A, A.astype("i2")), TypeError, "b has dtype int16; it must be int8, the dtype of a"),
        ((A, A, A.astype("i8")), TypeError, "c has dtype int64; it must be int8"),
        ((A, 0), TypeError, "b is of type int"),
        ((A, None, A), TypeError, "b is of type NoneType"),
        ((A, A[0]), ValueError, r"b has shape \[3\]; it must be \[2, 3\], the shape of a"),
        ((A, A, A.T), ValueError, r"c has shape \[3, 2\]"),
    ],
)
def test_minmax_relu_refuses(operation, inputs, error, message):
    with pytest.raises(error, match=message):
        getattr(manygpu, operation)(*inputs)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_results_are_of_the_kind_that_came_in(name):
    framework = framework_named(name)
    a = framework.upload(np.array([[1, -2], [3, 4]]), "int8")
    b = framework.upload(np.array([[100, -128], [-100, 2]]), "int8")
    for operation, expected in (
        (manygpu.int8_matmul, [[300, -132], [-100, -376]]),
        (manygpu.max_relu, [[100, 0], [3, 4]]),
        (manygpu.min_relu, [[1, 0], [0, 2]]),
    ):
        result = operation(a, b)
        assert (type(result), str(result.device)) == (type(a), str(a.device))
        assert framework.download(result).tolist() == expected

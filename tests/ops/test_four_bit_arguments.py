"""Bad arguments and damaged state dicts are refused by name."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import manygpu

STATE = "weight.quant_state.bitsandbytes__nf4"
W = np.random.default_rng(0).standard_normal((6, 128), np.float32)


@pytest.fixture
def q():
    return manygpu.quantize_4bit(W, nested=True)


@pytest.fixture
def state(q):
    return {f"layer.{key}": array for key, array in q.state_dict().items()}


def load(state):
    return manygpu.Weight4bit.from_state_dict(state, "layer.")


KEYS = ["weight", STATE] + [
    f"weight.{name}" for name in ("absmax", "quant_map", "nested_absmax", "nested_quant_map")
]


def test_a_state_dict_shares_the_weights_arrays(q, state):
    assert set(q.state_dict()) == set(KEYS)
    loaded = load(state)
    assert loaded.packed is q.packed
    assert loaded.absmax is q.absmax
    np.testing.assert_array_equal(manygpu.dequantize_4bit(loaded), manygpu.dequantize_4bit(q))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("damage", ["missing", "truncated", "another dtype", "no array"])
def test_a_damaged_entry_is_named(state, key, damage):
    key = f"layer.{key}"
    array = state.pop(key)
    if damage != "missing":
        damaged = {"truncated": array[:-1], "another dtype": array.astype("int64"), "no array": 5}
        state[key] = damaged[damage]
    with pytest.raises((ValueError, TypeError), match=re.escape(repr(key))):
        load(state)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("shape", [6, 64], r"'layer.weight' has 384 bytes, but .* \[6, 64\] .* needs 192"),
        ("shape", [-6, -128], "has shape"),
        ("shape", None, "has shape None"),
        ("blocksize", 128, "'layer.weight.absmax' has 12 values"),
        ("blocksize", 64.0, "has blocksize 64.0"),
        ("dtype", "int8", "has dtype 'int8'"),
        ("quant_type", "fp4", "has quant_type 'fp4'; it must be 'nf4'"),
        ("nested_blocksize", 64, "has nested_blocksize 64"),
        ("nested_offset", "1", "has nested_offset '1'"),
        pytest.param("nested_offset", 10**400, "has nested_offset 1000", id="past float"),
    ],
)
def test_settings_must_agree_with_the_arrays(state, setting, value, message):
    settings = json.loads(state[f"layer.{STATE}"].tobytes()) | {setting: value}
    state[f"layer.{STATE}"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    with pytest.raises(ValueError, match=message):
        load(state)


def test_another_code_book_is_refused(state):
    state["layer.weight.quant_map"] = np.linspace(-1, 1, 16, dtype=np.float32)
    with pytest.raises(ValueError, match="quant_map' does not hold the codes of nf4"):
        load(state)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: manygpu.quantize_4bit(W, block_size=48), ValueError, "block_size is 48"),
        (lambda q: manygpu.quantize_4bit(W, quant_type="int4"), ValueError, "'nf4' or 'fp4'"),
        (lambda q: manygpu.quantize_4bit(W.astype("float64")), TypeError, "w has dtype float64"),
        (lambda q: manygpu.quantize_4bit(None), TypeError, "w is of type NoneType"),
        (lambda q: manygpu.dequantize_4bit(W), TypeError, "q is of type ndarray"),
        (lambda q: manygpu.linear_4bit(W, W), TypeError, "q is of type ndarray"),
        (lambda q: manygpu.linear_4bit(W[:, :64], q), ValueError, r"\[6, 64\] .* \[6, 128\]"),
        (lambda q: manygpu.linear_4bit(W.astype("int8"), q), TypeError, "x has dtype int8"),
        (lambda q: manygpu.linear_4bit(W, q, W[0]), ValueError, r"bias has shape \[128\]"),
        (lambda q: manygpu.linear_4bit(W, manygpu.quantize_4bit(W[0])), ValueError, r"\[N, K\]"),
        (lambda q: manygpu.linear_4bit(W, replace(q, shape=(7, 128))), ValueError, "q.packed has"),
        (lambda q: manygpu.dequantize_4bit(replace(q, absmax=q.absmax[1:])), ValueError, "absmax"),
        (lambda q: manygpu.dequantize_4bit(replace(q, shape=(-6, -128))), ValueError, "q.shape"),
        (lambda q: q.to("cuda"), ValueError, "device is 'cuda'"),
    ],
)
def test_a_bad_argument_is_named(q, call, error, message):
    with pytest.raises(error, match=message):
        call(q)

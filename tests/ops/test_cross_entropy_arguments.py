"""Bad arguments get an error that names them, and leave the logits alone."""

import numpy as np
import pytest

import manygpu

LOGITS = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
LABELS = np.array([0, 3, 1])


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"logits": [[1.0]]}, TypeError, "logits is of type list; it must be a plain array"),
        ({"logits": None}, TypeError, "logits is of type NoneType"),
        (
            {"logits": LOGITS.astype("f8")},
            TypeError,
            "logits has dtype float64; it must be float32",
        ),
        ({"logits": LOGITS.astype("c8")}, TypeError, "logits has dtype complex64"),
        ({"logits": LOGITS.astype(">f4")}, TypeError, "logits cannot be read through DLPack"),
        ({"logits": np.ma.array(LOGITS)}, TypeError, "logits .* mask would be lost"),
        ({"logits": np.array(1, "f4")}, ValueError, r"logits has shape \[\]"),
        ({"labels": LABELS.astype("f4")}, TypeError, "labels has dtype float32; it must hold int"),
        ({"labels": LABELS[:2]}, ValueError, r"labels has shape \[2\]; it must be \[3\]"),
        ({"labels": LABELS + 1}, ValueError, "labels has 4 in row 1, outside the vocabulary of 4"),
        ({"weight": np.ones(3)}, ValueError, r"weight has shape \[3\]; it must be \[4\]"),
        ({"weight": 2.0}, TypeError, "weight is of type float"),
        ({"ignore_index": 1.5}, TypeError, "ignore_index is of type float"),
        ({"ignore_index": 2**70}, ValueError, "ignore_index is .* within 64 bits"),
        (
            {"reduction": "avg"},
            ValueError,
            "reduction is 'avg'; it must be 'none', 'sum' or 'mean'",
        ),
        ({"label_smoothing": 1.5}, ValueError, "label_smoothing is 1.5; it must be from 0 to 1"),
        ({"label_smoothing": "0.1"}, TypeError, "label_smoothing is of type str"),
        ({"softcap": 0}, ValueError, "softcap is 0; it must be positive"),
        ({"logit_scale": float("nan")}, ValueError, "logit_scale is nan"),
        ({"z_loss": -1}, ValueError, "z_loss is -1"),
        ({"reduction": "\ud800"}, ValueError, "reduction is"),
        ({"reduction": "sum\0"}, ValueError, "reduction is"),
        ({"n_items": np.array(-1)}, ValueError, "n_items is array.* it must be 0 or more"),
        ({"n_items": -1}, ValueError, "n_items is -1"),
        ({"n_items": np.ones(3)}, ValueError, r"n_items has shape \[3\]"),
        ({"n_items": 3, "reduction": "sum"}, ValueError, "must be 'mean' when n_items"),
        ({"grad_output": np.ones(2)}, ValueError, r"grad_output has shape \[2\]; it must be \[3\]"),
        ({"grad_output": [1, 2, 3]}, TypeError, "grad_output is of type list"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_overwritten(changed, error, message):
    logits = LOGITS.copy()
    arguments = {"logits": logits, "labels": LABELS, "inplace": True, **changed}
    with pytest.raises(error, match=message):
        manygpu.cross_entropy_with_grad(**arguments)
    np.testing.assert_array_equal(logits, LOGITS)


def test_read_only_logits_are_read_but_not_overwritten():
    logits = LOGITS.copy()
    logits.flags.writeable = False
    assert manygpu.cross_entropy(logits, LABELS) == manygpu.cross_entropy(LOGITS, LABELS)
    with pytest.raises(ValueError, match="logits is read-only"):
        manygpu.cross_entropy_with_grad(logits, LABELS, inplace=True)


def test_another_producers_read_only_flag_is_honoured():
    frozen = np.frombuffer(LOGITS.tobytes(), np.float32).reshape(LOGITS.shape)
    methods = {"__dlpack__": frozen.__dlpack__, "__dlpack_device__": frozen.__dlpack_device__}
    with pytest.raises(ValueError, match="logits is read-only"):
        manygpu.cross_entropy_with_grad(type("Wrapper", (), methods)(), LABELS, inplace=True)


def test_logits_that_hold_another_argument_are_not_overwritten():
    logits = LOGITS.copy()
    with pytest.raises(ValueError, match="weight lies in the memory of logits"):
        manygpu.cross_entropy_with_grad(logits[::-1], LABELS, weight=logits[0], inplace=True)
    manygpu.cross_entropy_with_grad(logits[1:], LABELS[1:], weight=logits[0], inplace=True)


def test_rows_that_share_memory_are_not_overwritten():
    logits = np.lib.stride_tricks.as_strided(LOGITS.copy(), (3, 4), (8, 4))
    with pytest.raises(ValueError, match="logits has elements that share memory"):
        manygpu.cross_entropy_with_grad(logits, LABELS, inplace=True)


def test_an_empty_vocabulary_can_only_be_ignored():
    logits = np.zeros((2, 0), np.float32)
    assert manygpu.cross_entropy(logits, np.array([-100, -100])) == 0
    with pytest.raises(ValueError, match="outside the vocabulary of 0"):
        manygpu.cross_entropy(logits, np.array([0, 0]))


class OnDevice:
    def __init__(self, kind):
        self.kind = kind

    def __dlpack_device__(self):
        return self.kind, 0

    def __dlpack__(self, **_):
        raise AssertionError("its memory must not be asked for")


def test_labels_on_another_device_are_refused():
    with pytest.raises(ValueError, match="labels is on NVIDIA GPU 0, but logits is on the CPU"):
        manygpu.cross_entropy(LOGITS, OnDevice(2))


def test_a_device_that_no_back_end_serves_is_refused():
    with pytest.raises(ValueError, match="logits is on DLPack device type 8"):
        manygpu.cross_entropy(OnDevice(8), LABELS)

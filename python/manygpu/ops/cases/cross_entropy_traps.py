"""Inputs on which cross-entropy kernels are known to go wrong."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manygpu.ops.cases.case import FLOAT_TYPES, Place, Size, assert_same, assert_within
from manygpu.ops.cases.cross_entropy_check import batch, check
from manygpu.ops.cross_entropy import cross_entropy, cross_entropy_with_grad


def _called_twice(place: Place) -> None:
    logits, label = place.upload(np.array([1, 2, 3], np.float32)), place.upload(np.array(2))
    for _ in range(2):
        loss, _ = cross_entropy_with_grad(logits, label)
        assert_within("loss", place.download(loss), 0.407606, 1e-6)


def _same_bits_each_run(place: Place) -> None:
    first, second = (check(place, batch(150, 9001), "float32", z_loss=1e-3) for _ in range(2))
    assert_same("the second loss", second[0], first[0])
    assert_same("the second gradient", second[1], first[1])


def _every_label_ignored(place: Place) -> None:
    logits = np.full((3, 41), np.nan, np.float32)
    loss, gradient = check(place, (logits, np.full(3, -100)), "bfloat16", z_loss=0.1)
    assert_same("loss", loss, 0)
    assert_same("gradient", gradient, np.zeros_like(logits))


def _label_types(place: Place) -> None:
    logits, labels = batch(3, 100)
    for dtype in ("int8", "uint8", "int16", "int32"):
        check(place, (logits, labels.astype(dtype)), "float32")


def _label_outside_the_vocabulary(place: Place) -> None:
    logits, labels = batch(3, 41)
    loss, gradient = check(place, (logits, labels), "float32", reduction="none")
    loss[1] = gradient[1] = np.nan
    weight = place.upload(np.ones(41, np.float32))
    for labels[1] in (41, -1, 2**32 + 1):
        arguments = place.upload(logits), place.upload(labels)
        try:
            got = cross_entropy_with_grad(*arguments, weight=weight, reduction="none")
        except ValueError as error:
            if place.target or f"labels has {labels[1]} in row 1" not in str(error):
                raise
        else:
            if not place.target:
                raise AssertionError(f"the CPU took label {labels[1]}")
            assert_same("loss", place.download(got[0]), loss)
            assert_same("gradient", place.download(got[1]), gradient)


def _runs_of_minus_infinity(place: Place) -> None:
    logits, _ = batch(4, 5003)
    logits[0, :4900] = logits[1, 3:] = logits[2, 100:4000] = logits[3] = -np.inf
    data = logits, np.array([4950, 1, 200, 7])
    choices: list[dict[str, Any]] = [
        {},
        {"softcap": 30.0},
        {"label_smoothing": 0.1},
        {"logit_scale": 0.5},
    ]
    for options in choices:
        check(place, data, "bfloat16", reduction="none", **options)


def _not_a_number(place: Place) -> None:
    logits, labels = batch(3, 300)
    logits[0, 77], logits[1, 299] = np.nan, np.inf
    for dtype in FLOAT_TYPES:
        check(place, (logits, labels), dtype, reduction="none")


def _extreme_logits(place: Place) -> None:
    logits, labels = batch(3, 300)
    logits[0] += 1e5
    logits[1] = np.finfo(np.float32).min  # a fully masked row
    logits[2] *= 1e30
    check(place, (logits, labels), "float32", reduction="none")
    check(place, (logits, labels), "float32", reduction="none", label_smoothing=0.1)
    check(place, (logits[1:], labels[1:]), "float32", reduction="none", logit_scale=0.3)


def _negative_logits_under_softcap(place: Place) -> None:
    # Lanes past the row's end would count as -softcap, which is as large as these.
    logits, labels = batch(3, 77)
    for dtype in FLOAT_TYPES:
        check(place, (logits - 50, labels), dtype, softcap=5.0)


def _far_ends_of_a_softcap(place: Place) -> None:
    """Sums near e^64 and e^-64, which would take these upstream gradients out of range."""
    logits, labels = batch(3, 2703)
    logits += np.array([[150], [-150], [0]], np.float32)
    logits[2, 5] = np.nan
    upstream = np.array([1e-12, 1e14, 1], np.float32)
    check(place, (logits, labels), "bfloat16", softcap=64.0, reduction="none", grad_output=upstream)


def _confident_label(place: Place) -> None:
    logits = np.array([[0, math.log(999)]], np.float32)
    _, gradient = check(place, (logits, np.array([1])), "bfloat16")
    assert_within("gradient", gradient, [[0.001, -0.001]], 1e-5)


def _grad_output_per_row(place: Place) -> None:
    upstream = np.array([1, 0], np.float32)
    _, gradient = check(place, batch(2, 90), "bfloat16", reduction="none", grad_output=upstream)
    assert_same("the second row", gradient[1], np.zeros(90))


def _loss_scaling_in_float16(place: Place) -> None:
    check(place, batch(8, 1000), "float16", grad_output=65536.0)


def _past_two_to_the_31(place: Place) -> None:
    """Zeros and a spike per row, so that the answer is known without a float64 copy."""
    for rows, vocabulary in [(16500, 131073), (1, 2**31 + 9)]:
        logits, labels = np.zeros((rows, vocabulary), np.float16), vocabulary - 1 - np.arange(rows)
        logits[np.arange(rows), labels] = 12.5
        placed, placed_labels = place.upload(logits), place.upload(labels)
        del logits
        partition = vocabulary - 1 + math.exp(12.5)
        loss = place.download(cross_entropy(placed, placed_labels, reduction="none"))
        assert_within("loss", loss, np.full(rows, math.log(partition) - 12.5), 1e-4)

        cross_entropy_with_grad(
            placed, placed_labels, reduction="sum", grad_output=32768.0, inplace=True
        )
        gradient = place.download(placed)
        at_label = gradient[np.arange(rows), labels]
        assert_within(
            "label", at_label, np.full(rows, 32768 * (math.exp(12.5) / partition - 1)), 16
        )
        gradient[np.arange(rows), labels] = gradient[0, 0]
        extremes = [gradient.view(np.uint16).min(), gradient.view(np.uint16).max()]
        others = 32768 / partition
        assert_within("others", np.array(extremes).view(np.float16), [others] * 2, others / 200)


TRAPS: list[tuple[str, Callable[[Place], None], Size]] = [
    ("called-twice", _called_twice, "small"),
    ("same-bits-each-run", _same_bits_each_run, "medium"),
    ("every-label-ignored", _every_label_ignored, "small"),
    ("label-types", _label_types, "small"),
    ("label-outside-the-vocabulary", _label_outside_the_vocabulary, "small"),
    ("runs-of-minus-infinity", _runs_of_minus_infinity, "small"),
    ("not-a-number", _not_a_number, "small"),
    ("extreme-logits", _extreme_logits, "small"),
    ("negative-logits-under-softcap", _negative_logits_under_softcap, "small"),
    ("far-ends-of-a-softcap", _far_ends_of_a_softcap, "small"),
    ("confident-label", _confident_label, "small"),
    ("grad_output-per-row", _grad_output_per_row, "small"),
    ("loss-scaling-in-float16", _loss_scaling_in_float16, "small"),
    ("past-2^31-elements", _past_two_to_the_31, "large"),
]

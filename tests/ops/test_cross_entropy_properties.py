import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import manygpu
from manygpu.ops.cases.case import FLOAT_TYPES
from manygpu.ops.cases.cross_entropy_check import batch, check
from manygpu.ops.cases.cross_entropy_reference import reference

OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "reduction": st.sampled_from(["none", "sum", "mean"]),
        "label_smoothing": st.sampled_from([0.05, 0.9]),
        "softcap": st.sampled_from([0.5, 30.0]),
        "logit_scale": st.sampled_from([-0.3, 1.7]),
        "z_loss": st.just(0.01),
        "grad_output": st.sampled_from([-3.5, 1024.0]),
    },
)


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(st.integers(1, 3), max_size=3),
    vocabulary=st.integers(1, 2500),
    dtype=st.sampled_from(FLOAT_TYPES),
    order=st.sampled_from("CF"),
    offset=st.integers(0, 3),
    inplace=st.booleans(),
    options=OPTIONS,
)
def test_any_layout_and_options_match_the_reference(
    place, rows, vocabulary, dtype, order, offset, inplace, options
):
    logits, labels = batch(*rows, vocabulary)
    data = np.array(logits, order=order), labels
    check(place, data, dtype, offset=offset, inplace=inplace, **options)


@pytest.mark.parametrize("vocabulary", [1, 10, 48, 49])
@pytest.mark.parametrize("order", "CF")
def test_short_rows_match_the_reference(place, vocabulary, order):
    """The CPU takes up to 48 columns sixteen rows at a time."""
    logits, labels = batch(37, vocabulary)
    data = np.array(logits, order=order), labels
    check(place, data, "float32", reduction="none", inplace=True)
    weight = np.linspace(0.5, 2, vocabulary)
    check(place, data, "bfloat16", weight=weight, label_smoothing=0.1, softcap=4.0, z_loss=0.01)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_the_reference_is_pytorchs_loss_in_float64(reduction):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    logits, labels = batch(7, 33)
    weight, upstream = np.linspace(0.5, 2, 33), np.linspace(1, 2, 7) if reduction == "none" else 3.0
    shared = {"reduction": reduction, "label_smoothing": 0.2}
    ours = reference(
        logits,
        labels,
        weight=weight,
        softcap=4,
        logit_scale=0.7,
        z_loss=0.1,
        grad_output=upstream,
        **shared,
    )

    x, y = torch.tensor(logits, dtype=torch.float64, requires_grad=True), torch.tensor(labels)
    z = 4 * torch.tanh(0.7 * x / 4)
    penalty = 0.1 * z.logsumexp(-1) ** 2 * (y != -100)
    penalty = {"none": penalty, "sum": penalty.sum(), "mean": penalty.sum() / 6}[reduction]
    loss = torch.nn.functional.cross_entropy(z, y, torch.tensor(weight), **shared) + penalty
    loss.backward(torch.tensor(upstream, dtype=torch.float64))

    np.testing.assert_allclose(ours.loss, loss.detach(), rtol=1e-12)
    np.testing.assert_allclose(ours.gradient, x.grad, rtol=1e-9, atol=1e-15)


def test_the_cpu_reads_every_float16():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[values <= -20]  # where the loss of [0, x] at x is -x exactly
    logits = np.stack([np.zeros_like(values), values], axis=-1)
    loss = manygpu.cross_entropy(logits, np.ones(len(values), int), reduction="none")
    np.testing.assert_array_equal(loss, -values.astype(np.float32))


def test_the_cpu_rounds_to_float16_as_numpy_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    upstream = np.concatenate([halves, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    logits = np.tile(np.array([0, -np.inf], np.float16), (len(upstream), 1))
    labels = np.ones(len(upstream), int)
    _, gradient = manygpu.cross_entropy_with_grad(
        logits, labels, reduction="none", grad_output=upstream
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(gradient[:, 0], upstream.astype(np.float16))

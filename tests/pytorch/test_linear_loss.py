import itertools

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from manygpu.torch import linear_cross_entropy
from support.frameworks import torch_on
from support.losses import OPTIONS, assert_near, gradients, random_labels, reference, with_weights

METRICS = {"return_z_loss": True, "return_token_accuracy": True, "return_predicted_tokens": True}


def problem(device, dtype=torch.float32, rows=(3, 7), width=8, vocabulary=37):
    shapes = ((*rows, width), (vocabulary, width), (vocabulary,))
    x, w, b = (torch.randn(it, device=device).mul(0.5).to(dtype).requires_grad_() for it in shapes)
    return x, w, b, random_labels(rows, vocabulary, device)


def expected_of(x, w, b, labels, **options):
    return reference(functional.linear(x.double(), w.double(), b.double()), labels, **options)


def errors_over_pytorchs(loss, leaves, labels, upstream, class_weight=None, **options):
    """For each leaf, its gradient's error against float64, over plain PyTorch's in its dtype."""
    exact = [each.detach().double().requires_grad_() for each in leaves]
    exact_loss, plain_loss = (
        functional.cross_entropy(
            logits, labels, None if class_weight is None else class_weight.to(logits), **options
        )
        for logits in (functional.linear(*exact), functional.linear(*leaves).float())
    )
    expected = torch.autograd.grad(upstream * exact_loss, exact)
    theirs, ours = (torch.autograd.grad(upstream * each, leaves) for each in (plain_loss, loss))
    return [
        (our - right).norm() / (their - right).norm()
        for our, their, right in zip(ours, theirs, expected, strict=True)
    ]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("chunk_size", [None, 1, 100])
def test_loss_metrics_and_gradients_match_float64(device, options, chunk_size):
    *leaves, labels = x, w, b, _ = problem(device)
    options = with_weights(options, 37, device)
    renamed = {"class_weight" if key == "weight" else key: it for key, it in options.items()}
    ours = linear_cross_entropy(x, w, labels, b, chunk_size=chunk_size, **renamed, **METRICS)
    expected = expected_of(*leaves, labels, **options)
    assert_near(ours, expected)
    wanted = gradients(expected[0], *leaves)
    first = gradients(ours.loss, *leaves, retain_graph=True)
    assert_near([*first, *gradients(ours.loss, *leaves)], wanted * 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
def test_in_16_bits(device, dtype, autocast):
    *leaves, labels = x, w, b, _ = problem(device, torch.float32 if autocast else dtype)
    with torch.autocast(device, dtype, enabled=autocast):
        loss = linear_cross_entropy(x, w, labels, b)
        ours = gradients(loss, *leaves)
    expected = expected_of(*leaves, labels)[0]
    assert loss.dtype == torch.float32
    assert_near([loss, *ours], [expected, *gradients(expected, *leaves)], torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=str)
def test_any_sizes_and_chunks(device, dtype):
    sizes = itertools.product((5, 16, 45), (7, 16), (3, 64, 203), (1, 4, 7))
    for rows, width, vocabulary, chunk_size in sizes:
        *leaves, labels = x, w, b, _ = problem(device, torch.float32, (rows,), width, vocabulary)
        with torch.autocast(device, dtype, enabled=dtype is not None):
            loss = linear_cross_entropy(x, w, labels, b, chunk_size=chunk_size)
        expected = gradients(expected_of(*leaves, labels)[0], *leaves)
        assert_near(gradients(loss, *leaves), expected, 0.05 if dtype else 1e-5)


def test_at_a_models_size():
    torch_on("cuda")
    *leaves, labels = x, w, b, _ = problem("cuda", torch.bfloat16, (2000,), 768, 50257)
    w.data /= 8
    loss, expected = linear_cross_entropy(x, w, labels, b), expected_of(*leaves, labels)[0]
    assert_near([loss, *gradients(loss, *leaves)], [expected, *gradients(expected, *leaves)], 0.01)


def test_a_loss_scale_saves_float16_gradients_from_underflow(device):
    *leaves, labels = x, w, b, _ = problem(device, torch.float16)
    ours = torch.autograd.grad(2**20 * linear_cross_entropy(x, w, labels, b, n_items=2**26), leaves)
    expected = torch.autograd.grad(expected_of(*leaves, labels, n_items=64)[0], leaves)
    assert_near(ours, expected, 2e-3)


def test_a_loss_scale_reaches_float16_parameters_under_bfloat16_autocast(device):
    *leaves, labels = x, w, b, _ = problem(device, torch.float16)
    with torch.autocast(device, torch.bfloat16):
        loss = linear_cross_entropy(x, w, labels, b, n_items=2**26)
    expected = torch.autograd.grad(expected_of(*leaves, labels, n_items=64)[0], leaves)
    assert_near(torch.autograd.grad(2**20 * loss, leaves), expected, 0.01)


def test_a_float32_sum_keeps_the_digits_over_many_chunks(device):
    x, w, _, labels = problem(device, torch.bfloat16, rows=(300,))
    [exact] = gradients(reference(x.double() @ w.double().T, labels)[0], w)
    loss = linear_cross_entropy(x, w, labels, chunk_size=1, accum_dtype=torch.float32)
    assert_near(gradients(loss, w), [exact], 0.005)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("upstream", [1, 0.3])
@pytest.mark.parametrize(
    ("rows", "width", "vocabulary", "chunk_size"),
    [
        (8192, 8, 256, 256),
        (2000, 32, 250, None),
        (512, 16, 203, 1),
        (1792, 16, 203, 256),
        (1024, 256, 1024, 256),
        pytest.param(16384, 32, 8192, None, marks=pytest.mark.full),
    ],
)
def test_the_weights_gradient_is_within_twice_pytorchs_error(
    device, dtype, upstream, rows, width, vocabulary, chunk_size
):
    x, w, _, labels = problem(device, dtype, (rows,), width, vocabulary)
    loss = linear_cross_entropy(x, w, labels, chunk_size=chunk_size)
    _, weights_error = errors_over_pytorchs(loss, (x, w), labels, 1024 * upstream)
    assert weights_error <= 2


def test_many_small_chunks_do_not_wear_down_the_gradient_of_a_bias(device):
    x, w, b, labels = problem(device, torch.float32, (16_384,), 32, 512)
    loss = linear_cross_entropy(x, w, labels, b, chunk_size=16)
    for error in errors_over_pytorchs(loss, (x, w, b), labels, 1):
        assert error <= 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("vocabulary", [203, 256])
@pytest.mark.parametrize("low_memory", [False, True])
def test_a_bias_is_added_before_the_logits_are_rounded(device, dtype, vocabulary, low_memory):
    """Added after, it would be rounded the same way in every row, and the errors would pile up."""
    x, w, b, _ = problem(device, dtype, (8192,), 64, vocabulary)
    w.data *= 4
    labels = torch.multinomial(functional.linear(x, w, b).float().softmax(1), 1)[:, 0]
    loss = linear_cross_entropy(x, w, labels, b, low_memory=low_memory)
    for error in errors_over_pytorchs(loss, (x, w, b), labels, 64 * 0.3):
        assert error <= 1.3


@pytest.mark.parametrize(
    ("options", "ignored", "upstream"),
    [
        ({}, 0, 1020),
        ({}, 510, 510),
        ({"n_items": 1020}, 0, 1020),
        ({"chunk_size": 256}, 0, 1020),
        ({"reduction": "sum", "label_smoothing": 1 / 510}, 0, 510 / 509),
    ],
    ids=str,
)
def test_an_upstream_gradient_that_undoes_the_mean(device, options, ignored, upstream):
    """PyTorch's gradient at each label is then exactly -1, so its error is at its least."""
    x, w, _, _ = problem(device, torch.bfloat16, (1020,), 32, 4096)
    w.data /= 8
    labels = torch.randint(4096, (1020,), device=device)
    labels[:ignored] = -100
    shared = {key: options[key] for key in options.keys() & {"reduction", "label_smoothing"}}
    loss = linear_cross_entropy(x, w, labels, **options)
    for error in errors_over_pytorchs(loss, (x, w), labels, upstream, **shared):
        assert error <= 2


@pytest.mark.parametrize("chunk_size", [None, 256])
@pytest.mark.parametrize(
    ("rows", "usual", "rare", "reduction", "upstream"),
    [
        (1028, 1, 0, "mean", 1),
        (1028, 0.3, 0, "mean", 1),
        (1024, 0.51, 0.49, "mean", 1),
        (1024, 1, 0, "mean", 1020),
        (1024, 1, 3, "mean", 1032),
        (1024, 0.3, 0.3, "sum", 1 / 0.3),
    ],
)
def test_class_weights_that_leave_pytorchs_gradient_round(
    device, chunk_size, rows, usual, rare, reduction, upstream
):
    x, w, _, _ = problem(device, torch.bfloat16, (rows + 3,), 32, 4096)
    w.data /= 8
    labels = torch.randint(1, 4096, (rows + 3,), device=device)
    labels[:4], labels[-3:] = 0, -100
    weight = torch.full((4096,), float(usual), device=device)
    weight[0] = rare
    options = {"class_weight": weight, "reduction": reduction}
    loss = linear_cross_entropy(x, w, labels, chunk_size=chunk_size, **options)
    for error in errors_over_pytorchs(loss, (x, w), labels, upstream, **options):
        assert error <= 2


@pytest.mark.parametrize("options", [{"n_items": float("inf")}, {"logit_scale": 1e-38}], ids=str)
def test_a_vanishing_bfloat16_gradient_is_finite(device, options):
    x, w, _, labels = problem(device, torch.bfloat16)
    for gradient in gradients(linear_cross_entropy(x, w, labels, **options), x, w):
        assert gradient.abs().max() < 1e-30


@pytest.mark.parametrize("vocabulary", [4003, 4104])
def test_tiles_see_the_same_logits_as_chunks_with_a_bias(device, vocabulary):
    """A logit that differed in its last bit would give a sure row a large gradient."""
    x, w, b, _ = problem(device, torch.bfloat16, (700,), 256, vocabulary)
    sharp = (8 * w).detach().requires_grad_()
    labels = functional.linear(x, sharp, b).argmax(1)
    loss = linear_cross_entropy(x, sharp, labels, b, low_memory=True, reduction="sum")
    [gradient] = torch.autograd.grad(loss, sharp)
    # Each row's gradient of the logits sums to 0, and so do the classes' gradients.
    assert gradient.double().sum(0).norm() < 0.01 * gradient.double().norm()


@pytest.mark.parametrize(
    "options", [*OPTIONS, {"weight": True, "label_smoothing": 0.9, "softcap": 1.0}], ids=str
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_gradient_made_by_tiles_has_every_option(device, dtype, options):
    *leaves, labels = x, w, b, _ = problem(device, dtype, (3, 9), vocabulary=203)
    options = with_weights(options, 203, device)
    renamed = {"class_weight" if key == "weight" else key: it for key, it in options.items()}
    loss = linear_cross_entropy(x, w, labels, b, low_memory=True, **renamed)
    wanted = gradients(expected_of(*leaves, labels, **options)[0], *leaves)
    first = gradients(loss, *leaves, retain_graph=True)
    assert_near([*first, *gradients(loss, *leaves)], wanted * 2, 1.5 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("ignore_index", [0, 100, -1])
def test_tiles_of_masked_or_confident_logits(device, ignore_index):
    x, w, b, labels = problem(device, torch.bfloat16, (40,), vocabulary=203)
    labels = labels.clamp(0, 99).where(labels != -100, ignore_index)
    b.data[110:] = -torch.inf
    b.data[labels[0]] = 200
    loss = linear_cross_entropy(x, w, labels, b, ignore_index=ignore_index, low_memory=True)
    logits = functional.linear(x, w, b).double()
    expected = functional.cross_entropy(logits, labels, ignore_index=ignore_index)
    assert_near(gradients(loss, w), gradients(expected, w), 0.01)


@pytest.mark.parametrize("mask", [-1e5, -1e9, torch.finfo(torch.float32).min, -torch.inf])
@pytest.mark.parametrize("ignore_index", [-100, 0])
@pytest.mark.parametrize("upstream", [0, 1])
def test_tiles_of_a_row_whose_label_is_masked(device, mask, ignore_index, upstream):
    x, w, b, labels = problem(device, rows=(40,), vocabulary=203)
    b.data[0], b.data[110:] = 3, mask
    labels = labels.clamp(0, 99)
    labels[3] = 150
    upstreams = torch.where(labels == 150, upstream, 1.0)
    options = {"ignore_index": ignore_index, "reduction": "none"}
    ours = linear_cross_entropy(x, w, labels, b, chunk_size=8, **options)
    theirs = functional.cross_entropy(functional.linear(x, w, b).double(), labels, **options)
    assert_near(*(torch.autograd.grad(loss, (x, w, b), upstreams) for loss in (ours, theirs)))


def profiled(function):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        function()
    return profile.events()


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_nothing_larger_than_a_chunk_is_allocated(reduction, dtype):
    x, w, b, labels = problem("cpu", dtype, rows=(2048,), width=32, vocabulary=4096)
    options = {"reduction": reduction, "chunk_size": 128}
    events = profiled(lambda: linear_cross_entropy(x, w, labels, b, **options).sum().backward())
    assert w.nbytes <= max(it.self_cpu_memory_usage for it in events) <= 2048 * 4096 * 4 / 16


@pytest.mark.parametrize("low_memory", [False, True])
@pytest.mark.parametrize("rows", [4096, 40_000])
def test_scratch_memory_stays_within_its_limit(rows, low_memory):
    torch_on("cuda")
    x, w, _, labels = problem("cuda", torch.bfloat16, (rows,), 896, 151_936)
    gradients(linear_cross_entropy(x[:8], w, labels[:8]), x, w)  # cuBLAS takes its workspaces
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    gradients(linear_cross_entropy(x, w, labels, low_memory=low_memory), x, w)
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    kept = x.nbytes + w.nbytes
    assert peak - before - kept < (kept / 10 if low_memory else 600 * 2**20)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("low_memory", [False, True])
def test_chunks_and_tiles_share_the_rows(device, reduction, low_memory):
    *leaves, labels = x, w, b, _ = problem(device, torch.bfloat16, (1800,), 16, 203)
    options = {"reduction": reduction, "z_loss": 0.01}
    loss = linear_cross_entropy(x, w, labels, b, chunk_size=256, low_memory=low_memory, **options)
    wanted = gradients(expected_of(*leaves, labels, **options)[0], *leaves)
    assert_near(gradients(loss, *leaves), wanted, 0.012)


@pytest.mark.parametrize("autocast", [False, True])
def test_tiles_that_lie_in_the_weights_gradient(device, autocast):
    dtype = torch.float32 if autocast else torch.bfloat16
    *leaves, labels = x, w, b, _ = problem(device, dtype, (300,), 65, 40_001)
    w.data /= 2
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        loss = linear_cross_entropy(x, w, labels, b, low_memory=True)
    wanted = gradients(expected_of(*leaves, labels)[0], *leaves)
    assert_near(gradients(loss, *leaves), wanted, 0.012)


@pytest.mark.parametrize(
    ("trained", "products"), [((0, 1, 2), 3), ((0,), 2), ((1,), 2), ((2,), 1), ((), 1)]
)
def test_only_the_gradients_needed_are_computed(trained, products):
    *tensors, labels = x, w, b, _ = problem("cpu", vocabulary=40)
    for index, tensor in enumerate(tensors):
        tensor.requires_grad_(index in trained)
    leaves = [tensors[index] for index in trained]

    def step():
        loss = linear_cross_entropy(x, w, labels, b)
        if trained:
            loss.backward()

    assert sum(it.name in ("aten::mm", "aten::addmm") for it in profiled(step)) == products
    if trained:
        expected = torch.autograd.grad(expected_of(*tensors, labels)[0], leaves)
        assert_near([leaf.grad for leaf in leaves], expected)


@pytest.mark.parametrize("reentrant", [False, True])
def test_accumulated_under_checkpointing(device, reentrant):
    *leaves, labels = x, w, b, _ = problem(device)
    count = (labels != -100).sum()

    def loss(part, its_labels):
        return linear_cross_entropy(part, w, its_labels, b, n_items=count)

    for index in range(len(x)):
        checkpoint(loss, x[index], labels[index], use_reentrant=reentrant).backward()
    expected = torch.autograd.grad(expected_of(*leaves, labels)[0], leaves)
    assert_near([leaf.grad for leaf in leaves], expected)


@pytest.mark.parametrize("rows", [0, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_with_no_label_kept_all_is_zero(device, rows, dtype):
    *leaves, labels = x, w, b, _ = problem(device, dtype, rows=(rows,), width=4)
    weights = torch.ones(37, device=device)
    loss = linear_cross_entropy(x, w, labels.fill_(-100), b, class_weight=weights)
    assert not any(each.any() for each in (loss, *gradients(loss, *leaves)))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"weight": torch.zeros(8, 37)}, ValueError, r"must be \[..., K\] and \[V, K\]"),
        ({"weight": torch.zeros(37, 8).half()}, TypeError, "use one, or autocast"),
        ({"weight": torch.zeros(148, 1).byte()}, TypeError, "weight has dtype torch.uint8"),
        ({"weight": torch.zeros(37, 8, device="meta")}, ValueError, "weight is on meta"),
        ({"target": torch.zeros(7, 3).long()}, ValueError, r"target has shape \[7, 3\]"),
        ({"bias": torch.zeros(1)}, ValueError, r"bias has shape \[1\]"),
        ({"class_weight": torch.ones(3)}, ValueError, "class_weight has shape"),
        ({"chunk_size": 0}, ValueError, "chunk_size is 0"),
        ({"reduction": "average"}, ValueError, "reduction is 'average'"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    x, w, _, labels = problem("cpu")
    with pytest.raises(error, match=message):
        linear_cross_entropy(**{"input": x, "weight": w, "target": labels} | changes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ignore_index", None),
        ("ignore_index", 2**70),
        ("label_smoothing", None),
        ("logit_scale", "a"),
    ],
)
def test_a_bad_option_is_named_in_every_dtype(dtype, name, value):
    x, w, _, labels = problem("cpu", dtype)
    with pytest.raises((TypeError, ValueError), match=name):
        linear_cross_entropy(x, w, labels, **{name: value})

"""The losses in PyTorch's own float64 operations, and inputs for them."""

import torch
from torch.nn import functional

OPTIONS = [
    {},
    {"reduction": "sum", "label_smoothing": 0.1},
    {"reduction": "none", "z_loss": 0.01, "softcap": 3.0},
    {"weight": True, "z_loss": 0.01, "label_smoothing": 0.2},
    {"n_items": 50, "logit_scale": -0.5, "z_loss": 0.01},
]


def with_weights(options, vocabulary, device):
    weight = torch.rand(vocabulary, device=device) + 0.5
    return options | {"weight": weight} if "weight" in options else options


def random_labels(shape, vocabulary, device):
    labels = torch.randint(vocabulary, shape, device=device)
    labels.view(-1)[1::5] = -100
    return labels


def reference(logits, labels, weight=None, reduction="mean", label_smoothing=0.0, **options):
    """The loss, the z-loss, the accuracy and the predictions."""
    z = logits.double() * options.get("logit_scale", 1)
    if cap := options.get("softcap"):
        z = cap * torch.tanh(z / cap)
    kept = labels != -100
    weight = z.new_ones(z.shape[-1]) if weight is None else weight.double()
    entropy = functional.cross_entropy(
        z.flatten(0, -2),
        labels.flatten(),
        weight,
        reduction="none",
        label_smoothing=label_smoothing,
    ).view(labels.shape)
    z_term = options.get("z_loss", 0) * z.logsumexp(-1) ** 2 * kept
    predictions = z.argmax(-1).where(kept, -1)
    accuracy = (predictions == labels).double()
    if reduction != "none":
        entropy, z_term, accuracy = entropy.sum(), z_term.sum(), accuracy.sum() / kept.sum()
    if reduction == "mean":
        entropy = entropy / options.get("n_items", weight[labels[kept]].sum())
        z_term = z_term / options.get("n_items", kept.sum())
    return entropy + z_term, z_term, accuracy, predictions


def assert_near(actual, expected, tolerance=1e-5):
    """By norm, for one tensor or for several."""
    if isinstance(expected, torch.Tensor):
        actual, expected = [actual], [expected]
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        error = (ours.double() - theirs.double()).norm()
        assert error <= tolerance * theirs.double().norm()


def gradients(loss, *leaves, **keywords):
    """Under an upstream gradient that is not 1, and differs by row."""
    upstream = torch.linspace(0.3, 2, loss.numel(), device=loss.device).view(loss.shape)
    return torch.autograd.grad(loss, leaves, upstream.to(loss.dtype), **keywords)

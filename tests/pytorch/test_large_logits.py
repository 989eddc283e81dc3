"""On a GPU, the forward pass makes the gradient of large logits for a guessed upstream one."""

import pytest
import torch

import manygpu
from manygpu.torch import cross_entropy
from support.frameworks import torch_on
from support.losses import random_labels


@pytest.fixture
def batch():
    torch_on("cuda")
    logits = torch.randn(1100, 32_003, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    return logits, random_labels((1100,), 32_003, "cuda")


def assert_exact(gradient, batch, upstream):
    logits, labels = batch
    _, expected = manygpu.cross_entropy_with_grad(logits.detach(), labels, grad_output=upstream)
    assert torch.equal(gradient, expected)


def test_results_do_not_depend_on_earlier_steps(batch):
    first = cross_entropy(*batch).item()
    for upstream in (1, 1, 1, *[0.3] * 12, 7, 0, -2, 1):
        loss = cross_entropy(*batch)
        assert_exact(*torch.autograd.grad(upstream * loss, batch[0]), batch, upstream)
        assert loss.item() == first


def test_a_retained_graph_leaves_the_first_gradient_alone(batch):
    loss = cross_entropy(*batch)
    both = [torch.autograd.grad(it * loss, batch[0], retain_graph=True)[0] for it in (1, 3)]
    for gradient, upstream in zip(both, (1, 3), strict=True):
        assert_exact(gradient, batch, upstream)


def test_several_losses_hold_no_gradient_each(batch):
    for _ in range(4):
        torch.autograd.grad(cross_entropy(*batch), batch[0])
        torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    losses = [cross_entropy(*batch) for _ in range(3)]
    assert torch.cuda.memory_allocated() - before < batch[0].nbytes / 100
    assert_exact(*torch.autograd.grad(losses[0], batch[0]), batch, 1)


def test_a_graph_replays_with_another_upstream_gradient(batch):
    stream, graph, upstream = (
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
        torch.ones((), device="cuda"),
    )
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(4):
            torch.autograd.grad(cross_entropy(*batch), batch[0], upstream)
        with torch.cuda.graph(graph, stream=stream):
            [gradient] = torch.autograd.grad(cross_entropy(*batch), batch[0], upstream)
        for value in (1, 0.3, 1):
            upstream.fill_(value)
            graph.replay()
            assert_exact(gradient, batch, value)

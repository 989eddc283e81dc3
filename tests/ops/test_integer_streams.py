"""On a real GPU: the integer operations in graphs, on new threads and at full size."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import manygpu
from support.frameworks import torch_on


@pytest.fixture
def torch():
    return torch_on("cuda")


def random_int8(torch, *shape):
    generator = torch.Generator("cuda").manual_seed(sum(shape))
    return torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda", generator=generator)


def product_of(a, b):
    return (a.double() @ b.double()).int()


def test_a_graph_replays_on_new_data(torch):
    a, b = random_int8(torch, 301, 250), random_int8(torch, 250, 403)  # both need scratch
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = manygpu.int8_matmul(a, b)
        clipped = manygpu.max_relu(product, -product)

    a.random_(-128, 128)
    graph.replay()
    assert torch.equal(product, product_of(a, b))
    assert torch.equal(clipped, product.abs())


def test_a_thread_that_has_never_used_the_gpu(torch):
    a, b = random_int8(torch, 256, 128), random_int8(torch, 512, 128).T
    manygpu.int8_matmul(a, b)  # PyTorch keeps the memory, so the thread need not allocate any
    with ThreadPoolExecutor(1) as thread:
        product = thread.submit(manygpu.int8_matmul, a, b).result()
    assert torch.equal(product, product_of(a, b))


@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    [(512, 512, 512), (2048, 2048, 2048), (4096, 4096, 4096), (32, 8192, 8192), (8192, 8192, 128)],
)
def test_products_back_to_back_are_all_exact(torch, rows, columns, depth):
    a, b = random_int8(torch, rows, depth), random_int8(torch, columns + 1, depth)[1:].T
    expected = product_of(a, b)
    products = [manygpu.int8_matmul(a, b) for _ in range(5)]
    assert all(torch.equal(product, expected) for product in products)


def test_each_call_sees_the_result_of_the_one_before(torch):
    """These kernels start before their predecessors have finished, and must wait for them."""
    a, b = random_int8(torch, 1024, 1024), random_int8(torch, 1024, 1024).T

    def chain(multiply, clip):
        x = a
        for _ in range(8):
            x = multiply(x, b)
            x = multiply(x.view(torch.int8)[:, :1024], b)
            x = clip(x, x).view(torch.int8)[:, -1024:]
        return x

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = chain(manygpu.int8_matmul, manygpu.max_relu)
    graph.replay()
    assert torch.equal(got, chain(product_of, lambda x, _: x.relu()))

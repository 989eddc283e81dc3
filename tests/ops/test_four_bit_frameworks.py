"""The 4-bit operations on each framework's arrays, and on a real GPU's streams."""

import numpy as np
import pytest

import manygpu
from manygpu.ops._tuning import last_variant
from support.frameworks import FRAMEWORKS, framework_named, torch_on


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("leading", [(), (2, 3), (3, 150)])
def test_a_layer_is_quantised_saved_loaded_and_used(name, dtype, leading):
    framework, random = framework_named(name), np.random.default_rng(0)
    w, x, bias = (
        framework.upload(random.standard_normal(shape, np.float32), dtype)
        for shape in ((40, 256), (*leading, 256), (40,))
    )
    state = manygpu.quantize_4bit(w, nested=True).state_dict()
    assert {type(array) for array in state.values()} == {type(w)}
    q = manygpu.Weight4bit.from_state_dict(state)
    y = manygpu.linear_4bit(x, q, bias)
    if leading == (3, 150) and dtype == "float32":
        assert last_variant() == "dequantize"
    assert (type(y), y.dtype, tuple(y.shape)) == (type(x), x.dtype, (*leading, 40))

    weight, x, bias, y, on_host = (
        np.asarray(framework.download(array), np.float64)
        for array in (manygpu.dequantize_4bit(q), x, bias, y, w)
    )
    assert np.linalg.norm(weight - on_host) < 0.11 * np.linalg.norm(on_host)
    tolerance = 1e-5 if dtype == "float32" else 1e-2
    assert np.linalg.norm(x @ weight.T + bias - y) < tolerance * np.linalg.norm(y)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_weight_moves_to_the_cpu(name):
    framework = framework_named(name)
    w = framework.upload(np.random.default_rng(0).standard_normal((5, 64)), "float32")
    q = manygpu.quantize_4bit(w, nested=True)
    values = np.asarray(manygpu.dequantize_4bit(q.to("cpu")))
    np.testing.assert_array_equal(values, framework.download(manygpu.dequantize_4bit(q)))


@pytest.mark.parametrize("tokens", [2, 500])
def test_neither_autograd_nor_autocast_sees_the_call(tokens):
    torch = torch_on("cpu")
    q = manygpu.quantize_4bit(torch.randn(8, 64))
    with torch.autocast("cpu"):
        y = manygpu.linear_4bit(torch.randn(tokens, 64, requires_grad=True), q)
    assert (y.dtype, y.requires_grad) == (torch.float32, False)


def test_a_weight_on_another_device_is_refused_until_it_moves():
    torch = torch_on("cuda")
    q, x = manygpu.quantize_4bit(torch.randn(8, 64), nested=True), torch.randn(2, 64)
    with pytest.raises(ValueError, match=r"q\.packed is on the CPU"):
        manygpu.linear_4bit(x.cuda(), q)
    y = manygpu.linear_4bit(x.cuda(), q.to("cuda"))
    torch.testing.assert_close(y.cpu(), manygpu.linear_4bit(x, q))


@pytest.mark.parametrize("tokens", [1, 16, 64, 600])
def test_a_graph_of_dependent_layers_replays_on_new_data(tokens):
    torch = torch_on("cuda")
    w, x = (torch.randn(rows, 4096, device="cuda", dtype=torch.bfloat16) for rows in (4096, tokens))

    def layers(between):
        q, y = manygpu.quantize_4bit(w / 64, nested=True), x
        for _ in range(8):
            between()
            y = manygpu.linear_4bit(y, q)
        return y

    layers(torch.cuda.synchronize)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = layers(lambda: None)
    for _ in range(3):
        w.normal_()
        x.normal_()
        graph.replay()
        assert torch.equal(captured, layers(torch.cuda.synchronize))


@pytest.mark.parametrize("tokens", [1, 64, 600])
def test_a_call_keeps_no_memory(tokens):
    torch = torch_on("cuda")
    w, x = (torch.randn(rows, 4096, device="cuda", dtype=torch.bfloat16) for rows in (4096, tokens))
    q = manygpu.quantize_4bit(w)
    x @ w.T  # cuBLAS takes its workspace now
    before = torch.cuda.memory_allocated()
    manygpu.linear_4bit(x, q)
    assert torch.cuda.memory_allocated() == before

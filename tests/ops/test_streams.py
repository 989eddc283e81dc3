"""On a real GPU: work goes to the caller's stream, and graphs can capture it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import manygpu
from support.frameworks import framework_named, torch_on

BUSY_CYCLES = 200_000_000  # long enough that work on any other stream would finish first


@pytest.fixture
def torch():
    return torch_on("cuda")


def random_batch(torch, vocabulary=50257):
    logits = torch.randn(64, vocabulary, device="cuda", dtype=torch.bfloat16)
    return logits, torch.randint(vocabulary, (64,), device="cuda")


@pytest.mark.parametrize("name", ["torch-gpu", "cupy"])
def test_a_call_queues_behind_the_current_streams_work(torch, name):
    framework_named(name)
    logits, labels = random_batch(torch)
    logits = logits.float()
    expected = manygpu.cross_entropy(logits, labels)
    late = torch.zeros_like(logits)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()

    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        late.copy_(logits)
        if name == "cupy":
            import cupy

            with cupy.cuda.ExternalStream(stream.cuda_stream):
                loss = manygpu.cross_entropy(cupy.from_dlpack(late), labels)
        else:
            loss = manygpu.cross_entropy(late, labels)
    stream.synchronize()
    assert float(loss) == float(expected)


@pytest.mark.parametrize("vocabulary", [1000, 262144, 1_500_001])
def test_a_graph_replays_on_new_data(torch, vocabulary):
    logits, labels = random_batch(torch, vocabulary)
    options = {
        "weight": torch.rand(vocabulary, device="cuda", dtype=torch.bfloat16),
        "n_items": torch.tensor(5, device="cuda"),
    }
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = manygpu.cross_entropy_with_grad(logits, labels, **options)

    logits.normal_()
    options["n_items"].fill_(9)
    graph.replay()
    expected = manygpu.cross_entropy_with_grad(logits, labels, **options)
    assert all(map(torch.equal, captured, expected))


def test_a_thread_that_has_never_used_the_gpu(torch):
    logits, labels = random_batch(torch)
    with ThreadPoolExecutor(1) as thread:
        losses = [thread.submit(manygpu.cross_entropy, logits, labels).result() for _ in range(3)]
    expected = manygpu.cross_entropy(logits, labels)
    assert all(torch.equal(loss, expected) for loss in losses)


def test_a_scalar_may_stay_on_the_host_but_labels_may_not(torch):
    logits, labels = random_batch(torch)
    loss = manygpu.cross_entropy(logits, labels, n_items=torch.tensor(7))
    assert torch.equal(loss, manygpu.cross_entropy(logits, labels, n_items=7))
    with pytest.raises(ValueError, match=r"labels is on the CPU, but logits is on .* GPU 0"):
        manygpu.cross_entropy(logits, labels.cpu())


def test_devices_agree_with_pytorch(torch):
    for device in manygpu.devices():
        theirs = torch.cuda.get_device_properties(device.index)
        assert (device.name, device.warp_size) == (theirs.name, theirs.warp_size)
        assert device.compute_units == theirs.multi_processor_count
        assert device.memory == pytest.approx(theirs.total_memory, rel=0.02)
    assert len(manygpu.devices()) == torch.cuda.device_count()

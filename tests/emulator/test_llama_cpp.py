"""llama.cpp as Debian built it against HIP 6, with rocBLAS. Unpacked, that is 5 GB."""

import pytest

from support.llama_cpp import failures_among, run_llama, sample_of_cases

pytestmark = [pytest.mark.toolchain, pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])]

OPERATIONS_OF_A_LAYER = ["GET_ROWS", "RMS_NORM", "MUL_MAT", "ROPE", "SOFT_MAX", "SWIGLU"]

PROMPT = "The five largest cities of France are"
OPTIONS = "-n 10 --temp 0 -c 256 -t 1 --no-warmup -no-cnv --fit off -lv 4"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    pytest.importorskip("gguf", reason="the dependency group `models` is not installed")
    from support.smollm import write_smollm

    path = tmp_path_factory.mktemp("model") / "smollm.gguf"
    write_smollm(path)
    yield path
    path.unlink()


def test_the_operations_of_a_layer(target):
    sample = sample_of_cases(target, OPERATIONS_OF_A_LAYER)
    assert sorted(sample) == sorted(OPERATIONS_OF_A_LAYER)
    assert failures_among([case for cases in sample.values() for case in cases[:3]], target) == {}


@pytest.mark.full
def test_a_sample_of_every_operation(target):
    sample = sample_of_cases(target)
    assert len(sample) > 100
    failures = [failures_among(cases, target) for cases in sample.values()]
    assert not any(failures), list(filter(None, failures))


@pytest.mark.full
def test_a_model_writes_the_same_ten_tokens_as_on_the_cpu(target, model):
    def write(*placement):
        arguments = ["-m", model, "-p", PROMPT, *OPTIONS.split(), *placement]
        run = run_llama("usr/bin/llama-completion", arguments, target)
        assert (run.status, run.findings) == (0, []), run.log[-4000:]
        return run

    on_cpu, on_gpu = write("--device", "none"), write("-ngl", "99")
    assert (on_cpu.kernels, on_gpu.kernels > 5) == (0, True)
    assert "offloaded 31/31 layers" in on_gpu.log
    assert on_cpu.output.startswith(f"{PROMPT} Paris")
    assert on_gpu.output == on_cpu.output

"""nvcc with sccache and no workers, against nvcc alone."""

import os
import socket

import pytest

from manygpu.builder.commands import StepFailedError
from manygpu.builder.spreading.inside import slots
from manygpu.builder.spreading.inside.nvcc import start
from support.spread_projects import Compiler, Steps

pytestmark = pytest.mark.toolchain
full = pytest.mark.full


@pytest.mark.parametrize(
    "toolchain", ["cuda-13.4", *(pytest.param(f"cuda-{v}", marks=full) for v in ("12.9", "13.0"))]
)
def test_a_new_target_compiles_only_that_target(tmp_path, monkeypatch, toolchain):
    nvcc = Compiler(tmp_path, monkeypatch, toolchain)
    nvcc.run("local", [90])
    assert nvcc.steps == Steps(0, 2, {})
    made = nvcc.run("local", [80, 90])
    assert nvcc.steps == Steps(2, 2, {})
    assert made == nvcc.run("off", [80, 90])


def test_an_edit_that_one_target_sees_compiles_that_target_again(tmp_path, monkeypatch):
    nvcc = Compiler(tmp_path, monkeypatch)
    header = "#if __CUDA_ARCH__ == 900\n#define SCALE {}\n#else\n#define SCALE 3\n#endif\n"
    (tmp_path / "scale.h").write_text(header.format(3))
    before = nvcc.run("local", [80, 90])
    (tmp_path / "scale.h").write_text(header.format(5))
    assert nvcc.run("local", [80, 90]) != before
    assert nvcc.steps == Steps(2, 2, {})


@full
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("-c ../hidden.cu", 2),
        ("-c ../waves.cu -g -lineinfo -Xptxas -O2 --use_fast_math", 2),
        ("-dc ../waves.cu", 2),
        ("-shared -Xcompiler=-fPIC,-s ../waves.cu", 2),
        ("-cubin ../waves.cu", 1),
        ("-c ../waves.cu -lineinfo --source-in-ptx", 1),
        ("-c ../waves.cu -G", 0),
    ],
)
def test_options_give_the_same_bytes(tmp_path, monkeypatch, options, steps):
    nvcc = Compiler(tmp_path, monkeypatch)
    alone = nvcc.run("off", [80], options)
    assert nvcc.run("local", [80], options) == alone
    assert nvcc.steps == Steps(0, steps, {})


@pytest.mark.parametrize(("mode", "threads"), [("-c", ["--threads=2"]), ("-shared", [])])
def test_targets_run_at_once_except_in_a_link(monkeypatch, mode, threads):
    started = []
    monkeypatch.setattr(os, "environ", {slots.FOLDER: "/steps"})
    monkeypatch.setattr(os, "execv", lambda _, argv: started.extend(argv))
    start("nvcc", ["-ccbin=g++", "-gencode=first", "-gencode=second", mode, "a.cu"])
    assert started[started.index("a.cu") + 1 :] == threads


@full
@pytest.mark.parametrize("name", ["with space", "größe"])
def test_line_information_has_the_real_folder(tmp_path, monkeypatch, name):
    nvcc, options = Compiler(tmp_path / name, monkeypatch), "-c ../waves.cu -lineinfo"
    assert nvcc.run("local", [80], options) == nvcc.run("off", [80], options)


@full
def test_a_warning_comes_from_the_cache_too_and_an_error_is_the_usual_one(tmp_path, monkeypatch):
    nvcc = Compiler(tmp_path, monkeypatch)
    source = "__global__ void k() {{\n#ifdef __CUDA_ARCH__\n{}\n#endif\n}}\n"
    (tmp_path / "waves.cu").write_text(source.format("int unused;"))
    alone = nvcc.run("off", [80])
    assert '"unused" was declared' in "".join(alone[1])
    assert nvcc.run("local", [80]) == nvcc.run("local", [80]) == alone
    assert nvcc.steps == Steps(2, 0, {})

    (tmp_path / "waves.cu").write_text(source.format("unknown();"))
    outputs = []
    for sccache in ("off", "local"):
        with pytest.raises(StepFailedError, match=r'waves.cu\(3\): error: .*"unknown"') as failure:
            nvcc.run(sccache, [80])
        outputs.append(failure.value.output)
    assert outputs[0] == outputs[1]


@full
@pytest.mark.parametrize("is_frozen", [False, True], ids=["absent", "frozen"])
def test_a_scheduler_that_does_not_answer_costs_only_time(tmp_path, monkeypatch, is_frozen):
    nvcc = Compiler(tmp_path, monkeypatch)
    monkeypatch.setenv("MANYGPU_SCCACHE_TOKEN", "made-up")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("manygpu.builder.spreading.sccache._ANSWER_SECONDS", 5)
    with socket.socket() as scheduler:
        scheduler.bind(("127.0.0.1", 0))
        if is_frozen:
            scheduler.listen()
        made = nvcc.run(f"http://127.0.0.1:{scheduler.getsockname()[1]}", [80])
    assert "the scheduler does not answer, so check MANYGPU_SCCACHE" in "".join(nvcc.said)
    assert nvcc.steps == Steps(0, 2, {})
    assert made == nvcc.run("off", [80])

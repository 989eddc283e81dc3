import json
from pathlib import Path

import pytest

from manygpu.repro.case import read_case
from support.command_line import manygpu


def doctor_file(target, compilers=(), runtime=None):
    """This machine's real report, with the reporter's GPU and packages."""
    Path("empty").mkdir()
    report = manygpu("doctor", "--json", "empty").json
    report["gpus"] = [{"target": target, "hidden_by": None}] if target else []
    report["packages"] = [
        {"name": "manygpu", "libraries": [{"compilers": ["CUDA 13.4", "clang 22.1.0"] * 2}]},
        {"name": "theirs", "libraries": [{"compilers": list(compilers)}]},
    ]
    report["runtimes"] = [{"path": runtime}] if runtime else []
    Path("doctor.json").write_text(json.dumps(report))
    return "doctor.json"


@pytest.mark.parametrize(
    ("target", "compilers", "runtime", "reported", "first", "is_near"),
    [
        ("sm_90", ["CUDA 13.1"], None, "cuda-13.1", "cuda-13.1", False),
        ("sm_90", ["CUDA 12.6"], None, "cuda-12.6", "cuda-12.9", True),
        ("gfx942:xnack-", ["clang 19.0.0 (ROCm 6.4.1)"], None, "rocm-6.4", "rocm-6.4", True),
        ("gfx1100", ["clang 19.1.7"], None, "clang-19", "rocm-6.4", False),
        ("gfx1100", [], "/opt/rocm/lib/libamdhip64.so.7.0.70002", "rocm-7.0", "rocm-7.2", True),
    ],
)
def test_doctor_gives_target_and_versions(target, compilers, runtime, reported, first, is_near):
    outcome = manygpu("repro", "new", "mine", "--doctor", doctor_file(target, compilers, runtime))
    case = read_case(Path("mine"))
    assert str(case.targets[0]) == target.partition(":")[0]
    assert (case.reported, case.toolchains[0].name) == (reported, first)
    assert ("near match" in outcome.out) == is_near


@pytest.mark.parametrize(("target", "only"), [("gfx950", "rocm-7.2"), ("sm_101", "cuda-12.9")])
def test_toolchains_that_lack_the_target_are_left_out(target, only):
    assert manygpu("repro", "new", "mine", f"--target={target}").status == 0
    assert list(map(str, read_case(Path("mine")).toolchains)) == [only]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs a target"),
        (["--doctor=junk"], "not a report"),
        (["--target=cpu"], "needs a GPU"),
        (["--target=sm_70"], "too old"),
        (["--target=cpu", "--wheel=junk"], "not a wheel"),
        (["--target=cpu", "--smoke=no_such_package.cases"], "not an installed package"),
        (["--target=sm_90", "--checks=."], "add --wheel"),
    ],
)
def test_a_refused_case_leaves_no_folder(words, message):
    Path("junk").write_text("[1]")
    outcome = manygpu("repro", "new", "mine", *words)
    assert (outcome.status, message in outcome.err) == (2, True)
    assert not Path("mine").exists()


def test_an_existing_folder_is_left_alone(write_case):
    before = (write_case() / "case.toml").read_text()
    assert manygpu("repro", "new", "case", "--target=sm_90").status == 2
    assert Path("case/case.toml").read_text() == before


@pytest.mark.full
@pytest.mark.usefixtures("runner")
def test_a_new_case_runs_as_it_is():
    manygpu("repro", "new", "mine", "--target=gfx950")
    outcome = manygpu("repro", "run", "mine")
    assert (outcome.status, "all 64 answers are right" in outcome.out) == (0, True)

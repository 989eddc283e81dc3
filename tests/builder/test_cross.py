"""What `--archs` plans and refuses. test_cross_builds.py has the real builds."""

import hashlib
import re
import shutil

import pytest

from manygpu.builder.matrix import load_matrix
from manygpu.builder.variants import choose_variant
from manygpu.emulator.native import library_path
from manygpu.errors import CannotRunError
from manygpu.toolchains.components import PinnedFile, component_named, pinned_pythons, recipes
from manygpu.toolchains.downloads import download
from manygpu.toolchains.pins import TOOLCHAINS
from support import made_up
from support.command_line import manygpu
from support.projects import TINY, Project

BOTH = 'smoke = "tiny.cases"\narchs = ["aarch64", "x86_64"]'


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project.copy_of(TINY, tmp_path / "tiny")
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("MANYGPU_CACHE_DIR", str(tmp_path / "cache"))
    yield project
    assert not list(tmp_path.glob("cache/downloads*"))
    assert not (project.folder / "dist").exists()


def jobs(*arguments):
    outcome = manygpu("build", "--list-jobs", *arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out.split()


def refusal(*arguments):
    outcome = manygpu("build", *arguments)
    assert outcome.status == 2
    return " ".join(outcome.err.split())


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], ["all"]),
        (["--archs", "aarch64"], ["all-aarch64"]),
        (["--archs", "x86_64,aarch64"], ["all", "all-aarch64"]),
        (["--archs", "ARM64 aarch64", "--archs", "amd64"], ["all", "all-aarch64"]),
        (["--archs=x86_64,aarch64", "--targets=8.0 gfx942"], ["sm80.gfx942", "sm80-aarch64"]),
        (["--archs=x86_64,aarch64", "--targets=8.0 9.0a"], ["cuda", "all-aarch64"]),
        (["--archs=x86_64,aarch64", "--only=all-aarch64"], ["all-aarch64"]),
    ],
)
def test_each_processor_is_a_job(project, arguments, names):
    assert jobs(*arguments) == names


def test_the_option_overrules_the_matrix(project):
    with project.edited("pyproject.toml", 'smoke = "tiny.cases"', BOTH):
        assert jobs() == ["all", "all-aarch64"]
        assert jobs("--archs", "x86_64") == ["all"]


def test_amd_targets_alone_drop_the_matrixs_arm_job_and_say_so(project):
    with project.edited("pyproject.toml", 'smoke = "tiny.cases"', BOTH):
        outcome = manygpu("build", "--list-jobs", "--targets", "gfx942")
    assert outcome.out.split() == ["gfx942"]
    assert "aarch64: left out" in outcome.err


def test_the_arm_wheel_has_every_nvidia_library_and_its_own_report():
    variant = choose_variant(load_matrix(TINY), None, processor="aarch64")
    [library] = variant.matrix.libraries
    assert library.targets == load_matrix(TINY).library_named("cuda").targets
    assert library.toolchain.component == "cuda-13.4-aarch64"
    assert (variant.label, variant.report_name) == (None, "report-aarch64.json")


@pytest.mark.parametrize("name", ["ppc64le", "sm_90", "", "aarch64,riscv64"])
def test_an_unknown_processor_is_refused(project, name):
    assert "choose from x86_64, aarch64" in refusal("--archs", name)


@pytest.mark.parametrize("archs", ["aarch64", "x86_64,aarch64"])
def test_amd_targets_alone_are_refused(project, archs):
    assert "ROCm has no aarch64 runtime" in refusal("--archs", archs, "--targets", "gfx942")


@pytest.mark.parametrize("own", ['{ image = "cuda:13" }', '{ root = "/usr/local/cuda" }'])
def test_ones_own_toolchain_is_refused(project, own):
    with project.edited("pyproject.toml", '"cuda-13.4"', own):
        assert "library cuda has your own toolchain" in refusal("--archs", "aarch64")


@pytest.mark.parametrize("setup", ["import setuptools", "import torch.utils.cpp_extension"])
def test_a_project_with_a_build_of_its_own_is_refused(project, setup):
    (project.folder / "CMakeLists.txt").unlink()
    (project.folder / "pyproject.toml").unlink()
    (project.folder / "setup.py").write_text(setup)
    said = refusal("--archs", "x86_64,aarch64", "--targets", "sm_90")
    assert "cannot cross-build this project for aarch64" in said


def test_a_fetched_project_is_refused_unless_it_is_trusted(project, tmp_path):
    sdist = shutil.make_archive(tmp_path / "tiny_kernels-1.0", "gztar", tmp_path, "tiny")
    assert "cannot cross-build a fetched project" in refusal(sdist, "--archs", "aarch64")
    assert jobs(sdist, "--archs", "aarch64", "--engine", "local") == ["all-aarch64"]


def test_a_merge_asks_for_the_arm_part(project, tmp_path):
    said = refusal("--archs", "aarch64", "--merge", tmp_path)
    assert "build it with --part cuda --archs aarch64" in said
    assert "rocm" not in said


@pytest.mark.parametrize("toolchain", [each for each in TOOLCHAINS if each.cuda], ids=str)
def test_each_cuda_toolchain_has_the_same_runtime_for_arm(toolchain):
    native = component_named(toolchain.name).files
    files = component_named(f"{toolchain.name}-aarch64").files
    assert files[: len(native)] == native
    [runtime] = (file.name.split("-") for file in files if file.processor == "aarch64")
    assert runtime[0].startswith("nvidia_cuda_runtime")
    assert any(re.search(rf"(cudart|runtime)-{runtime[1]}-", file.name) for file in native)


def test_each_python_is_pinned_for_arm():
    for version in pinned_pythons():
        paths = [
            file.path for file in component_named("python-{}.{}-aarch64".format(*version)).files
        ]
        assert any(
            path.startswith("linux-aarch64/python-{}.{}.".format(*version)) for path in paths
        )
        assert not any(path.startswith("linux-64/") for path in paths)


def test_no_component_for_x86_has_a_file_for_arm():
    for name in (name for name in recipes() if not name.endswith("-aarch64")):
        assert not any("aarch64" in file.path for file in component_named(name).files)


def test_packages_of_one_name_for_two_processors_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYGPU_CACHE_DIR", str(tmp_path))
    contents = {}
    for folder, platform in (("downloads-aarch64", "linux-aarch64"), ("downloads", "linux-64")):
        made_up.write(tmp_path / folder / "mutex-1-0.conda", data := platform.encode())
        digest = hashlib.sha256(data).hexdigest()
        contents[PinnedFile("conda", f"{platform}/mutex-1-0.conda", digest)] = data
    found = download(list(contents), print)
    assert [(file, path.read_bytes()) for file, path in found.items()] == list(contents.items())


def test_an_arm_machine_is_told_where_to_build_and_emulate(project, monkeypatch, tmp_path):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    outcome = manygpu("build")
    assert outcome.status == 3
    assert "with --archs aarch64" in " ".join(outcome.err.split())
    monkeypatch.setattr("manygpu.__path__", [str(tmp_path)])
    with pytest.raises(CannotRunError, match="only on x86-64"):
        library_path()

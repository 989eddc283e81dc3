"""Installs from source, and the project's own wheel."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from manygpu.builder.interpreters import STABLE_ABI, pinned_python
from manygpu.builder.venvs import index_settings, uv_program
from manygpu.containers.engines import choose_engine
from manygpu.resources import resource_dir
from support.projects import CHECKOUT, TINY, Project


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    return Project.of_checkout(tmp_path / "a checkout").folder


def as_sdist(checkout):
    script = "import scikit_build_core.build as b; b.build_sdist('..')"
    run(sys.executable, "-c", script, cwd=checkout)
    return next(checkout.parent.glob("*.tar.gz"))


def as_git_url(checkout):
    run("git", "init", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", "-c", "user.name=t", "-c", "user.email=t@invalid", "commit", "-m.", cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "targets"),
    [(str, ""), (as_git_url, ""), (as_sdist, "gfx1151")],
    ids=["folder", "git", "sdist-with-a-target"],
)
def test_pip_installs_from_source_with_no_toolkit(checkout, tmp_path, source, targets):
    # The Python that runs the tests may have no headers.
    run(pinned_python(STABLE_ABI, print), "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    env = {**os.environ, "MANYGPU_TARGETS": targets, "PYTHONPATH": ""}
    run(python, "-m", "pip", "install", source(checkout), env=env)
    script = (
        "import manygpu, numpy as np\n"
        "loss = manygpu.cross_entropy(np.zeros((1, 8), 'float32'), np.zeros(1, 'int64'))\n"
        "print(float(loss), *manygpu.compiled_targets())"
    )
    loss, *built = run(python, "-I", "-c", script).split()
    assert float(loss) == pytest.approx(2.0794415)
    assert built == targets.split()


@pytest.mark.toolchain
def test_pip_builds_another_project_for_the_targets_in_the_environment(tmp_path):
    lines = []
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    host = choose_engine("local", print).host_environment(print)
    env = {"MANYGPU_TARGETS": "gfx1151"}
    assert host.run([*pip, "-w", tmp_path, TINY], env=env, on_line=lines.append) == 0, lines
    with zipfile.ZipFile(next(tmp_path.glob("*-linux_x86_64.whl"))) as wheel:
        libraries = sorted(name for name in wheel.namelist() if name.endswith(".so"))
        assert libraries == ["tiny/libtiny_cpu.so", "tiny/libtiny_rocm.so"]
        assert json.loads(wheel.read("tiny/libtiny_rocm.manygpu.json"))["targets"] == ["gfx1151"]


def test_the_install_carries_what_other_projects_build_with():
    assert (resource_dir("cmake") / "Manygpu.cmake").is_file()
    assert (resource_dir("docker") / "rocm.Dockerfile").is_file()
    assert (resource_dir("include") / "device/wave_reduce.h").is_file()


@pytest.mark.toolchain
@pytest.mark.parametrize("python", ["3.10", "3.11"])
def test_the_requirements_can_be_met_on_the_oldest_pythons(python):
    resolve = ["pip", "compile", "--python-version", python, "--all-extras", "pyproject.toml"]
    pins = run(uv_program(), *resolve, cwd=CHECKOUT, env={**os.environ, **index_settings()})
    assert "\nplatformdirs==" in pins

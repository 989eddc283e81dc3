"""The operations on targets and toolkits outside the default matrix.

A build fails unless its instruction checks and its smoke tests pass.
"""

import json

import pytest

import manygpu
from manygpu.builder.matrix import load_matrix
from support.projects import CHECKOUT, Project

pytestmark = pytest.mark.full


@pytest.fixture
def project(tmp_path):
    return Project.of_checkout(tmp_path)


def evidence(project):
    (report,) = (project.folder / "dist").glob("report*.json")
    return {row["target"]: row["evidence"] for row in json.loads(report.read_bytes())["targets"]}


def test_gfx1010_has_scalar_dot_products_and_sm_107f_has_s8x4(project):
    project.build("--targets", "gfx1010 sm_107f")
    assert evidence(project)["gfx1010"] == "emulated"
    assert evidence(project)["sm_107f"] in ("inspected", "ran")


def test_cuda_13_0_fuses_no_minimum_or_maximum(project):
    with project.edited("pyproject.toml", 'toolchain = "cuda-13.4"', 'toolchain = "cuda-13.0"'):
        project.build("--targets", "sm_90a", "--engine", "local")  # quicker than a new image
    has_hopper = any(device.target.family == "hopper" for device in manygpu.devices())
    assert evidence(project) == {"sm_90a": "ran" if has_hopper else "inspected"}


def test_clang_19_builds_every_amd_target_but_gfx950(project):
    (library,) = load_matrix(CHECKOUT).of_vendor("amd").libraries
    targets = [str(target) for target in library.targets if target.name != "gfx950"]
    with (
        project.edited("pyproject.toml", ' "gfx950",', ""),
        project.edited("pyproject.toml", 'toolchain = "rocm-7.2"', 'toolchain = "rocm-6.4"'),
    ):
        project.build("--targets", " ".join(targets), "--engine", "local")
    assert evidence(project) == dict.fromkeys(targets, "emulated")

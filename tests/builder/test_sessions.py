"""noxfile.py, started as the README says, on a Python that has no nox."""

import shutil
import subprocess
import sys

import pytest

from support import made_up
from support.projects import CHECKOUT

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions") / "a checkout"
    for name in ("python", "tools"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("noxfile.py", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, folder)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    return folder


def nox(checkout, *arguments):
    argv = [checkout / "bare/bin/python", "noxfile.py", *arguments]
    done = subprocess.run(argv, cwd=checkout, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_noxfile_sets_up_nox_and_lists_its_sessions(checkout):
    status, output = nox(checkout, "--list")
    assert status == 0, output
    for name in ("build", "build-cuda", "build-rocm", "smoke(gfx1151)", "tests", "lint", "full"):
        assert f" {name} -> " in output


@pytest.mark.parametrize(
    ("targets", "message"), [("sm_90a", "sm_90a is another vendor's"), ("gfx1159", "gfx1159")]
)
def test_a_vendors_session_refuses_other_targets(checkout, targets, message):
    status, output = nox(checkout, "-s", "build-rocm", "--", "--targets", targets)
    assert status == 1
    assert message in output
    assert "Traceback" not in output


def test_an_arm_machine_smokes_its_own_wheel_and_no_amd_target(checkout, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import platform\nplatform.machine = lambda: 'aarch64'\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    made_up.write(checkout / "dist/report-aarch64.json", b"no report")
    status, output = nox(checkout, "-s", "smoke(gfx942)", "smoke(sm_80)")
    assert status == 1
    assert "skipped: ROCm has no aarch64 runtime" in output
    assert "report-aarch64.json" in output

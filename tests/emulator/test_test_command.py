"""A wheel's own test command on the emulator: what earns `emulated`, and what does not."""

import json
import shutil

import pytest

from support.foreign_wheel import ForeignWheel

pytestmark = pytest.mark.toolchain


@pytest.fixture
def wheel(program, tmp_path, monkeypatch):
    wheel = ForeignWheel(tmp_path, {"demo/bugs": program("bugs", "gfx942")})
    (wheel.site / "demo/bugs").chmod(0o755)
    shutil.copy(wheel.site / "demo/bugs", tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(wheel.site)
    return wheel


@pytest.mark.parametrize(
    ("command", "status", "evidence", "text"),
    [
        ("site/demo/bugs repaired", 0, "emulated", "ran 10 of 18 kernels"),
        ("site/demo/bugs repaired; false", 1, "inspected", "exited with status 1"),
        ("site/demo/bugs repaired overrun", 1, "inspected", "out of bounds"),
        ("site/demo/bugs repaired unknown-call", 3, "inspected", "hipIpcCloseMemHandle"),
        ("site/demo/bugs", 3, "inspected", "no kernel was launched"),
        ("copy repaired", 3, "inspected", "ran none of the wheel's kernels"),
    ],
)
def test_only_a_clean_run_of_the_wheels_kernels_is_evidence(wheel, command, status, evidence, text):
    outcome = wheel.smoke("{project}/" + command, "--emulate")
    (row,) = json.loads(wheel.report.read_text())["targets"]
    assert (outcome.status, row["evidence"]) == (status, evidence)
    assert text in " ".join(outcome.out.split())

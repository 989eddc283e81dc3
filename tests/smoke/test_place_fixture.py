"""The `place` fixture, the `requires` mark and the emulated targets' own processes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.places import sites

TESTS = Path(__file__).parents[1]
SAMPLE = """
import os
import pytest

@pytest.mark.requires("mfma")
def test_needs_mfma(place):
    assert place.emulated

def test_fails(place):
    assert not place.emulated, "failed in the child"

def test_overruns(place):
    array = place.empty(1, dtype="uint8")
    array.allocation.memory.fill(array.address, 0, 2)

def test_dies(place):
    if place.emulated:
        os._exit(0)
"""


def test_outcomes_come_back_from_each_place(tmp_path):
    if not {"gfx942-emulated", "gfx1151-emulated"} <= {site.id for site in sites()}:
        pytest.skip("this install lacks gfx942 or gfx1151")
    shutil.copy(TESTS / "conftest.py", tmp_path)
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n  full\n  requires")
    search_path = os.pathsep.join([str(TESTS), *sys.path])
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-rs", "-m", "not full", "-k", "not gpu"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    outcomes = dict(re.findall(r"::test_(\S+) ([A-Z]+)", done.stdout))
    assert outcomes == {
        "needs_mfma[cpu]": "SKIPPED",
        "needs_mfma[gfx942-emulated]": "PASSED",
        "needs_mfma[gfx1151-emulated]": "SKIPPED",
        "fails[cpu]": "PASSED",
        "fails[gfx942-emulated]": "FAILED",
        "fails[gfx1151-emulated]": "FAILED",
        "overruns[cpu]": "ERROR",
        "overruns[gfx942-emulated]": "ERROR",
        "overruns[gfx1151-emulated]": "ERROR",
        "dies[cpu]": "PASSED",
        "dies[gfx942-emulated]": "FAILED",
        "dies[gfx1151-emulated]": "FAILED",
    }
    assert "gfx1151 lacks mfma" in done.stdout
    assert "failed in the child" in done.stdout

"""The manual's examples, run as they stand."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from manygpu import compatibility, devices
from manygpu.builder.matrix import Matrix, read_matrix
from manygpu.cli import parse_arguments
from support.manual import blocks
from support.projects import CHECKOUT, own_report

PYTHON = blocks("python")
COMMANDS = list(
    dict.fromkeys(
        command
        for block in blocks("sh", "console")
        for command in block.commands
        if command.startswith("manygpu ") and "[" not in command  # which would be a synopsis
    )
)
# The other commands need a project, an environment or a program, which their own tests make.
RUNS_ON_OUR_WHEEL = re.compile(r"manygpu (--version|audit|inspect|repro|smoke|targets)")
# Our wheel lacks what these ask for, or the bug is there.
ANSWERS_NO = re.compile(
    r"--driver 570|audit any\.whl|repro run (?!.*--fix)(wave-size|(?!.*rocm-7))"
)


def arguments_of(command):
    return shlex.split(re.split(r" [>|&]", command)[0])[1:]


def runnable_commands():
    for command in filter(RUNS_ON_OUR_WHEEL.match, COMMANDS):
        is_slow = command.split()[1] in ("repro", "smoke")
        yield pytest.param(command, marks=[pytest.mark.full] if is_slow else [])


@pytest.mark.parametrize("page", dict.fromkeys(block.page for block in PYTHON))
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path):
    script = ""
    for block in PYTHON:
        if block.page == page:  # on its own line numbers, for the traceback
            script += "\n" * (block.line - 1 - script.count("\n")) + block.text
    (tmp_path / "page.py").write_text(script)
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def folder_of_examples(tmp_path, monkeypatch):
    """Each wheel, library and folder that an example names is our own."""
    report = own_report()
    wheel = report.with_name(json.loads(report.read_bytes())["wheel"]["name"])
    shutil.unpack_archive(wheel, tmp_path / "build", "zip")
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dist").mkdir()
    shutil.copy(report, tmp_path / "dist")
    library = tmp_path / "build/manygpu/lib/libmanygpu_cuda13.so"
    return {".whl": wheel, ".so": library, "torch": "manygpu"}


@pytest.mark.parametrize("command", [each for each in COMMANDS if each != "manygpu --version"])
def test_a_command_is_well_formed(command):
    assert parse_arguments(arguments_of(command)).run


@pytest.mark.toolchain
@pytest.mark.parametrize("command", list(runnable_commands()))
def test_a_command_works(command, folder_of_examples):
    words = [folder_of_examples.get(Path(w).suffix or w, w) for w in arguments_of(command)]
    status = 1 if ANSWERS_NO.search(command) else 0
    if words[0] == "smoke" and (options := parse_arguments(words)).target and not options.emulate:
        status = 0 if any(compatibility(options.target, it.target) for it in devices()) else 3
    argv = [sys.executable, "-m", "manygpu", *words]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert 0 < max(map(len, done.stdout.splitlines())) <= 100 or "--json" in words


def test_each_nox_command_names_a_session():
    sessions = set(re.findall(r"^def (\w+)\(session", (CHECKOUT / "noxfile.py").read_text(), re.M))
    named = {
        re.search(r' -s "?([\w-]+)', command)[1].replace("-", "_")
        for block in blocks("sh", "console")
        if block.page != "docs/your-project.md"  # which has a noxfile of its own
        for command in block.commands
        if re.search(r"nox(file\.py)? -s ", command)
    }
    assert named
    assert named <= sessions


@pytest.mark.parametrize(
    "block", [b for b in blocks("toml") if "[tool.manygpu" in b.text], ids=lambda b: b.page
)
def test_a_matrix_loads(block, tmp_path):
    (tmp_path / "pyproject.toml").write_text(block.text)
    assert read_matrix(tmp_path / "pyproject.toml") != Matrix()


@pytest.mark.parametrize("block", blocks("json"), ids=lambda block: block.page)
def test_json_is_valid(block):
    assert json.loads(block.text)

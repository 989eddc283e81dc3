"""The environments of the nox sessions. Sessions share them, and each is kept until it is stale."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import nox

from manygpu.builder.venvs import ensure_venv
from manygpu.errors import CannotRunError
from tools import bootstrap

ROOT = Path(__file__).resolve().parents[1]
IS_ARM = platform.machine() == "aarch64"
REPORT = ROOT / "dist" / ("report-aarch64.json" if IS_ARM else "report.json")
RELEASE_REPORT = ROOT / "dist" / "release" / REPORT.name
# The Python that the user started, whose wheel and whose frameworks they want.
CALLER = Path(os.environ.get(bootstrap.CALLER_VARIABLE) or sys.executable)

_PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
VERSION: str = _PYPROJECT["project"]["version"]
_RUNTIME = _PYPROJECT["project"]["dependencies"]
_BUILD = [*_RUNTIME, *_PYPROJECT["project"]["optional-dependencies"]["build"]]
_progress = partial(print, file=sys.stderr, flush=True)


def for_building() -> Path:
    """Runs the checkout's manygpu, which needs no compiled module."""
    return _with_checkout(_venv("build", CALLER, _BUILD))


def for_linting() -> Path:
    return _with_checkout(_venv("lint", CALLER, [*_BUILD, "nox", *_group("lint")]))


def actionlint() -> Path:
    return _component("actionlint") / "bin" / "actionlint"


def for_sdist() -> Path:
    return _venv("sdist", CALLER, ["build", *_PYPROJECT["build-system"]["requires"]])


def for_docs() -> Path:
    return _with_checkout(_venv("docs", CALLER, [*_RUNTIME, *_group("docs")]))


def for_smoke(report: Path) -> Path:
    return _venv("smoke", CALLER, [], wheel=_wheel_for(CALLER, report))


def for_emulation(report: Path) -> Path:
    """The emulator may have to fetch its disassembler."""
    return _venv("emulate", CALLER, _BUILD, wheel=_wheel_for(CALLER, report))


def for_benchmarks() -> Path:
    python = _machine_python()
    bench = _venv("bench", python, [], wheel=_wheel_for(python))
    return _also_importing_from(bench, _site_folders(python))


def for_tests() -> Path:
    return _test_venv("tests", [], has_wheel=True)


def for_quick_tests() -> Path:
    """It holds what builds manygpu too, as a new build environment would compile all afresh."""
    builders = [*_PYPROJECT["build-system"]["requires"], "cmake", "ninja"]
    return _test_venv("quick", builders, has_wheel=False)


def python_headers(python: Path) -> Path:
    """Its own, or else the pinned ones: the pinned PyTorch has none, nor has Debian by default."""
    own = Path(_ask(python, "import sysconfig; print(sysconfig.get_path('include'))"))
    if (own / "Python.h").exists():
        return own
    return _component(own.name.replace("python", "python-")) / "include" / own.name


def _test_venv(name: str, more: Sequence[str], *, has_wheel: bool) -> Path:
    """With the machine's own PyTorch, which can use its GPU; or else a pinned one for the CPU."""
    python = _machine_python()
    requirements = [*_BUILD, *_group("test"), *more]
    if not _has(python, "torch"):
        # The index's PyTorch would bring gigabytes of CUDA with it.
        python = _component("pytorch-cpu") / "bin" / "python3"
    if not _has(python, "jax"):
        requirements += _group("jax")
    if not _has(python, "peft"):
        requirements += _group("models")
    wheel = _wheel_for(python) if has_wheel else None
    tests = _venv(name, python, requirements, wheel, without=["torch"])
    return _also_importing_from(tests, _site_folders(python))


def _venv(
    name: str,
    python: Path,
    requirements: Sequence[str],
    wheel: Path | None = None,
    without: Sequence[str] = (),
) -> Path:
    if not (find_spec("uv") or shutil.which("uv")):
        os.environ["PATH"] += os.pathsep + str(bootstrap.commands_folder())
    folder = ROOT / ".nox" / f"{name}-{_abi(python)}"
    return ensure_venv(folder, python, requirements, _progress, wheel=wheel, without=without)


def _group(name: str) -> list[str]:
    return list(nox.project.dependency_groups(_PYPROJECT, name))


def _machine_python() -> Path:
    """Where nox has its own environment, as under pipx, the frameworks are on PATH's Python."""
    on_path = Path(shutil.which("python3") or CALLER)
    if not _has(CALLER, "torch") and _has(on_path, "torch") and _abi(on_path) == _abi(CALLER):
        return on_path
    return CALLER


def _component(name: str) -> Path:
    """A folder of pinned packages, from packages.toml."""
    script = (
        "import functools, sys\n"
        "from manygpu.toolchains import components, store\n"
        "progress = functools.partial(print, file=sys.stderr)\n"
        f"print(store.unpacked(components.component_named({name!r}), progress))"
    )
    return Path(_ask(for_building(), script))


def _wheel_for(python: Path, report: Path = REPORT) -> Path:
    names = [wheel["name"] for wheel in json.loads(report.read_bytes())["wheels"]]
    return report.with_name(next((name for name in names if f"-{_abi(python)}-" in name), names[0]))


def _with_checkout(python: Path) -> Path:
    return _also_importing_from(python, [str(ROOT / "python")])


def _also_importing_from(python: Path, folders: Sequence[str]) -> Path:
    """Let an environment import from these folders too, after its own."""
    [site] = python.parents[1].glob("lib/*/site-packages")
    line = f"import site; [*map(site.addsitedir, {list(folders)!a})]\n"
    (site / "more-folders.pth").write_text(line)
    return python


def _site_folders(python: Path) -> list[str]:
    return [
        line
        for line in _ask(python, "import sys; print(*sys.path, sep=chr(10))").splitlines()
        if line.endswith("-packages")
    ]


def _has(python: Path, module: str) -> bool:
    return (
        _ask(python, f"import importlib.util as u; print(bool(u.find_spec({module!r})))") == "True"
    )


def _abi(python: Path) -> str:
    return _ask(python, "import sys; print('cp{}{}'.format(*sys.version_info))")


def _ask(python: Path, script: str) -> str:
    done = subprocess.run([python, "-c", script], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise CannotRunError(f"{python} failed; its reason is above")
    return done.stdout.strip()

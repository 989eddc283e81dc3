"""Gets nox and uv with nothing but Python, and without touching the machine's own packages."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

CALLER_VARIABLE = "MANYGPU_CALLING_PYTHON"

_REQUIREMENTS = ("nox>=2025.5.1", "pip>=23", "uv>=0.8")
_FOLDER = Path(__file__).resolve().parents[1] / ".nox" / "bootstrap-{}.{}".format(*sys.version_info)
_PYTHON = _FOLDER / "bin" / "python"


def restart_with_nox(noxfile: str) -> NoReturn:
    if sys.version_info < (3, 10):  # noqa: UP036 (this is what says so)
        sys.exit(f"manygpu needs Python 3.10 or later, and {sys.executable} is older.")
    python = commands_folder() / "python"
    environment = {**os.environ, CALLER_VARIABLE: sys.executable}
    os.execve(python, [str(python), noxfile, *sys.argv[1:]], environment)


def commands_folder() -> Path:
    _FOLDER.parent.mkdir(exist_ok=True)
    done = _FOLDER / "requirements.txt"
    with (_FOLDER.parent / ".bootstrap.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (
            _PYTHON.exists() and done.exists() and done.read_text() == "\n".join(_REQUIREMENTS)
        ):
            print(f"Setting up nox in {_FOLDER}", file=sys.stderr)
            _create()
            done.write_text("\n".join(_REQUIREMENTS))
    return _PYTHON.parent


def _create() -> None:
    # Debian and Ubuntu ship venv without ensurepip, so pip is found separately.
    if not _works([sys.executable, "-m", "venv", "--clear", "--without-pip", _FOLDER]):
        sys.exit(f"{sys.executable} cannot make {_FOLDER}; install its venv module, or nox and uv.")
    if subprocess.run([*_installer(), "--quiet", *_REQUIREMENTS]).returncode != 0:
        sys.exit(
            "Could not install nox; the reason is above. Check pip's index and proxy settings."
        )


def _installer() -> list[str | Path]:
    if _works([_PYTHON, "-m", "ensurepip"]):
        return [_PYTHON, "-m", "pip", "install"]
    if _works([sys.executable, "-m", "pip", "--python", _PYTHON, "--version"]):
        return [sys.executable, "-m", "pip", "--python", _PYTHON, "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", _PYTHON]
    if wheel := _debian_pip():
        return [_PYTHON, wheel / "pip", "install", "--ignore-installed"]
    sys.exit(f"{sys.executable} has neither pip nor ensurepip; install one, such as python3-venv.")


def _debian_pip() -> Path | None:
    """Downloading and unpacking a package needs no root."""
    if _works(["apt-get", "download", "python3-pip-whl"], cwd=_FOLDER):
        for package in _FOLDER.glob("*.deb"):
            _works(["dpkg-deb", "--extract", package, _FOLDER / "debian"])
    return next(_FOLDER.glob("debian/usr/share/python-wheels/pip-*.whl"), None)


def _works(argv: list[str | Path], cwd: Path | None = None) -> bool:
    try:
        return subprocess.run(argv, cwd=cwd, capture_output=True).returncode == 0
    except OSError:
        return False

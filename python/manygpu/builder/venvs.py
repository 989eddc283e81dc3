"""Virtual environments, made with uv and kept for as long as their requirements stand."""

import os
import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from manygpu.builder.commands import Commands, Host
from manygpu.builder.emulated_python import EmulatedPython
from manygpu.builder.locks import exclusive
from manygpu.builder.stamps import Stamp, digest, file_hashes
from manygpu.containers.environment import Argv
from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.toolchains.network import ca_bundle, ca_variables, index_variables, pip_settings


def ensure_venv(
    folder: Path,
    python: Path | EmulatedPython,
    requirements: Sequence[str],
    progress: Progress,
    *,
    wheel: Path | None = None,
    without: Sequence[str] = (),
) -> Path:
    """The interpreter of an environment that holds the requirements, the wheel and nothing else.

    The packages in `without` are left out even where a requirement asks for them.
    """
    result = folder / "bin" / "python"
    wheels = [wheel] if wheel else []
    base = python.resolve() if isinstance(python, Path) else (python.folders, python.tools.qemu)
    key = digest(folder, base, [*requirements, *without], file_hashes(wheels))
    stamp = Stamp(folder / "stamp.json", key)
    with exclusive(folder, progress):
        if not (stamp.recall() and result.exists()):
            _create(folder, python, [*requirements, *map(Path.as_uri, wheels)], without, progress)
            stamp.remember(True)
    return result


def _create(
    folder: Path,
    python: Path | EmulatedPython,
    requirements: Sequence[str],
    without: Sequence[str],
    progress: Progress,
) -> None:
    progress(f"Setting up {folder}")
    shutil.rmtree(folder, ignore_errors=True)
    log = folder.with_name(folder.name + ".log")
    log.unlink(missing_ok=True)
    commands = Commands(folder.name, Host(unlisted=index_settings()), log, progress)
    install: Argv = [uv_program(), "pip", "install", "--python", folder]
    if isinstance(python, Path):
        create: Argv = [uv_program(), "venv", "--no-project", "--python", python, folder]
        commands.run("make an environment", create, CannotRunError)
    else:
        python.make_venv(folder)
        install = [*install, "--only-binary=:all:"]  # an sdist would be compiled for this host
    if without:
        overrides = folder / "overrides.txt"
        overrides.write_text("".join(f"{name}; sys_platform == 'none'\n" for name in without))
        install = [*install, "--overrides", overrides.as_uri()]  # uv splits a path at spaces
    install = [*install, "--", *requirements]
    commands.run("install its packages", install, CannotRunError)


def uv_program() -> str:
    if find_spec("uv"):
        from uv import find_uv_bin

        return find_uv_bin()
    if found := shutil.which("uv"):
        return found
    raise CannotRunError("building needs uv; install manygpu with its build extra")


def index_settings() -> dict[str, str]:
    """uv does not read pip's settings."""
    settings = index_variables()
    if bundle := ca_bundle():
        settings |= ca_variables(bundle)
    links = pip_settings().get("find-links", "").split()
    if usable := [link for link in links if "://" in link or Path(link).exists()]:
        settings["UV_FIND_LINKS"] = os.environ.get("UV_FIND_LINKS") or ",".join(usable)
    return settings

"""An environment whose Python is for another processor, and starts under qemu."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from manygpu.containers.cross import CrossTools, cross_component
from manygpu.progress import Progress
from manygpu.toolchains.components import component_named
from manygpu.toolchains.processors import for_processor
from manygpu.toolchains.store import unpacked


class EmulatedPython:
    def __init__(self, version: tuple[int, int], processor: str, progress: Progress) -> None:
        self._name = "python{}.{}".format(*version)
        component = component_named(for_processor("python-{}.{}".format(*version), processor))
        self._home = unpacked(component, progress)
        self.tools = CrossTools(processor, unpacked(cross_component(processor), progress))

    @property
    def folders(self) -> Sequence[Path]:
        """What a container must be shown for it to start."""
        return self._home, self.tools.folder

    def make_venv(self, folder: Path) -> None:
        """Its `python` is a script, so that any program can start it with no binfmt_misc.

        Python takes the script for sys.executable, and so can start itself too.
        """
        (folder / "lib" / self._name / "site-packages").mkdir(parents=True)
        (folder / "pyvenv.cfg").write_text(
            f"home = {self._home / 'bin'}\ninclude-system-site-packages = false\n"
        )
        qemu, program = shlex.join(self.tools.qemu), self._home / "bin" / self._name
        emulator = shlex.join(self.tools.emulator)
        scripts = {
            "python": f'exec {qemu} -0 "$0" {shlex.quote(str(program))} "$@"',
            # For CMake, which puts its emulator before the Python as well as before real programs.
            "emulate": f'[ "$(head -c2 "$1")" != "#!" ] || exec "$@"\nexec {emulator} "$@"',
        }
        (folder / "bin").mkdir()
        for name, text in scripts.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / "bin" / name).chmod(0o755)

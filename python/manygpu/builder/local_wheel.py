"""Builds a wheel on this host, with the pinned gcc and its glibc 2.28 sysroot."""

import sys
from collections.abc import Sequence
from pathlib import Path

from manygpu.builder.ccache import ccache_folder, ccache_variables
from manygpu.builder.commands import Commands
from manygpu.builder.interpreters import pinned_python
from manygpu.builder.staging import StagedTree, backend_settings
from manygpu.builder.venvs import ensure_venv
from manygpu.builder.workspace import Workspace, emptied, wheel_variables


class LocalWheels:
    def __init__(self, workspace: Workspace, python: tuple[int, int]) -> None:
        self._workspace = workspace
        self._environment = workspace.engine.host_environment(workspace.progress)
        # Not the caller's: a distribution's Python often comes without its headers.
        self._python = pinned_python(python, workspace.progress)
        self.identity = f"{self._environment.identity} {self._python}"

    def build(self, tree: StagedTree, repair: Sequence[str], output: Path, log: Path) -> None:
        workspace = self._workspace
        scratch = workspace.folder / "local" / output.name
        requirements = ["build", *tree.requirements]
        python = ensure_venv(scratch / "venv", self._python, requirements, workspace.progress)
        compiler = self._environment.identity
        cache = ccache_variables(ccache_folder("libraries"), workspace.folder, compiler)
        env = {**cache, **wheel_variables(workspace)}
        commands = Commands(output.name, self._environment, log, workspace.progress, env=env)
        raw = emptied(scratch / "raw")
        settings = backend_settings(tree.folder, emptied(scratch / "build"))
        commands.run(
            "build the wheel",
            [
                *(
                    python,
                    "-I",
                    "-m",
                    "build",
                    "--wheel",
                    "--no-isolation",
                    "--skip-dependency-check",
                ),
                *(f"--config-setting={name}={value}" for name, value in settings.items()),
                *("--outdir", raw, tree.folder),
            ],
        )
        argv = [sys.executable, "-m", "auditwheel", "repair", *repair, "--wheel-dir", str(output)]
        commands.run("give the wheel its platform tag", [*argv, *raw.glob("*.whl")])

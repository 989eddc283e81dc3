"""Builds a wheel for another processor. Only the build back end's Python runs under qemu."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from manygpu.builder.ccache import ccache_variables, launcher_variables
from manygpu.builder.commands import Commands
from manygpu.builder.emulated_python import EmulatedPython
from manygpu.builder.inputs import LISTING
from manygpu.builder.matrix import read_toml
from manygpu.builder.staging import (
    ADDED,
    BACKEND_BUILD,
    StagedTree,
    backend_settings,
    build_requirements,
    launcher_settings,
)
from manygpu.builder.stamps import digest
from manygpu.builder.venvs import ensure_venv
from manygpu.builder.workspace import Workspace, emptied, source_date_epoch, wheel_variables
from manygpu.containers.environment import Mount
from manygpu.toolchains.processors import for_processor

# Their wheels would hold programs for the other processor. The pinned ones are on PATH.
_HOST_PROGRAMS = ("cmake", "ninja", "patchelf")


class CrossWheels:
    def __init__(self, workspace: Workspace, python: tuple[int, int], processor: str) -> None:
        self._workspace, self._processor = workspace, processor
        self._environment = workspace.engine.cross_environment(processor, workspace.progress)
        self._python = EmulatedPython(python, processor, workspace.progress)

    def inputs(self, tree: StagedTree) -> str | None:
        """A hash of all that a container can see. A build on the host can read any file."""
        if not self._workspace.engine.is_container:
            return None
        return digest(tree.key, self._environment.identity, self._python.folders)

    def build(self, tree: StagedTree, repair: Sequence[str], output: Path, log: Path) -> None:
        workspace, project = self._workspace, self._workspace.project
        subject = for_processor(output.name, self._processor)
        if "cibuildwheel" in read_toml(tree.folder / "pyproject.toml").get("tool", {}):
            workspace.progress(f"{subject}: [tool.cibuildwheel] does not apply to a cross-build")
        scratch = workspace.folder / "cross" / subject
        wanted = build_requirements(tree.folder)
        wanted = tuple(x for x in wanted if Requirement(x).name.lower() not in _HOST_PROGRAMS)
        python = ensure_venv(scratch / "venv", self._python, ["build", *wanted], workspace.progress)
        raw = emptied(scratch / "raw")
        settings = backend_settings(project) | launcher_settings(project)
        cmake = self._python.tools.cmake_settings
        cmake["CROSSCOMPILING_EMULATOR"] = python.with_name("emulate")
        settings |= {f"cmake.define.CMAKE_{name}": str(value) for name, value in cmake.items()}
        self._commands(subject, tree, scratch, log).run(
            "build the wheel",
            [
                *(python, "-I", "-m", "build", "--wheel"),
                *("--no-isolation", "--skip-dependency-check"),
                *(f"--config-setting={name}={value}" for name, value in settings.items()),
                *("--outdir", raw, project),
            ],
        )
        self._repair(subject, next(raw.glob("*.whl")), repair, output, log)

    def _commands(self, subject: str, tree: StagedTree, scratch: Path, log: Path) -> Commands:
        """A container sees the staged tree in the project's place, so that paths are the same."""
        workspace, project = self._workspace, self._workspace.project
        env = {
            **ccache_variables(workspace.compiler_cache, project, self._environment.identity),
            **launcher_variables(),
            **wheel_variables(workspace),
        }
        mounts = []
        if workspace.engine.is_container:
            mounts = _mounts(workspace, tree, scratch) + list(map(Mount, self._python.folders))
        else:
            emptied(project / BACKEND_BUILD)
            shutil.copytree(tree.folder / ADDED, emptied(project / ADDED), dirs_exist_ok=True)
            env |= LISTING
        return Commands(subject, self._environment, log, workspace.progress, mounts, env, project)

    def _repair(
        self, subject: str, wheel: Path, repair: Sequence[str], output: Path, log: Path
    ) -> None:
        """auditwheel takes no other processor's tag by name. The audit checks that it is earned."""
        progress = self._workspace.progress
        host = self._workspace.engine.host_environment(progress)
        env = {"SOURCE_DATE_EPOCH": source_date_epoch()}
        commands = Commands(subject, host, log, progress, env=env)
        argv = [sys.executable, "-m", "auditwheel", "repair", *repair, "--wheel-dir", str(output)]
        argv += ["--ldpaths", str(self._python.tools.runtime_libraries), str(wheel)]
        commands.run("bundle the libraries that the wheel links", argv)
        tag = f"--platform-tag=manylinux_2_28_{self._processor}"
        argv = [sys.executable, "-m", "wheel", "tags", "--remove", tag]
        commands.run("give the wheel its platform tag", [*argv, *output.glob("*.whl")])


def _mounts(workspace: Workspace, tree: StagedTree, scratch: Path) -> list[Mount]:
    """The build may write in its sources, so each one gets a copy."""
    project, copy = workspace.project, emptied(scratch / "source")
    shutil.copytree(tree.folder, copy, symlinks=True, dirs_exist_ok=True)
    # An engine would make these places itself, and root would own them.
    (copy / scratch.relative_to(project)).mkdir(parents=True, exist_ok=True)
    for name in tree.large:
        if (project / name).is_dir():
            (copy / name).mkdir(exist_ok=True)
        else:
            (copy / name).touch()
    return [
        Mount(copy, writable=True, target=project),
        *(Mount((project / name).resolve(), target=project / name) for name in tree.large),
        Mount(scratch, writable=True),
        Mount(workspace.compiler_cache, writable=True),
    ]

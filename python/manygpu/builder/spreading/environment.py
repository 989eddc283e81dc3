"""Gives a build's commands the stand-ins of inside/, and a relay for as long as they run."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from manygpu.builder.commands import Commands
from manygpu.builder.interpreters import STABLE_ABI, pinned_python
from manygpu.builder.matrix import Library
from manygpu.builder.parallelism import job_variables
from manygpu.builder.spreading.inside import exchange, nvcc, slots
from manygpu.builder.spreading.relay import Relay, relaying
from manygpu.builder.spreading.sccache import Sccache, running_sccache, short_name
from manygpu.builder.spreading.settings import SCCACHE_SETTING, Settings, sccache_settings
from manygpu.builder.workspace import Workspace
from manygpu.containers.environment import Argv, Environment, Mount
from manygpu.containers.toolkits import Compilers
from manygpu.resources import cache_dir
from manygpu.toolchains.components import Component, component_named
from manygpu.toolchains.store import unpacked
from manygpu.wording import count, one_line

_INSIDE = Path(__file__).resolve().with_name("inside")
_START = "import sys; sys.path.append(sys.argv[1]); import inside.{} as m; m.main(*sys.argv[2:])"
_PREFIX = "prefix"
_IN_CONTAINER = Path("/run/manygpu/steps")
# Every source is still preprocessed here, and its host code compiled, so more would only queue.
_MOST_SOURCES_PER_JOB = 8
_MOST_STEPS = 128  # each takes several of the 1,024 files that a process may usually have open


def with_sccache(commands: Commands, workspace: Workspace, library: Library) -> Commands:
    """The same commands, unless the user has turned sccache on."""
    if not (settings := sccache_settings()):
        return commands
    if not library.toolchain.is_pinned:
        workspace.progress(f"{commands.subject}: sccache serves only the pinned toolchains")
        return commands
    inner = commands.environment
    environment = _WithSccache(
        identity=inner.identity,
        inner=inner,
        subject=commands.subject,
        settings=settings,
        workspace=workspace,
        toolchain=component_named(library.toolchain.component),
    )
    return replace(commands, environment=environment)


@dataclass(frozen=True, kw_only=True)
class _WithSccache(Environment):
    """A command that the user repeats, or a shell, compiles as it would without sccache."""

    inner: Environment
    subject: str
    settings: Settings
    workspace: Workspace
    toolchain: Component

    def run(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        on_line: Callable[[str], None],
    ) -> int:
        workspace, jobs = self.workspace, self.workspace.jobs
        python = pinned_python(STABLE_ABI, workspace.progress)
        # Whoever shares this ccache shares this too, but no build can open it.
        cache = workspace.compiler_cache.with_name(f"{workspace.compiler_cache.name}-sccache")
        with (
            running_sccache(self.settings, self.toolchain, cache, workspace.progress) as sccache,
            TemporaryDirectory(prefix="steps-", dir=cache_dir()) as name,
            short_name(folder := Path(name)) as short,
        ):
            cores = self._workers_cores(sccache)
            seen = _IN_CONTAINER if workspace.engine.is_container else short
            self._write_stand_ins(folder, seen, python)
            shown = [
                Mount(folder, target=seen),
                Mount(_INSIDE),
                Mount(python.parents[1]),
            ]
            variables = {
                "CCACHE_PREFIX": str(seen / _PREFIX),
                slots.FOLDER: str(seen),
                **job_variables(min(jobs + cores, _MOST_SOURCES_PER_JOB * jobs)),
            }
            at_once = min(max(jobs, cores), _MOST_STEPS)
            with relaying(sccache, short / exchange.SOCKET, at_once) as relay:
                status = self.inner.run(
                    argv,
                    mounts=[*mounts, *shown],
                    env={**(env or {}), **variables},
                    cwd=cwd,
                    on_line=on_line,
                )
            self._summarise(sccache, relay)
        return status

    def command_line(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> str:
        return self.inner.command_line(argv, mounts=mounts, env=env, cwd=cwd)

    def shell(
        self,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        wrapper: Argv = (),
    ) -> int:
        return self.inner.shell(mounts=mounts, env=env, cwd=cwd, wrapper=wrapper)

    def _say(self, text: str) -> None:
        self.workspace.progress(f"{self.subject}: {text}")

    def _workers_cores(self, sccache: Sccache) -> int:
        if not self.settings.scheduler:
            return 0
        if (found := sccache.workers()) is None:
            self._say(f"the scheduler does not answer, so check {SCCACHE_SETTING}; compiling here")
            return 0
        servers, cores = found
        self._say(f"the scheduler has {count(servers, 'worker')} with {count(cores, 'core')}")
        return cores

    def _write_stand_ins(self, folder: Path, seen: Path, python: Path) -> None:
        for name, (module, real) in {_PREFIX: ("prefix", ""), **nvcc.STAND_INS}.items():
            start = shlex.join(map(str, (python, "-ISc", _START.format(module), _INSIDE.parent)))
            (folder / name).write_text(f'#!/bin/sh\nexec {start} {real} "$@"\n')
            (folder / name).chmod(0o755)
        (folder / slots.QUEUE).touch()
        (folder / slots.SLOTS).mkdir()
        for number in range(self.workspace.jobs):
            (folder / slots.SLOTS / str(number)).touch()
        if self.inner.cuda_version:
            self._write_nvcc(folder, seen)

    def _write_nvcc(self, folder: Path, seen: Path) -> None:
        """nvcc finds its programs through the profile beside the name by which it was started."""
        compilers, link = Compilers.of(self.inner), folder / nvcc.NVCC
        link.parent.mkdir()
        link.symlink_to(compilers.device)
        link.with_name("crt").symlink_to(compilers.device.with_name("crt"))
        (folder / "targets").symlink_to(compilers.root / "targets")  # CUDA 12 asks if it exists
        toolkit = unpacked(self.toolchain, self.workspace.progress) / "toolkit"
        link.with_suffix(".profile").write_text(
            f"_HERE_ = $({nvcc.NVCC_FOLDER})\n"
            f"{(toolkit / 'bin/nvcc.profile').read_text()}\n"
            f"{nvcc.CICC_FOLDER} = $(CICC_PATH)\nCICC_PATH = {seen}\nPATH += {seen}:\n"
        )

    def _summarise(self, sccache: Sccache, relay: Relay) -> None:
        hits, by_worker = sccache.statistics()
        here, remote = len(relay.sent_back), sum(by_worker.values())
        if not (hits or here or remote):
            return
        summary = f"{count(hits, 'step')} from sccache, {here} compiled here"
        if self.settings.scheduler:
            shares = ", ".join(f"{n} on {one_line(name)}" for name, n in sorted(by_worker.items()))
            summary += f", {shares or '0 on workers'}"
        self._say(summary)
        if failure := sccache.first_failure():
            self._say(f"a step came back from sccache's workers undone: {failure}")

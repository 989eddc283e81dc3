"""Runs the smoke cases of a job's wheels: on the CPU, on each GPU present and on the emulator."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

from manygpu.builder.audits import require_none
from manygpu.builder.background import in_background
from manygpu.builder.commands import answer
from manygpu.builder.jobs import Built, Installed, Job
from manygpu.builder.sandbox import run_cases
from manygpu.builder.stamps import check_stamp, wheel_contents
from manygpu.containers.environment import Mount
from manygpu.progress import Progress
from manygpu.resources import cache_dir
from manygpu.smoke import SmokeResult, run_smoke, run_under_qemu
from manygpu.smoke.repro_advice import advice_for_smoke
from manygpu.toolchains.components import component_named
from manygpu.toolchains.processors import X86_64
from manygpu.toolchains.store import unpacked


def smoke_wheels(module: str, job: Job, built: Built, progress: Progress) -> list[SmokeResult]:
    first, *others = (
        _Cases(module, wheel.path, built.install(wheel, ()), built.is_on_host, progress)
        for wheel in built.wheels
    )
    has_amd = any(library.vendor == "amd" for library in job.matrix.libraries)

    def on_hardware() -> list[SmokeResult]:
        """Never reused: the GPUs and drivers of a machine can change between two builds."""
        results = first.run()
        for cases in others:
            cases.run(small_only=True)
        return results

    if not has_amd:
        return on_hardware()
    if not built.is_on_host:  # an interrupt would not reach a container in another thread
        return on_hardware() + first.emulate()
    with in_background(first.emulate) as emulated:
        return on_hardware() + emulated.result()


def failures(results: Sequence[SmokeResult]) -> list[str]:
    return [f"{each.target}: {each.detail}" for each in results if each.status == "failed"]


@dataclass(frozen=True)
class _Cases:
    module: str
    wheel: Path
    installed: Installed
    is_on_host: bool
    progress: Progress

    def emulate(self, stop: Event | None = None) -> list[SmokeResult]:
        stamp = check_stamp(self.wheel, "emulated", wheel_contents(self.wheel), self.module)
        if rows := stamp.recall():
            self.progress("Emulated smoke: unchanged")
            return list(map(_result, rows))
        results = self.run(emulate=True, stop=stop)
        if all(result.status == "passed" for result in results):
            stamp.remember([asdict(result) for result in results])
        return results

    def run(
        self, *, emulate: bool = False, small_only: bool = False, stop: Event | None = None
    ) -> list[SmokeResult]:
        if self.installed.processor != X86_64:
            results = [run_under_qemu(self.installed.python, self.module, self.progress)]
        elif self.is_on_host:
            results = run_smoke(
                self.installed.python,
                self.module,
                target=None,
                emulate=emulate,
                progress=self.progress,
                small_only=small_only,
                stop=stop,
            )
        else:
            results = self._run_in_sandbox(emulate=emulate, small_only=small_only)
        problems = failures(results)
        if self.installed.processor == X86_64:  # as `manygpu repro`'s images are
            problems += advice_for_smoke(results, self.module, self.wheel)
        kind = "its emulated smoke test" if emulate else "its smoke test"
        require_none(problems, self.wheel, kind)
        return results

    def _run_in_sandbox(self, *, emulate: bool, small_only: bool) -> list[SmokeResult]:
        self.progress(f"Running the cases of {self.wheel.name}{' on the emulator' * emulate}")
        tools = [run_cases.PACKAGE]
        if emulate:
            tools.append(unpacked(component_named("llvm-objdump"), self.progress))
        commands = self.installed.commands("tests without GPUs" if emulate else "tests on GPUs")
        commands = replace(
            commands,
            mounts=[*commands.mounts, *map(Mount, tools)],
            env={**(commands.env or {}), "MANYGPU_CACHE_DIR": str(cache_dir())},
        )
        request = json.dumps({"module": self.module, "emulate": emulate, "small_only": small_only})
        argv = [str(self.installed.python), "-I", run_cases.__file__, request]
        return list(map(_result, answer(commands.run("run its cases", argv), run_cases.RESULTS)))


def _result(row: dict[str, Any]) -> SmokeResult:
    """JSON has no tuples."""
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in row.items()}
    return SmokeResult(**fields)

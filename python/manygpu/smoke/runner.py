"""Chooses the places for a smoke test and runs a worker at each."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

from manygpu.arch import Target
from manygpu.errors import BadInputError, CannotRunError
from manygpu.smoke.installed import (
    InstalledLibrary,
    built_targets,
    installed_libraries,
    loaded_target,
)
from manygpu.smoke.launches import Launch, find_recorder, launched_kernels, recording
from manygpu.smoke.memory import Gpu
from manygpu.smoke.process import STEP_SECONDS, Workers
from manygpu.smoke.result import SmokeResult
from manygpu.smoke.verdict import judge_cpu, judge_emulator, judge_gpu
from manygpu.toolchains.disassemblers import llvm_objdump


def run_smoke(
    python: Path,
    module: str,
    *,
    target: Target | None,
    emulate: bool,
    progress: Callable[[str], None],
    small_only: bool = False,
    stop: Event | None = None,
    case_seconds: float = STEP_SECONDS,
) -> list[SmokeResult]:
    """Run the cases of `module`, as installed for `python`. There is always at least one result.

    With no target: the CPU and every GPU present or, with `emulate`, every built AMD target.
    Another thread can end the run early, as a failure, with `stop`.
    """
    if emulate and target and target.vendor != "amd":
        raise BadInputError(
            f"{target} cannot be emulated, as only AMD code can; run it on its GPU instead"
        )
    workers = Workers(python, module, progress, small_only, stop or Event(), case_seconds)
    label = str(target or ("amd" if emulate else "cpu"))
    try:
        libraries = installed_libraries(workers)
    except CannotRunError as error:
        return [SmokeResult(label, "failed", None, str(error), emulated=emulate)]
    built = built_targets(libraries)
    amd_targets = [each for each in built if each.vendor == "amd"]
    if (target and target not in built) or (emulate and not amd_targets):
        return [SmokeResult(label, "not run", None, _no_code(built), emulated=emulate)]
    if emulate:
        return _on_emulator(workers, libraries, [target] if target else amd_targets)
    if target:
        return _on_gpus(workers, libraries, target)
    transcript = workers.run("cases", target=None, gpu=None)
    cpu = _announce(workers, judge_cpu(transcript))
    if transcript.death and not transcript.step.startswith("case "):
        return [cpu]  # it would end the same way at every place
    return [cpu, *_on_gpus(workers, libraries, None)]


def run_under_qemu(python: Path, module: str, progress: Callable[[str], None]) -> SmokeResult:
    """The CPU's small cases, for a `python` of another processor, which can use no GPU here."""
    workers = Workers(python, module, progress, small_only=True)
    result = judge_cpu(workers.run("cases", target=None, gpu=None))
    if result.status == "passed":
        result = replace(result, evidence="emulated", detail=f"{result.detail}, under qemu")
    return _announce(workers, replace(result, emulated=True))


def _on_emulator(
    workers: Workers, libraries: Sequence[InstalledLibrary], targets: Sequence[Target]
) -> list[SmokeResult]:
    def run(target: Target) -> SmokeResult:
        transcript = workers.run("cases", target=str(target), gpu=None)
        holders = [library for library in libraries if target in library.targets]
        return _announce(workers, judge_emulator(transcript, target, holders))

    try:
        llvm_objdump(workers.progress)  # here, so that no case's time limit covers the download
    except CannotRunError as error:
        return [SmokeResult(str(t), "not run", None, str(error), emulated=True) for t in targets]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            return list(pool.map(run, targets))
        finally:
            workers.stop.set()  # on an interrupt, the pool would wait for its workers


def _on_gpus(
    workers: Workers, libraries: Sequence[InstalledLibrary], wanted: Target | None
) -> list[SmokeResult]:
    search = workers.run("gpus")
    if search.death:
        return [SmokeResult(str(wanted or "gpu"), "failed", None, f"the worker {search.death}")]
    built = built_targets(libraries)
    rows, errors = search.answer
    loads = {Gpu(*row): loaded_target(built, Gpu(*row)) for row in rows}
    if wanted and wanted not in loads.values():
        others = [f"{gpu.name} ({gpu.target}) loads {loads[gpu] or 'nothing'}" for gpu in loads]
        detail = "; ".join([errors.get(wanted.vendor, f"no GPU here loads {wanted}"), *others])
        advice = "; --emulate runs it without one" if wanted.vendor == "amd" else ""
        return [SmokeResult(str(wanted), "not run", None, detail + advice)]
    results = [
        _announce(workers, _on_gpu(workers, libraries, gpu, target))
        for gpu, target in loads.items()
        if wanted in (None, target)
    ]
    # A GPU whose driver does not work is here and was not tested, which is no pass.
    vendors = [] if wanted else sorted({target.vendor for target in built} & errors.keys())
    return results + [SmokeResult(vendor, "not run", None, errors[vendor]) for vendor in vendors]


def _on_gpu(
    workers: Workers, libraries: Sequence[InstalledLibrary], gpu: Gpu, target: Target | None
) -> SmokeResult:
    if target is None:
        detail = f"{gpu.name}: {_no_code(built_targets(libraries))}"
        return SmokeResult(gpu.target, "not run", None, detail)
    holders = [library for library in libraries if target in library.targets]
    candidates = [str(library.path) for library in holders] if len(holders) > 1 else []
    launches: set[Launch] = set()
    try:
        recorder = find_recorder(*(library.path.parent.parent for library in libraries))
        with recording(recorder, launches) as variables:
            transcript = replace(workers, variables=variables).run(
                "cases", target=str(target), gpu=gpu, candidates=candidates
            )
    except CannotRunError as error:
        return SmokeResult(str(target), "not run", None, str(error))
    kernels = launched_kernels(launches, {each.name: [each.path] for each in holders}, gpu)
    launched = {name: len(ran) for (name, code), ran in kernels.items() if code == str(target)}
    return judge_gpu(transcript, target, holders, gpu.name, launched)


def _no_code(built: Sequence[Target]) -> str:
    return (
        f"this install has no code for it; it has {', '.join(map(str, built)) or 'CPU code only'}"
    )


def _announce(workers: Workers, result: SmokeResult) -> SmokeResult:
    if not workers.stop.is_set():
        workers.progress(f"smoke {result.target}{' (emulated)' * result.emulated}: {result.status}")
    return result

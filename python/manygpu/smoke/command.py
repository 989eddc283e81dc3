"""Runs a project's own test-command on each GPU, and sees which of the wheel's kernels it ran."""

from __future__ import annotations

import sys
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from manygpu.arch.native import devices
from manygpu.binary.code import as_target
from manygpu.containers.environment import Argv, Mount
from manygpu.containers.process import describe_ending
from manygpu.errors import BadInputError, CannotRunError
from manygpu.progress import Progress
from manygpu.records.report import Report
from manygpu.smoke import shell
from manygpu.smoke.distribution import installed_copies
from manygpu.smoke.installed import loaded_target
from manygpu.smoke.launches import (
    LOG_VARIABLE,
    Launch,
    find_recorder,
    launched_kernels,
    preload_name,
    read_launches,
)
from manygpu.smoke.memory import Gpu
from manygpu.smoke.process import Workers
from manygpu.smoke.result import SmokeResult
from manygpu.smoke.vendors import VENDORS, show_only
from manygpu.wording import count, some

_LINES_KEPT = 10


class Run(Protocol):
    """As `Environment.run`. It must show the command every GPU of the host."""

    def __call__(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount],
        env: Mapping[str, str],
        cwd: Path,
        on_line: Callable[[str], None],
    ) -> int: ...


@dataclass(frozen=True)
class Plan:
    """Where a wheel's test command can run on this machine."""

    gpus: list[Gpu]  # those that the wheel has code for
    not_run: list[SmokeResult]  # never empty when `gpus` is
    present: list[Gpu]


def plan_test_command(report: Report, *, target: str | None = None) -> Plan:
    """This loads nothing of the wheel's, so it is safe outside a sandbox."""
    vendors = sorted({as_target(each).vendor for _, each in report.evidence})
    present, errors = _host_gpus()
    not_run = [_not_run(vendor, errors[vendor]) for vendor in vendors if vendor in errors]
    gpus = []
    for gpu in (each for each in present if each.vendor in vendors):
        loaded = _loaded_targets(report, gpu)
        if not loaded and not target:
            not_run.append(_not_run(gpu.target, f"the wheel has no code for {gpu.name}"))
        elif not target or target in loaded:
            gpus.append(gpu)
    if not gpus and not not_run:
        names = " or ".join(VENDORS[vendor].NAME for vendor in vendors)
        reason = f"no GPU here loads {target}" if target else f"this machine has no {names} GPU"
        not_run.append(_not_run(target or "gpu", reason))
    return Plan(gpus, not_run, present)


def run_test_command(test: TestCommand, plan: Plan, progress: Progress) -> list[SmokeResult]:
    """Run it once on each GPU. There is always at least one result, for `record`."""
    if not plan.gpus:
        return plan.not_run
    try:
        recorder = find_recorder()
    except CannotRunError as error:
        return [_not_run("gpu", str(error))]
    report, libraries = test.report, test.libraries()
    results = []
    for gpu in plan.gpus:
        progress(f"Running on {gpu.name} (GPU {gpu.ordinal}): {test.command}")
        problem, launches = _run_recorded(test, recorder, show_only(gpu, plan.present), progress)
        if problem:
            results += [
                SmokeResult(target, "failed", None, f"on {gpu.name}, {problem}", tuple(names))
                for target, names in _loaded_targets(report, gpu).items()
            ]
            continue
        if detail := test.replacement_problem():
            return [SmokeResult(gpu.target, "failed", None, detail)]
        results += _judge(report, libraries, launches, gpu)
    return results + plan.not_run


@dataclass(frozen=True)
class TestCommand:
    """A wheel's test command, and the environment in which the wheel is installed."""

    report: Report
    written: str  # as the project gave it, with its placeholders
    python: Path
    installed: Path  # the folder that holds the wheel's files
    project: Path
    run: Run

    @property
    def command(self) -> str:
        return shell.fill_in(self.written, self.project.absolute())

    def libraries(self) -> Mapping[str, Sequence[Path]]:
        return installed_copies(self.report, self.installed)

    def replacement_problem(self) -> str | None:
        try:
            self.libraries()
        except BadInputError:
            return "the test command replaced the wheel's libraries, so it tested other code"
        return None

    def run_once(
        self,
        preload: Path,
        variables: Mapping[str, str],
        mounts: Sequence[Mount],
        progress: Progress,
        libraries: Path | None = None,
    ) -> str | None:
        """How the command failed, if it did. `libraries` is searched before any other folder."""
        project = self.project.absolute()
        last_lines: deque[str] = deque(maxlen=_LINES_KEPT)

        def on_line(line: str) -> None:
            last_lines.append(line)
            progress(line)

        with tempfile.TemporaryDirectory(prefix="manygpu-", ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            folder = scratch / "empty"
            folder.mkdir()
            path = shell.python_folders(self.python.absolute(), scratch)
            status = self.run(
                shell.command_line(self.command, path, preload_name(preload, scratch), libraries),
                mounts=[Mount(project), Mount(scratch), Mount(folder, writable=True), *mounts],
                env={**variables, shell.PROJECT_VARIABLE: str(project)},
                cwd=folder,
                on_line=on_line,
            )
        if not status:
            return None
        return "\n".join([f"the test command {describe_ending(status)}", *last_lines])


def _run_recorded(
    test: TestCommand, recorder: Path, variables: Mapping[str, str], progress: Progress
) -> tuple[str | None, set[Launch]]:
    with tempfile.TemporaryDirectory(prefix="manygpu-") as name:
        log = Path(name).resolve() / "launches"
        log.touch()
        # The file alone, so that a sandbox cannot put a link in its place.
        mounts = [Mount(recorder), Mount(log, writable=True)]
        problem = test.run_once(recorder, {**variables, LOG_VARIABLE: str(log)}, mounts, progress)
        return problem, set() if problem else read_launches(log)


def _judge(
    report: Report, libraries: Mapping[str, Sequence[Path]], launches: set[Launch], gpu: Gpu
) -> list[SmokeResult]:
    by_target: dict[str, dict[str, int]] = {}
    for (library, target), kernels in launched_kernels(launches, libraries, gpu).items():
        if (library, target) in report.evidence:
            by_target.setdefault(target, {})[library] = len(kernels)
    if not by_target:
        # It names no library: a test that ran nothing does not contradict an earlier one.
        detail = f"on {gpu.name}, the test command passed but ran none of the wheel's kernels"
        target = next(iter(_loaded_targets(report, gpu)))
        return [SmokeResult(target, "failed", None, detail + _what_ran_instead(launches))]
    results = []
    for target, launched in by_target.items():
        share = share_of_kernels(sum(launched.values()), report, target)
        detail = f"the test command ran {share}, on {gpu.name}"
        names = tuple(launched)
        results.append(SmokeResult(target, "passed", "ran", detail, names, launched=launched))
    return results


def _what_ran_instead(launches: set[Launch]) -> str:
    if not launches:
        return "\nit ran no kernel at all: its GPU tests may have been skipped"
    files = {launch.file or "code made at run time" for launch in launches}
    return f"\nthe kernels that it ran came from {some(files)}"


def share_of_kernels(ran: int, report: Report, target: str) -> str:
    rows = report.document["targets"]
    total = sum(row.get("kernels") or 0 for row in rows if row["target"] == target)
    return f"{ran:,} of {count(total, 'kernel')}" if total else count(ran, "kernel")


def _loaded_targets(report: Report, gpu: Gpu) -> dict[str, list[str]]:
    """Each target that this GPU loads, with the libraries in which it does."""
    loaded: dict[str, list[str]] = {}
    rows = list(report.evidence)
    for library in report.library_hashes:
        built = [as_target(target) for name, target in rows if name == library]
        if target := loaded_target(built, gpu):
            loaded.setdefault(str(target), []).append(library)
    return loaded


def _host_gpus() -> tuple[list[Gpu], dict[str, str]]:
    search = Workers(Path(sys.executable), None, lambda _: None).run("gpus")
    if search.death:
        return [], dict.fromkeys(VENDORS, f"the search for GPUs {search.death}")
    rows, errors = search.answer
    gpus = [Gpu(*row) for row in rows]
    if "amd" in errors and (listed := _kernel_driver_gpus()):
        # A build's host needs no HIP runtime: the wheel's own environment brings one.
        del errors["amd"]
        gpus += listed
    return gpus, errors


def _kernel_driver_gpus() -> list[Gpu]:
    try:
        found = [device for device in devices() if device.target.vendor == "amd"]
    except CannotRunError:
        return []
    return [Gpu("amd", each.index, each.name, str(each.target)) for each in found]


def _not_run(target: str, reason: str) -> SmokeResult:
    return SmokeResult(target, "not run", None, reason)

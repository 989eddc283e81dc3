"""Proves a job's wheels, and writes down how far each target got."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from manygpu.builder.audits import audit, require_none
from manygpu.builder.cases import failures, smoke_wheels
from manygpu.builder.commands import Commands
from manygpu.builder.interpreters import Wheel
from manygpu.builder.jobs import Built, Job
from manygpu.builder.loading import Load, load_libraries
from manygpu.builder.projects import Project
from manygpu.builder.stamps import check_stamp, file_hashes, wheel_contents
from manygpu.builder.workspace import Workspace
from manygpu.checks.audit import Audit, AuditRow
from manygpu.checks.instructions import check_instructions
from manygpu.checks.instructions.declarations import FILE_NAME
from manygpu.containers.environment import Argv, Mount
from manygpu.records.report import Report
from manygpu.smoke import SmokeResult
from manygpu.smoke.command import Run, TestCommand, plan_test_command, run_test_command
from manygpu.smoke.emulated_command import amd_targets, emulate_test_command
from manygpu.smoke.record import record
from manygpu.smoke.repro_advice import advice_for_checks
from manygpu.toolchains.processors import X86_64


@dataclass(frozen=True)
class Proof:
    report: Report
    rows: list[AuditRow]
    smoke: list[SmokeResult]


def prove(workspace: Workspace, project: Project, job: Job, built: Built) -> Proof:
    """All the wheels hold the same kernels, so the slow checks of those run on the first."""
    first = built.wheels[0].path
    audited, *_ = [_audit(workspace, job, built, wheel.path) for wheel in built.wheels]
    rows = audited.rows
    report = project.describe(job, first, rows)
    if built.checks:
        _check_instructions(workspace, built.checks, report, first)
    loads, *_ = [_load(workspace, job, built, wheel) for wheel in built.wheels]
    settled = audited.left_to_loader if all(load["status"] == "loaded" for load in loads) else []
    unchecked = [subject for subject in audited.unchecked if subject not in settled]
    report.document |= {**built.facts, "loads": loads, "unchecked": unchecked}
    _note_inspection(report, rows, loads)
    module = job.matrix.smoke
    results = smoke_wheels(module, job, built, workspace.progress) if module else []
    if command := job.matrix.test_command:
        report.document["test"] = {"command": command, "requires": [*job.matrix.test_requires]}
        if job.processor == X86_64:
            results += _test(workspace, job, built, report, project.source.project)
    elif not module:
        workspace.progress("No test runs, as [tool.manygpu] names no test-command or smoke module")
    if job.processor != X86_64 and (module or command):
        reason = f"those for a GPU need an {job.processor} machine; run `manygpu smoke` on one"
        results.append(SmokeResult("gpu", "not run", None, reason))
    record(report, results)
    return Proof(report, rows, results)


def _audit(workspace: Workspace, job: Job, built: Built, wheel: Path) -> Audit:
    stamp = check_stamp(wheel, "audit", file_hashes([wheel]), job.matrix)
    if (known := stamp.recall()) is None:
        # The sandbox's auditwheel knows which libraries the wheel's dependencies supply.
        found = audit(workspace, job.matrix, wheel, with_auditwheel=built.is_on_host)
        stamp.remember(known := asdict(found))
    return Audit(**{**known, "rows": [AuditRow(**row) for row in known["rows"]]})


def _check_instructions(workspace: Workspace, source: Path, report: Report, wheel: Path) -> None:
    checks = file_hashes(sorted(source.rglob(FILE_NAME)))
    manifests = wheel_contents(wheel, ".manygpu.json")
    stamp = check_stamp(wheel, "instructions", report.library_hashes, manifests, checks)
    if not stamp.recall():
        results = check_instructions(wheel, source, workspace.progress)
        advice = advice_for_checks(results.failed, wheel, workspace.project)
        require_none([*results.problems, *advice], wheel, "its instruction checks")
        stamp.remember(True)


def _load(workspace: Workspace, job: Job, built: Built, wheel: Wheel) -> list[Load]:
    stamp = check_stamp(wheel.path, f"loads-{job.name}", file_hashes([wheel.path]), built.identity)
    loads: list[Load] | None = stamp.recall()
    if loads is None:
        workspace.progress(f"Loading the libraries of {wheel.path.name}")
        stamp.remember(loads := load_libraries(wheel.path, built.install(wheel, ())))
    return loads


def _note_inspection(report: Report, rows: Sequence[AuditRow], loads: Sequence[Load]) -> None:
    """A library that could not be loaded stays `compiled`."""
    unloaded = {load["path"] for load in loads if load["status"] != "loaded"}
    audited = {(row.library, row.target): row for row in rows if row.kernels}
    for entry in report.document["targets"]:
        if row := audited.get((entry["library"], entry["target"])):
            entry["kernels"] = row.kernels
            if row.path not in unloaded:
                report.raise_evidence(row.library, row.target, "inspected")


def _test(
    workspace: Workspace, job: Job, built: Built, report: Report, source: Path
) -> list[SmokeResult]:
    """Never reused: the GPUs and drivers of a machine can change between two builds."""
    plan, wheel = plan_test_command(report), built.wheels[0]
    if not plan.gpus and not amd_targets(report):
        return plan.not_run
    installed = built.install(wheel, job.matrix.test_requires)
    command = report.document["test"]["command"]

    def test_in(place: Commands) -> TestCommand:
        run = _runner(place)
        return TestCommand(report, command, installed.python, installed.site, source, run)

    results = plan.not_run
    if plan.gpus:
        test = test_in(installed.commands("tests on GPUs"))
        results = run_test_command(test, plan, workspace.progress)
    on_gpus = {result.target for result in results if result.status != "not run"}
    if others := [target for target in amd_targets(report) if target not in on_gpus]:
        test = test_in(installed.commands("tests without GPUs"))
        results = results + emulate_test_command(test, others, workspace.progress)
    require_none(failures(results), wheel.path, "its test-command")
    return results


def _runner(place: Commands) -> Run:
    def run(
        argv: Argv,
        *,
        mounts: Sequence[Mount],
        env: Mapping[str, str],
        cwd: Path,
        on_line: Callable[[str], None],
    ) -> int:
        mounts, env = [*place.mounts, *mounts], {**(place.env or {}), **env}
        return place.environment.run(argv, mounts=mounts, env=env, cwd=cwd, on_line=on_line)

    return run

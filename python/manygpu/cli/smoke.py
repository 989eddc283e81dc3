"""`manygpu smoke`"""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from manygpu.arch import Target
from manygpu.builder.matrix import load_matrix
from manygpu.cli.output import print_json, print_line, print_progress, print_table, print_wrapped
from manygpu.containers.environment import Argv, Mount
from manygpu.containers.process import LIFELINE, stream
from manygpu.errors import BadInputError, CannotRunError, CheckFailedError
from manygpu.records.report import Report, editing_report, read_report
from manygpu.smoke import SmokeResult, run_smoke
from manygpu.smoke.command import TestCommand, plan_test_command, run_test_command
from manygpu.smoke.distribution import install_folder, installed_copies, missing_requirements
from manygpu.smoke.emulated_command import amd_targets, emulate_test_command
from manygpu.smoke.project import Project, find_project
from manygpu.smoke.record import installed_hashes, record, require_same_wheel
from manygpu.smoke.repro_advice import advice_for_smoke

_OWN_CASES = "manygpu.ops.cases"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", help="test this target's code alone, such as sm_90a or gfx942")
    parser.add_argument(
        "--emulate",
        action="store_true",
        help="run AMD code on the emulator: the target's, or that of every built AMD target",
    )
    parser.add_argument("--json", action="store_true", help="print JSON for a program to read")
    parser.add_argument(
        "--record",
        type=Path,
        metavar="REPORT",
        help="run this report's test command too, if it has one, and add the evidence to it",
    )
    parser.add_argument(
        "--project",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="the project's source folder, for its cases and for {project} (default: this folder)",
    )


def run(arguments: argparse.Namespace) -> int:
    target = None if arguments.target is None else Target.parse(arguments.target)
    if not arguments.project.is_dir():
        raise BadInputError(
            f"{arguments.project} is not a folder; name the project's source folder"
        )
    project = find_project(arguments.project)
    # Before the long part, so that a wrong report costs nothing.
    report = read_report(arguments.record) if arguments.record else None
    command = report.test_command if report else None
    module = _cases_beside_command(project, report) if report and command else _cases(project)
    if report and command:
        installed_copies(report, install_folder(report))
    elif report and module:
        _require_cases_for(report, arguments.record, module)

    results = []
    if module:
        results += run_smoke(
            Path(sys.executable),
            module,
            target=target,
            emulate=arguments.emulate,
            progress=print_progress,
        )
    advice = advice_for_smoke(results, module) if module else []
    if report and command:
        run_command = _emulate_command if arguments.emulate else _run_command
        results += run_command(command, report, arguments.project, target)
    try:
        if report:
            with editing_report(arguments.record) as latest:  # a build may have replaced it
                require_same_wheel(latest, arguments.record, report.library_hashes)
                record(latest, results)
    finally:
        if arguments.json:
            cases = module and {"module": module, "project": project and str(project.folder)}
            rows = [asdict(result) for result in results]
            print_json({"cases": cases, "test_command": command, "results": rows})
        else:
            _print_what_ran(module, project, command)
            _print_results(results)
    sys.stdout.flush()
    for line in advice:
        print_progress(line)
    statuses = {result.status for result in results}
    if "failed" in statuses:
        return CheckFailedError.exit_status
    return CannotRunError.exit_status if "not run" in statuses else 0


def _cases(project: Project | None) -> str:
    if project is None:
        return _OWN_CASES
    if module := load_matrix(project.folder).smoke:
        return module
    raise BadInputError(
        f'the project in {project.folder} names no smoke cases; add smoke = "package.cases" under '
        "[tool.manygpu], or run its test-command with --record REPORT"
    )


def _cases_beside_command(project: Project | None, report: Report) -> str | None:
    """A wheel that has cases as well as a test command gets both."""
    if not (project.names_cases if project else report.wheel_name.startswith("manygpu-")):
        return None
    module = _cases(project)
    is_same_wheel = installed_hashes(Path(sys.executable), module) == report.library_hashes
    return module if is_same_wheel else None


def _require_cases_for(report: Report, path: Path, module: str) -> None:
    if any("/" in name or ".so" in name for name in report.library_hashes):
        raise BadInputError(
            f"{report.wheel_name} has no smoke cases, so only its test command can earn evidence; "
            "build it with a test-command"
        )
    require_same_wheel(report, path, installed_hashes(Path(sys.executable), module))


def _run_command(
    command: str, report: Report, project: Path, target: Target | None
) -> list[SmokeResult]:
    plan = plan_test_command(report, target=str(target) if target else None)
    if plan.gpus and (reason := _unmet_requirements(report)):
        return [SmokeResult("gpu", "not run", None, reason)]
    return run_test_command(_test_here(command, report, project), plan, print_progress)


def _emulate_command(
    command: str, report: Report, project: Path, target: Target | None
) -> list[SmokeResult]:
    targets = [each for each in amd_targets(report) if not target or each == str(target)]
    no_code = f"the wheel has no AMD code for {target or 'any target'}"
    if reason := _unmet_requirements(report) if targets else no_code:
        return [SmokeResult(str(target or "amd"), "not run", None, reason, emulated=True)]
    return emulate_test_command(_test_here(command, report, project), targets, print_progress)


def _test_here(command: str, report: Report, project: Path) -> TestCommand:
    python, installed = Path(sys.executable), install_folder(report)
    return TestCommand(report, command, python, installed, project, _run_here)


def _unmet_requirements(report: Report) -> str | None:
    if missing := missing_requirements(report.test_requires):
        return f"the test command needs {', '.join(missing)}; install them for this Python"
    return None


def _run_here(
    argv: Argv,
    *,
    mounts: Sequence[Mount],
    env: Mapping[str, str],
    cwd: Path,
    on_line: Callable[[str], None],
) -> int:
    return stream([*LIFELINE, *map(str, argv)], on_line, env={**os.environ, **env}, cwd=cwd)


def _print_what_ran(module: str | None, project: Project | None, command: str | None) -> None:
    if module and project:
        print_wrapped(f"{module}, of the project in {project.folder}", lead="Cases: ")
    elif module:
        print_wrapped("manygpu's own, as this folder is in no project that uses it", lead="Cases: ")
    lead = "Test command: "
    for line in (command or "").splitlines():
        print_wrapped(line, lead=lead)
        lead = " " * len(lead)
    print_line()


def _print_results(results: Sequence[SmokeResult]) -> None:
    """The table has what passed. Each reason for anything else is said once, below it."""
    rows = [
        (each.target, each.status, each.evidence or "", each.detail * (each.status == "passed"))
        for each in results
    ]
    print_table(("target", "status", "evidence", "detail"), rows)
    notes = _by_targets((each.detail, each.target) for each in results if each.status != "passed")
    skips = _by_targets((need, each.target) for each in results for need in each.skipped_for)
    if notes or skips:
        print_line()
    for targets, needs in skips.items():
        print_wrapped(f"{targets}: skipped the cases that require {', '.join(needs)}", indent=2)
    for targets, reasons in notes.items():
        first, *others = "\n".join(reasons).splitlines()
        print_wrapped(f"{targets}: {first}", indent=2)
        for line in others:
            print_wrapped(line, lead="  ")


def _by_targets(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """From (text, target) pairs: each text once, under the list of all the targets that have it."""
    targets: dict[str, dict[str, None]] = {}
    for text, target in pairs:
        targets.setdefault(text, {})[target] = None
    texts: dict[str, list[str]] = {}
    for text, names in targets.items():
        texts.setdefault(", ".join(names), []).append(text)
    return texts

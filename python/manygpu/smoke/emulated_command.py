"""Runs a project's own test-command on the emulator, once for each AMD target."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from manygpu.arch import Target
from manygpu.binary import read_binary
from manygpu.emulator import Options, Session, open_session
from manygpu.emulator.findings import UNSUPPORTED
from manygpu.errors import BadInputError, CannotRunError
from manygpu.progress import Progress
from manygpu.records.report import Report
from manygpu.smoke.command import TestCommand, share_of_kernels
from manygpu.smoke.result import SmokeResult
from manygpu.smoke.vendors import VENDORS


def amd_targets(report: Report) -> list[str]:
    return list(dict.fromkeys(each for _, each in report.evidence if each.startswith("gfx")))


def emulate_test_command(
    test: TestCommand, targets: Sequence[str], progress: Progress
) -> list[SmokeResult]:
    """One result for each target."""
    report, libraries = test.report, test.libraries()
    results = []
    for target in targets:
        progress(f"Running on an emulated {target}: {test.command}")
        try:
            with open_session(Target.parse(target), Options(), progress) as session:
                problem = _run(test, session, progress)
        except (BadInputError, CannotRunError) as error:
            results.append(SmokeResult(target, "not run", None, str(error), emulated=True))
            continue
        if detail := test.replacement_problem():
            return [SmokeResult(target, "failed", None, detail, emulated=True)]
        holders = {name: libraries[name] for name, each in report.evidence if each == target}
        results.append(_judge(report, target, holders, session, problem))
    return results


def _run(test: TestCommand, session: Session, progress: Progress) -> str | None:
    # A test that prefers an NVIDIA GPU must not pass on one.
    variables = {**VENDORS["nvidia"].HIDE_ALL, "HIP_VISIBLE_DEVICES": "0"}
    return test.run_once(
        session.preload, variables, session.mounts, progress, libraries=session.folder
    )


def _judge(
    report: Report,
    target: str,
    holders: Mapping[str, Sequence[Path]],
    session: Session,
    problem: str | None,
) -> SmokeResult:
    def not_run(detail: str) -> SmokeResult:
        return SmokeResult(target, "not run", None, f"on the emulator, {detail}", emulated=True)

    if session.findings:
        problem = session.findings[0].one_line(target)
        if session.findings[0].kind == UNSUPPORTED:
            return not_run(problem)
    elif not session.launched:
        # The tests may want what only a real GPU's machine has, such as rocminfo.
        return not_run("no kernel was launched" + f": {problem}" * bool(problem))
    if problem:
        detail = f"on the emulator, {problem}"
        return SmokeResult(target, "failed", None, detail, tuple(holders), emulated=True)
    ran = {name: _kernels_run(copies, target, session) for name, copies in holders.items()}
    if not any(ran.values()):
        return not_run("the test command passed but ran none of the wheel's kernels")
    detail = f"the test command ran {share_of_kernels(sum(ran.values()), report, target)}"
    names = tuple(name for name in ran if ran[name])
    return SmokeResult(target, "passed", "emulated", detail, names, emulated=True)


def _kernels_run(copies: Sequence[Path], target: str, session: Session) -> int:
    launched = {kernel for file, kernel in session.launched if Path(file) in copies}
    code = read_binary(copies[0]).code if launched else ()
    return len(launched & {name for each in code if each.target == target for name in each.kernels})

"""Judges a case against a wheel: by a script, by a smoke module, or by instruction checks."""

import os
import re
import sys
from pathlib import Path

from packaging.tags import sys_tags

from manygpu.arch import Target
from manygpu.checks.instructions import check_instructions
from manygpu.errors import CannotRunError
from manygpu.repro.inside.commands import excerpt
from manygpu.repro.inside.evidence import Attempt, first_verdict, program_attempts
from manygpu.repro.layout import WORK
from manygpu.repro.trial import Outcome, Trial
from manygpu.smoke import run_smoke
from manygpu.toolchains.archives import unpack_wheel

_SITE = WORK / "site"


def judge(trial: Trial) -> Outcome:
    case, target = trial.case, trial.target
    assert case.wheel is not None
    wheel = case.folder / case.wheel
    if not (trial.program or case.smoke):
        return _check_instructions(wheel, case.folder, target)
    _install(wheel)
    if case.smoke:  # instructions say nothing of why a smoke test failed
        return first_verdict(*_smoke_attempts(case.smoke, target))
    return first_verdict(*program_attempts(case.folder / str(trial.program), target))


def _install(wheel: Path) -> None:
    unpack_wheel(wheel, _SITE)
    about = "".join(path.read_text() for path in _SITE.glob("*.dist-info/WHEEL"))
    tags = re.findall(r"^Tag: (\S+)", about, re.MULTILINE)
    if tags and not set(tags) & set(map(str, sys_tags())):
        raise CannotRunError(
            f"{wheel.name} is for {tags[0]}, and the image has CPython 3.12 on x86-64; "
            "use a wheel for that"
        )
    os.environ["PYTHONPATH"] = str(_SITE)


def _smoke_attempts(module: str, target: Target | None) -> list[Attempt]:
    attempts = [lambda: _smoke(module, target, emulate=False)]
    if target and target.vendor == "amd":
        attempts.append(lambda: _smoke(module, target, emulate=True))
    return attempts


def _smoke(module: str, target: Target | None, *, emulate: bool) -> Outcome:
    python = Path(sys.executable)
    results = run_smoke(python, module, target=target, emulate=emulate, progress=lambda _: None)
    result = min(results, key=lambda each: each.status != "failed")
    if result.status == "not run":
        return Outcome.no_answer(result.detail.partition("; --emulate")[0])
    if re.search(r"ModuleNotFoundError|is not installed for", result.detail):
        return Outcome.no_answer("the image lacks a module", excerpt(result.detail))
    where = "the emulator" if emulate else "the GPU" if target else "the CPU"
    return Outcome.of(
        result.status == "failed",
        "emulated" if emulate else "ran",
        f"the smoke test {result.status} on {where}",
        excerpt(result.detail),
    )


def _check_instructions(wheel: Path, folder: Path, target: Target | None) -> Outcome:
    results = check_instructions(wheel, folder, lambda _: None, only=target)
    if not any(results.applied.values()):
        return Outcome.no_answer(f"no check of the case applies to the wheel's code for {target}")
    detail = f"the wheel's instruction checks {'fail' if results.problems else 'hold'}"
    output = excerpt("\n".join(results.problems))
    return Outcome.of(bool(results.problems), "inspected", detail, output)

"""Goes over a case's toolchains, and finds where its verdict changes."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from manygpu.arch import Target
from manygpu.errors import BadInputError
from manygpu.repro.case import Case
from manygpu.repro.runner import Runner
from manygpu.repro.trial import Outcome, Trial
from manygpu.toolchains.pins import Toolchain


@dataclass(frozen=True)
class Step:
    toolchain: Toolchain
    outcome: Outcome

    @property
    def is_bad(self) -> bool:
        return self.outcome.verdict == "reproduced"


def try_each(runner: Runner, case: Case, target: Target | None) -> list[Step]:
    """Every toolchain is tried: there are few, and a bug can come back."""
    if not case.source:
        raise BadInputError(
            "a wheel is already compiled, so no toolchain changes it; bisect a case with a source"
        )
    steps = []
    for trial in [Trial(case, toolchain, target) for toolchain in case.toolchains]:
        try:
            outcome = runner.run(trial)
        except BadInputError as error:  # such as a compiler that is older than the target
            outcome = Outcome.no_answer(str(error))
        runner.progress(f"{trial.toolchain}: {outcome.verdict}")
        steps.append(Step(trial.toolchain, outcome))
    return steps


def answered(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.outcome.verdict != "could not run"]


def changes(steps: Sequence[Step]) -> list[tuple[Step, Step]]:
    return [(old, new) for old, new in pairwise(answered(steps)) if old.is_bad != new.is_bad]


def instruction_diff(old: Step, new: Step) -> Iterator[str]:
    before, after = old.outcome.listing, new.outcome.listing
    for kernel in sorted(before.keys() | after.keys()):
        yield from difflib.unified_diff(
            before.get(kernel, []),
            after.get(kernel, []),
            f"{kernel}, {old.toolchain}",
            f"{kernel}, {new.toolchain}",
            lineterm="",
        )

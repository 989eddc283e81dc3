"""Runs as many of AMD's rocRAND cases on the emulator as fit in a given processor time.

    python benchmarks/rocrand_cases.py gfx90a [--minutes 30]

The test suites take turns, and the one that has used the least time goes next. So every suite is
reached, and the quick ones finish. The exit status is 1 if any case fails.
"""

import argparse
import re
import resource
import signal
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked
from support.debian_programs import Run, run_debian

COMPONENT, FOLDER = "rocrand-tests", "usr/libexec/rocm/librocrand1-tests"
FIRST_TURN_SECONDS = 2


@dataclass
class Suite:
    program: str
    waiting: list[str]
    turn_seconds: int = FIRST_TURN_SECONDS
    used_seconds: float = 0


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_program(program: str, argument: str, target: str, seconds: int) -> Run:
    limit = ["prlimit", f"--cpu={seconds}"]
    return run_debian(COMPONENT, f"{FOLDER}/{program}", [argument], target, prefix=limit)


def suites_of(program: str, target: str) -> list[Suite]:
    """The suites of a typed test, which differ by a number at their end, count as one."""
    listing = run_program(program, "--gtest_list_tests", target, 60).output
    suites: dict[str, Suite] = {}
    for name, lines in re.findall(r"^(\S+\.)(?: .*)?\n((?:  .*\n)+)", listing, re.MULTILINE):
        cases = [name + line.split()[0] for line in lines.splitlines()]
        suite = suites.setdefault(re.sub(r"/\d+\.$", "", name), Suite(program, []))
        suite.waiting += [case for case in cases if "DISABLED_" not in case]
    return list(suites.values())


def take_turn(suite: Suite, target: str) -> dict[str, str]:
    """From each case that ended to OK, SKIPPED or FAILED."""
    before, chosen = processor_seconds(), suite.waiting[:100]
    run = run_program(
        suite.program, f"--gtest_filter={':'.join(chosen)}", target, suite.turn_seconds
    )
    suite.used_seconds += processor_seconds() - before
    verdicts = re.findall(r"\[ +(OK|SKIPPED|FAILED) +\] ([\w/.]+).* \(\d+ ms\)", run.output)
    ended = {case: verdict for verdict, case in verdicts}
    started = re.findall(r"\[ RUN +\] (\S+)", run.output) or chosen[:1]
    ran_out = run.status == -signal.SIGKILL
    if run.findings or (run.status and not ran_out and "FAILED" not in ended.values()):
        ended[started[-1]] = "FAILED"
    if "FAILED" in ended.values():
        print(suite.program, *run.findings, run.output[-2000:], run.log[-2000:], sep="\n")
    suite.waiting = [case for case in suite.waiting if case not in ended]
    if started[-1] in suite.waiting and len(suite.waiting) > 1:
        suite.waiting.remove(started[-1])
        suite.waiting.append(started[-1])  # a slow case must not hold up the quick ones behind it
    if not ended:
        suite.turn_seconds *= 2
    return ended


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    folder = unpacked(component_named(COMPONENT), print) / FOLDER
    programs = sorted(path.name for path in folder.glob("test_*"))
    suites = [suite for program in programs for suite in suites_of(program, arguments.target)]
    verdicts: Counter[str] = Counter()
    reached = set()
    while processor_seconds() < 60 * arguments.minutes and any(each.waiting for each in suites):
        suite = min((each for each in suites if each.waiting), key=lambda each: each.used_seconds)
        if ended := take_turn(suite, arguments.target):
            verdicts.update(ended.values())
            reached.add(suite.program)
        left = sum(len(each.waiting) for each in suites)
        print(
            f"{processor_seconds() / 60:5.1f} min: {verdicts['OK']} passed, "
            f"{verdicts['FAILED']} failed, {verdicts['SKIPPED']} skipped themselves, {left} left; "
            f"{len(reached)} of {len(programs)} programs",
            flush=True,
        )
    return 1 if verdicts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())

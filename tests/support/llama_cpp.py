"""A sample of llama.cpp's test-backend-ops, which holds each GPU kernel against the CPU's."""

import csv
import math
import random
import re
from collections import defaultdict

from support.debian_programs import TRIPLE, run_debian

OPERATION_TESTS = f"usr/libexec/{TRIPLE}/ggml/test-backend-ops"


def run_llama(program, arguments, target):
    # ggml looks for its back ends in the working folder too.
    backends = f"usr/lib/{TRIPLE}/ggml/backends0"
    return run_debian("llama-cpp-tests", program, arguments, target, cwd=backends, plugins="llama")


def sample_of_cases(target, operations=()):
    """For each operation, or each one named, 2 cases and 1% more, drawn from its smaller half."""
    chosen = ["-o", ",".join(operations)] if operations else []
    run = run_llama(OPERATION_TESTS, ["support", "-b", "ROCm0", "--output", "csv", *chosen], target)
    assert run.status == 0, run.log[-4000:]
    rows = csv.reader(line for line in run.output.splitlines() if line.startswith('"ROCm0"'))
    cases = defaultdict(set)
    for _, operation, parameters, _, supported, *_ in rows:
        if supported == "1":
            cases[operation].add(f"{operation}({parameters})")
    return {operation: _some_of(each) for operation, each in cases.items()}


def _some_of(cases):
    def size(case):
        numbers = re.findall(r"(?<=[=,\[])\d+(?=[,\])])", case)
        return math.prod(int(number) or 1 for number in numbers), case

    smaller = sorted(cases, key=size)[: len(cases) // 2 + 1]
    return random.Random(0).sample(smaller, min(len(smaller), 2 + len(cases) // 100))


def failures_among(cases, target):
    """From each case that fails or has a finding, to the reason."""
    run = run_llama(OPERATION_TESTS, ["-b", "ROCm0", "-o", ",".join(cases)], target)
    passed = re.search(r"(\d+)/\1 tests passed", run.output)
    if (run.status, run.findings) == (0, []) and passed and int(passed[1]) >= len(cases):
        return {}
    if len(cases) == 1:
        return {cases[0]: "\n".join(run.findings) or run.log[-500:] + run.output[-1000:]}
    # A fault ends the program, so each case gets a run of its own.
    return {
        case: reason for each in cases for case, reason in failures_among([each], target).items()
    }

"""Unchanged HIP programs under `manygpu emulate`."""

import os
import re

import pytest
from elftools.elf.elffile import ELFFile

pytestmark = pytest.mark.toolchain

CASES = """
    streams memory symbols pools captured-graph built-graph cooperative modules heap
    threads-and-a-fork heard-refusal mathematics held-stream last-error buffer-range textures
    half-load graph-memory capture-rules narrow-atomics compute-unit profiler
"""
OTHER_BUILDS = [
    ("gfx942", "rocm-7.2", "--offload-compress"),
    ("gfx90a", "rocm-6.4", ""),
    ("gfx1030", "rocm-7.2", "-O0"),
    ("gfx1201", "rocm-7.2", ""),
]


@pytest.fixture(
    params=[
        ("gfx1151", "rocm-7.2", ""),
        *(pytest.param(each, marks=pytest.mark.full) for each in OTHER_BUILDS),
    ],
    ids=lambda build: build[0],
)
def run(request, program, emulate_command, tmp_path):
    path = program("runtime", *request.param)
    with path.open("rb") as file:
        (tmp_path / "bundle").write_bytes(ELFFile(file).get_section_by_name(".hip_fatbin").data())
    return lambda *cases, **options: emulate_command(request.param[0], path, *cases, **options)


def test_the_calls_that_real_programs_make(run):
    outcome = run(*CASES.split(), timeout=600)
    assert (outcome.status, outcome.out, outcome.json["findings"]) == (0, "", [])
    assert "add" in outcome.json["kernels"]


def test_printf(run):
    text = "a text that is too long for one packet of the hostcall buffer"
    lines = [f"block {block} thread 1: {text}  1.50 {-1 << 40}   x%" for block in (0, 1)]
    assert run("printf").out.splitlines() == lines


def test_atomics_give_the_same_bits_on_any_number_of_cores(run):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    outcomes = [run("order", prefix=one_core), run("order", "order")]
    assert [each.status for each in outcomes] == [0, 0]
    assert re.fullmatch(r"0x1\.\w+p\+\d+\n", outcomes[0].out)
    assert outcomes[1].out == 2 * outcomes[0].out

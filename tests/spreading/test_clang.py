"""HIP with sccache and no workers, against clang alone."""

import pytest

from manygpu.builder.commands import StepFailedError
from support.spread_projects import Compiler, Steps

pytestmark = pytest.mark.toolchain
full = pytest.mark.full

ONE, TWO = ["gfx942"], ["gfx942", "gfx1100"]
# What pasting the headers in could change: columns, counters, names of files and of statics.
SUBTLE = """\
#include <cassert>
#include "once.h"
#include "../FOLDER/once.h"
#if __has_include("scale.h") && !__has_include("absent.h")
#include "scale.h"
#endif
static __device__ int calls;
template <class F> __global__ void apply(int* x, F f) { assert(x); *x = f() + SCALE + calls++; }
void run(int* x) { apply<<<1, 1>>>(x, [] __device__() { return __COUNTER__ + where()[*&calls]; }); }
void* address() { return &calls; }
"""


@pytest.fixture
def clang(tmp_path, monkeypatch):
    return Compiler(tmp_path, monkeypatch, "rocm-7.2")


def test_a_new_target_compiles_only_that_target(clang):
    options = "-cuid=1 -c ../waves.cu"
    clang.run("local", ONE, options)
    made = clang.run("local", TWO, options)
    assert clang.steps == Steps(1, 1, {})
    assert made == clang.run("off", TWO, options)


@full
@pytest.mark.parametrize(
    ("options", "steps"),
    [("-MD -MF made.d -ffile-prefix-map=..=top -DPLACE=/a/b", 1), ("-g", 0), ("-fgpu-rdc", 0)],
)
def test_options_give_the_same_bytes(clang, tmp_path, options, steps):
    once = "#pragma once\n__device__ inline const char* where() { return __FILE__; }\n"
    (tmp_path / "once.h").write_text(once)
    (tmp_path / "subtle.cu").write_text(SUBTLE.replace("FOLDER", tmp_path.name))
    options += " -c ../subtle.cu"
    assert clang.run("off", ONE, options) == clang.run("local", ONE, options)
    assert clang.steps == Steps(0, steps, {})


@full
@pytest.mark.parametrize("text", [r'".include \"{}\""', 'R"(.include "{}")"'])
def test_a_file_that_the_assembler_reads_is_never_out_of_date(clang, tmp_path, text):
    text = text.format(tmp_path / "more.s")
    (tmp_path / "waves.cu").write_text(f"__global__ void k() {{ asm({text}); }}\n")
    made = []
    for instruction in ("s_nop 1", "s_nop 2"):
        (tmp_path / "more.s").write_text(instruction + "\n")
        made.append(clang.run("local", ONE))
    assert made[0] != made[1]


@full
def test_a_warning_comes_from_the_cache_too_and_an_error_is_the_usual_one(clang, tmp_path):
    source = "__global__ void k() {{\n#ifdef __HIP_DEVICE_COMPILE__\n{}\n#endif\n}}\n"
    (tmp_path / "waves.cu").write_text(source.format("1 + 1;"))
    alone = clang.run("off", ONE)
    assert "../waves.cu:3:3: warning" in "".join(alone[1])
    assert clang.run("local", ONE) == clang.run("local", ONE) == alone
    assert clang.steps == Steps(1, 0, {})

    (tmp_path / "waves.cu").write_text(source.format("unknown();"))
    with pytest.raises(StepFailedError, match=r"waves.cu:3:1: error: .*'unknown'"):
        clang.run("local", ONE)

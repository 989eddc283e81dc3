"""A project with a build of its own, whose compilers are started as PyTorch starts them."""

import pytest

from manygpu.builder.fetching import source
from support.other_projects import Published, build, scripted
from support.spread_projects import Steps

pytestmark = [pytest.mark.toolchain, pytest.mark.full]

NVCC = """\
nvcc --generate-dependencies-with-compile --dependency-output "$PWD/kernel.o.d" \\
  -c "$PWD/kernel.cu" -o "$PWD/kernel.o" --compiler-options "'-fPIC'" -std=c++17 --threads 4
grep -q kernel.cu kernel.o.d
g++ -shared kernel.o -lcudart_static -o out/libmade.so
"""
HIPCC = """\
hipcc -c "$PWD/kernel.cu" -o "$PWD/kernel.o" -fPIC -fno-gpu-rdc -std=c++17
hipcc -shared kernel.o -o out/libmade.so
"""


@pytest.mark.parametrize(
    ("script", "target", "steps"), [(NVCC, "9.0", 2), (HIPCC, "gfx942", 1)], ids=["nvcc", "hipcc"]
)
def test_the_wheel_is_the_same_with_sccache(tmp_path, monkeypatch, script, target, steps):
    monkeypatch.setattr(source, "cache_dir", lambda: tmp_path / "cache")
    monkeypatch.setenv("CCACHE_RECACHE", "1")
    project, wheels = scripted(tmp_path / "made", script), []
    for setting in ("off", "local"):
        monkeypatch.setenv("MANYGPU_SCCACHE", setting)
        output = build(project, tmp_path / setting, "--targets", target, "--engine=local")
        wheels.append(Published.among(tmp_path / setting).path.read_bytes())
    assert Steps.of(output) == Steps(0, steps, {})
    assert wheels[0] == wheels[1]


# No symbol is external, so only the seed tells its objects apart.
VARIANT = """\
#include "value.h"
namespace {
__global__ void put(int* x) { *x = VALUE; }
struct Starter { void (*kernel)(int*) = put; Starter() {} } starter;
}
"""
VARIANTS = """\
for n in 1 2; do
  mkdir $n
  echo "#define VALUE $n" >$n/value.h
  (cd $n; nvcc -Xcompiler -fPIC -I. -dc ../variant.cu)
done
nvcc -Xcompiler -fPIC -c kernel.cu -o 64,64.o
mv 64,64.o kernel.o
nvcc -Xcompiler -fPIC -dlink 1/variant.o 2/variant.o -o linked.o
g++ -shared 1/variant.o 2/variant.o linked.o kernel.o -lcudart_static -o out/libmade.so
"""


def test_repeatable_names_break_no_build(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "cache_dir", lambda: tmp_path / "cache")
    project = scripted(tmp_path / "made", VARIANTS, **{"variant.cu": VARIANT})
    build(project, tmp_path / "dist", "--targets", "9.0", "--engine=local")
    assert Published.among(tmp_path / "dist").targets == {"sm_90"}

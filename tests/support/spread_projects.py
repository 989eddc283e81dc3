"""Small projects with several CUDA sources, and what a build says of sccache."""

import re
from dataclasses import dataclass

from support.other_projects import scripted

# Each has something that a careless split of nvcc's work would change.
SOURCES = {
    # Its symbols' names depend on nvcc's seed, as none is external.
    "hidden.cu": """\
        namespace {
        __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
        struct Starter { void (*kernel)(float*) = twice; Starter() {} } starter;
        }
        """,
    # It holds its file's name, and calls libdevice.
    "waves.cu": """\
        #include <cassert>
        #include "scale.h"
        __global__ void waves(double* x) { assert(x); x[threadIdx.x] = SCALE * sin(*x) + erfc(*x); }
        extern "C" void make_waves(double* x) { waves<<<1, 32>>>(x); }
        """,
    "scale.h": "#define SCALE 3\n",
}
SCRIPT = """\
nvcc -Xcompiler -fPIC -c hidden.cu -o hidden.o &
mkdir objects
(cd objects; nvcc -Xcompiler -fPIC -g -lineinfo -c ../waves.cu -o "$PWD/waves.o")
wait $!
g++ -shared hidden.o objects/waves.o -lcudart_static -o out/libmade.so
"""
STEPS_PER_TARGET = 4  # cicc and ptxas for each source


def made_project(folder, first="", **files):
    return scripted(folder, f"{first}\n{SCRIPT}", **SOURCES, **files)


@dataclass(frozen=True)
class Steps:
    cached: int
    here: int
    by_worker: dict[str, int]

    @classmethod
    def of(cls, output):
        text = " ".join(output.split())
        [(cached, here)] = re.findall(r"(\d+) steps? from sccache, (\d+) compiled here", text)
        shares = re.findall(r", (\d+) on ([\d.]+):\d+", text)
        return cls(int(cached), int(here), {address: int(n) for n, address in shares})

"""Small projects with several CUDA sources, and what a build says of sccache."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent

import pytest

from manygpu.builder.commands import Commands
from manygpu.builder.matrix import Library
from manygpu.builder.spreading.environment import with_sccache
from manygpu.builder.workspace import Workspace
from manygpu.containers.engines import choose_engine
from manygpu.containers.toolkits import Compilers
from manygpu.toolchains.pins import toolchain_named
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


@dataclass
class Compiler:
    """A pinned compiler, started as ccache starts it."""

    folder: Path
    patch: pytest.MonkeyPatch
    toolchain: str = "cuda-13.4"
    said: list[str] = field(default_factory=list)

    def __post_init__(self):
        (self.folder / "build").mkdir(parents=True)
        for name, text in SOURCES.items():
            (self.folder / name).write_text(dedent(text))

    def run(self, sccache, targets, options="-c ../waves.cu"):
        """The file that it made, and what it printed."""
        self.patch.setenv("MANYGPU_SCCACHE", sccache)
        self.said.clear()
        engine, toolchain = choose_engine("local", print), toolchain_named(self.toolchain)
        environment = engine.prepare(toolchain, print)
        folder, compilers = self.folder, Compilers.of(environment)
        workspace = Workspace(folder, folder, engine, 1, self.said.append, folder / "cache")
        library = Library("made", toolchain.vendor, toolchain, targets=(), min_runtime=None)
        commands = Commands("made", environment, folder / "log", print, cwd=folder / "build")
        if toolchain.cuda:
            words = [f"-ccbin={compilers.host_tool('g++')}", "--frandom-seed=0x1"]
            words += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in targets]
            words.append("--objdir-as-tempdir")
        else:
            words = [*compilers.device_flags, "-O3", "-include", "hip/hip_runtime.h", "-xhip"]
            words += [f"--offload-arch={target}" for target in targets]
        argv = [compilers.device, *words, *shlex.split(options), "-o", "made.o"]
        lines = with_sccache(commands, workspace, library).run(
            "compile", ["sh", "-c", '$CCACHE_PREFIX "$@"', "sh", *argv]
        )
        return (folder / "build/made.o").read_bytes(), lines

    @property
    def steps(self):
        return Steps.of("\n".join(self.said)) if self.said else Steps(0, 0, {})

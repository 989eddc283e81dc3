"""Times going from four NVIDIA targets to five with sccache, against a cold build of the five.

python benchmarks/added_target.py [CHECKOUT]

It compiles a CUDA library three times, with manygpu[build] installed. CHECKOUT is a git repository
of a project on manygpu's CMake functions, such as manygpu's own. The default is a small project
of two sources, each a tiled matrix product in twenty variants. The engine is the local one, because
a container's processor time does not count as this process's.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from manygpu.records.report import sha256
from manygpu.resources import cache_dir

FOUR, FIFTH = "sm_80 sm_89 sm_90a sm_100f", "sm_120f"

PYPROJECT = """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"

[project]
name = "products"
version = "1.0"
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.26)
project(products LANGUAGES CXX)
include(Manygpu)
manygpu_add_library(kernels)
manygpu_sources(kernels SOURCES float.cu int.cu)
"""
PRODUCT = """\
template <class T, int Rows, int Depth>
__global__ void product(const T* a, const T* b, T* c, int n) {
  __shared__ T left[Depth][16 * Rows], right[Depth][16 * Rows];
  T sums[Rows][Rows] = {};
  const int x = threadIdx.x * Rows, y = threadIdx.y * Rows;
  const int column = blockIdx.x * 16 * Rows + x, row = blockIdx.y * 16 * Rows + y;
  for (int start = 0; start < n; start += Depth) {
    for (int i = 0; i < Rows; ++i) {
      for (int k = threadIdx.x; k < Depth; k += 16) left[k][y + i] = a[(row + i) * n + start + k];
      for (int k = threadIdx.y; k < Depth; k += 16)
        right[k][x + i] = b[(start + k) * n + column + i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Depth; ++k)
#pragma unroll
      for (int i = 0; i < Rows * Rows; ++i)
        sums[i / Rows][i % Rows] += left[k][y + i / Rows] * right[k][x + i % Rows];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < Rows * Rows; ++i)
    c[(row + i / Rows) * n + column + i % Rows] = sums[i / Rows][i % Rows];
}
"""


@dataclass(frozen=True)
class Run:
    wall: float
    processor: float
    library: str  # its hash


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_small_project(folder: Path) -> None:
    folder.mkdir()
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "CMakeLists.txt").write_text(CMAKE)
    for kind in ("float", "int"):
        parameters = f"const {kind}*, const {kind}*, {kind}*, int"
        variants = [
            f"template __global__ void product<{kind}, {rows}, {depth}>({parameters});\n"
            for rows in (2, 4, 6, 8)
            for depth in (8, 16, 24, 32, 40)
        ]
        (folder / f"{kind}.cu").write_text(PRODUCT + "".join(variants))


def build(project: Path, targets: str, sccache: str) -> Run:
    """Builds with the same `sccache` setting share their caches, which start empty."""
    cache = project.with_name("cache")
    cache.mkdir(exist_ok=True)
    for kept in ("downloads", "toolchains"):
        if not (cache / kept).exists():
            (cache / kept).symlink_to(cache_dir() / kept)
    own = project.with_name(f"ccache-{sccache}")
    own.mkdir(exist_ok=True)
    (cache / "ccache").unlink(missing_ok=True)
    (cache / "ccache").symlink_to(own)
    matrix = project.with_name("matrix.toml")
    matrix.write_text(f'[tool.manygpu.libraries.cuda]\ntargets = "{targets}"\n')
    env = {**os.environ, "MANYGPU_CACHE_DIR": str(cache), "MANYGPU_SCCACHE": sccache}
    env.pop("CCACHE_REMOTE_STORAGE", None)
    argv = [sys.executable, "-m", "manygpu", "build", "--part=cuda", "--engine=local"]
    start, used = time.perf_counter(), processor_seconds()
    subprocess.run(
        [*argv, f"--config-file={matrix}"], cwd=project, env=env, stdout=sys.stderr, check=True
    )
    wall, processor = time.perf_counter() - start, processor_seconds() - used
    [library] = project.glob("dist/parts/*.so")
    return Run(wall, processor, sha256(library))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "checkout")
        if sys.argv[1:]:
            subprocess.run(["git", "clone", "--quiet", sys.argv[1], project], check=True)
        else:
            write_small_project(project)
        four = build(project, FOUR, "local")
        added = build(project, f"{FOUR} {FIFTH}", "local")
        cold = build(project, f"{FOUR} {FIFTH}", "off")
    print(f"{'':32}{'wall':>14}{'processor':>16}")
    for title, run in {
        "five targets, cold, no sccache": cold,
        "four targets, cold, sccache": four,
        "then the fifth": added,
    }.items():
        wall = f"{run.wall:.0f} s {run.wall / cold.wall:4.0%}"
        processor = f"{run.processor:.0f} s {run.processor / cold.processor:4.0%}"
        print(f"{title:32}{wall:>14}{processor:>16}")
    if added.library != cold.library:
        sys.exit("The two libraries of five targets DIFFER.")
    print("The two libraries of five targets are identical.")


if __name__ == "__main__":
    main()

"""Times going from four NVIDIA targets to five with sccache, against a cold build of the five.

python benchmarks/added_target.py

It compiles manygpu's own CUDA library three times, with manygpu[build] installed. The engine is
the local one, because a container's processor time does not count as this process's.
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

ROOT = Path(__file__).resolve().parents[1]
FOUR, FIFTH = "sm_80 sm_89 sm_90a sm_100f", "sm_120f"


@dataclass(frozen=True)
class Run:
    wall: float
    processor: float
    library: str  # its hash


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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
    return Run(wall, processor, sha256(project / "dist/parts/libmanygpu_cuda.so"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "checkout")
        subprocess.run(["git", "clone", "--quiet", ROOT, project], check=True)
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

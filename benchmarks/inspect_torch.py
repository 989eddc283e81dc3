"""`manygpu inspect` beside cuobjdump and unzip, on torch 2.14.1. Exits 1 if it misses a goal.

    python benchmarks/inspect_torch.py [--runs N]

It needs manygpu[build] and unzip, a 555 MB download, 2 GB in TMPDIR and 6 GB of memory.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import made_up, published

INSPECT = [sys.executable, "-m", "manygpu", "inspect"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(command: list[str | Path]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed with status {process.returncode}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def report(label: str, command: list[str | Path], runs: int) -> Cost:
    costs = [measure(command) for _ in range(runs)]
    cost = Cost(*map(statistics.median, zip(*costs, strict=True)))
    print(f"{label:<42}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:9.0f}", flush=True)
    return cost


def show_growth(scratch: Path, runs: int) -> None:
    """The costliest kind of file for its size: nothing but small entries."""
    unit = made_up.fatbin("sm_80 sm_90a", compression="zstd")
    for units in (5_000, 20_000, 60_000):
        path = made_up.write(scratch / "units.fatbin", unit * units)
        size = path.stat().st_size / 1e6
        report(f"inspect, {units:,} units in {size:.0f} MB", [*INSPECT, path], runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the median of so many is shown")
    runs = parser.parse_args().runs
    if not shutil.which("unzip"):
        sys.exit("unzip is the baseline; install it")
    wheel = published.published_wheel("torch")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        library = scratch / "torch/lib/libtorch_cuda.so"
        print(f"{'':<42}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
        unzip = report("unzip the wheel", ["unzip", "-qo", wheel, "-d", scratch], runs)
        os.sync()  # so that writing it back does not slow what follows
        whole = report("inspect the wheel", [*INSPECT, wheel], runs)
        cuobjdump = [published.cuobjdump(scratch), "-lelf", library]
        theirs = report("cuobjdump -lelf libtorch_cuda.so", cuobjdump, runs)
        ours = report("inspect libtorch_cuda.so", [*INSPECT, library], runs)
        show_growth(scratch, runs)
    print(
        f"\nlibrary: {theirs.wall / ours.wall:.1f}x faster than cuobjdump "
        f"({theirs.cpu / ours.cpu:.1f}x by CPU time; goal 15x), "
        f"in {ours.megabytes:.0f} MB (goal 200)\n"
        f"wheel: {whole.wall / unzip.wall:.2f}x the time of unzip "
        f"({whole.cpu / unzip.cpu:.2f}x by CPU time; goal 1.5x)"
    )
    met = theirs.wall >= 15 * ours.wall and ours.megabytes < 200 and whole.wall < 1.5 * unzip.wall
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

"""How many compilers this machine can run at once."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from manygpu.errors import BadInputError

MEMORY_PER_JOB = 5 * 10**9  # what nvcc or clang can take on a heavily templated kernel
_SETTING = "CMAKE_BUILD_PARALLEL_LEVEL"


def job_count() -> int:
    if chosen := os.environ.get(_SETTING):
        if not re.fullmatch(r"[1-9][0-9]{0,3}", chosen):
            raise BadInputError(
                f"{_SETTING} is {chosen!r}, not a number of jobs; set it to 1 or more"
            )
        return int(chosen)
    return jobs_within_limits(len(os.sched_getaffinity(0)), Path("/"))


def job_variables(jobs: int) -> dict[str, str]:
    """For CMake and for PyTorch's extension builder."""
    return dict.fromkeys((_SETTING, "MAX_JOBS"), str(jobs))


def jobs_within_limits(cores: int, root: Path) -> int:
    """The jobs that fit the cores, the free memory and the cgroup limits found below `root`."""
    limits = [cores]
    if free := re.search(r"MemAvailable: +(\d+) kB", _read(root / "proc/meminfo")):
        limits.append(int(free[1]) * 1024 // MEMORY_PER_JOB)
    for group in _cgroups(root):
        memory = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if memory.isdigit():
            limits.append(int(memory) // MEMORY_PER_JOB)
        quota = _read(group / "cpu.max") or " ".join(
            _read(group / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        )
        if share := re.fullmatch(r"(\d+) (\d+)", quota):
            limits.append(math.ceil(int(share[1]) / int(share[2])))
    return max(1, min(limits))


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's groups, of either version, and their parents, whose limits bind it too."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / folder


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

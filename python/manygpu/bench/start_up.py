import subprocess
import sys
from statistics import median

from manygpu.bench.result import Result

_PROBE = """
import time
start = time.perf_counter()
import manygpu
imported = time.perf_counter()
manygpu.cross_entropy
print(imported - start, time.perf_counter() - start)
"""


def import_time() -> Result:
    runs = [subprocess.check_output([sys.executable, "-c", _PROBE]).split() for _ in range(7)]
    imported, loaded = (1e3 * median(map(float, times)) for times in zip(*runs, strict=True))
    return Result(
        "start-up", "import manygpu", {"ms": imported, "with a kernel loaded, ms": loaded}
    )

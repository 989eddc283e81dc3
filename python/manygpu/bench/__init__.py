"""Times the kernels beside the card's ceilings and their peers. PyTorch supplies the arrays."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec

from manygpu.bench.result import Result
from manygpu.errors import BadInputError, CannotRunError

# Each has a module here with `on_gpu(ceilings)` and, if it has a CPU peer, `on_cpu()`.
SUITES = ("cross_entropy", "four_bit", "int8_matmul", "minmax_relu", "autograd")


def run_suites(names: Sequence[str], progress: Callable[[str], None]) -> Iterator[Result]:
    for name in names:
        if name not in SUITES:
            raise BadInputError(f"there is no suite {name!r}; choose from {', '.join(SUITES)}")
    if not find_spec("manygpu._core"):
        raise CannotRunError("this checkout has no compiled kernels; run `nox -s bench`")
    if not find_spec("torch"):
        raise CannotRunError("the benchmarks need PyTorch for arrays and peers; install torch")

    from manygpu.bench.ceilings import measure_ceilings
    from manygpu.bench.start_up import import_time

    yield import_time()
    ceilings = measure_ceilings()
    if ceilings:
        yield from ceilings.results()
    else:
        progress("PyTorch sees no GPU, so only the CPU is timed")
    for name in names or SUITES:
        progress(f"timing {name}")
        suite = import_module(f"manygpu.bench.{name}")
        if ceilings:
            yield from suite.on_gpu(ceilings)
        elif hasattr(suite, "on_cpu"):
            yield from suite.on_cpu()

"""Overrides the tuning tables, for tests and benchmarks. Knobs change as the kernels do."""

from collections.abc import Iterator
from contextlib import contextmanager

from manygpu import _core


@contextmanager
def forced(**knobs: str | int) -> Iterator[None]:
    """Force knobs on this thread. `processor="sm_80"` takes the paths that GPU would take."""
    outer = _core.force_knobs("")
    # The first setting of a knob wins, so these go before those of an outer block.
    _core.force_knobs("".join(f"{name}={value}," for name, value in knobs.items()) + outer)
    try:
        yield
    finally:
        _core.force_knobs(outer)


def last_variant() -> str:
    """Name the code path that this thread's last operation took."""
    return _core.last_variant()

"""Which targets each kernel has.

A runtime chooses code for each translation unit by itself, so a kernel is a name within a unit: the
same name in another unit does not make up for a missing target.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from manygpu.binary.code import CodeObject


@dataclass(frozen=True)
class KernelGroup:
    """The kernels of one translation unit that are in the same code objects."""

    code: tuple[CodeObject, ...]
    known_kernels: tuple[str, ...] | None  # None until something needs the names

    @property
    def vendor(self) -> str:
        return self.code[0].vendor

    @cached_property
    def targets(self) -> frozenset[str]:
        return frozenset(each.target for each in self.code)

    @cached_property
    def cost_of_names(self) -> int:
        """How many bytes `kernels` would have to inflate."""
        return min(each.size for each in self.code) if self.known_kernels is None else 0

    @property
    def kernels(self) -> tuple[str, ...]:
        if self.known_kernels is not None:
            return self.known_kernels
        return min(self.code, key=lambda each: each.size).kernels


def by_unit(code: Iterable[CodeObject]) -> list[KernelGroup]:
    """From headers alone, taking every code object of a unit to hold the same kernels."""
    units = defaultdict(list)
    for each in code:
        units[each.unit].append(each)
    return [KernelGroup(tuple(unit), None) for unit in units.values()]


def by_kernel(code: Iterable[CodeObject]) -> list[KernelGroup]:
    """From every code object's own symbols."""
    return [group for unit in by_unit(code) for group in _split(unit.code)]


def _split(unit: Sequence[CodeObject]) -> list[KernelGroup]:
    holders = defaultdict(list)
    for each in unit:
        for kernel in each.kernels:
            holders[kernel].append(each)
    groups = defaultdict(list)
    for kernel, code in holders.items():
        groups[tuple(code)].append(kernel)
    return [KernelGroup(code, tuple(sorted(kernels))) for code, kernels in groups.items()]

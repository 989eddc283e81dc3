"""Whole and partial builds. A local version keeps a partial wheel from passing for the whole."""

import re
from dataclasses import dataclass
from pathlib import Path

from manygpu.builder.cross import matrix_for
from manygpu.builder.matrix import PLATFORM_NAMES, Matrix
from manygpu.builder.stamps import digest
from manygpu.toolchains.processors import X86_64, for_processor

_MOST_TARGETS_IN_A_LABEL = 4


@dataclass(frozen=True)
class Variant:
    matrix: Matrix
    label: str | None  # the local version; None for the whole matrix
    is_release: bool = False
    processor: str = X86_64

    @property
    def name(self) -> str:
        return for_processor(self.label or "all", self.processor)

    @property
    def report_name(self) -> str:
        stem = f"report+{self.label}" if self.label else "report"
        return f"{for_processor(stem, self.processor)}.json"

    def folder(self, workspace: Path) -> Path:
        return workspace / ("release" if self.is_release else "wheels") / self.name


def choose_variant(
    whole: Matrix, targets: str | None, *, release: bool = False, processor: str = X86_64
) -> Variant:
    """A wheel that has all that can be built for its processor is whole."""
    matrix = whole if targets is None else whole.narrowed(targets)
    if processor != X86_64 and any(library.vendor == "nvidia" for library in matrix.libraries):
        whole, matrix = whole.of_vendor("nvidia"), matrix.of_vendor("nvidia")
    label = None if matrix == whole else _label(whole, matrix)
    return Variant(matrix_for(matrix, processor), label, release, processor)


def _label(whole: Matrix, part: Matrix) -> str:
    vendor = part.libraries[0].vendor
    if part == whole.of_vendor(vendor):
        return PLATFORM_NAMES[vendor]
    names = list(dict.fromkeys(str(t) for library in part.libraries for t in library.targets))
    if len(names) > _MOST_TARGETS_IN_A_LABEL:
        return f"{len(names)}targets.h{digest(sorted(names))[:8]}"
    return ".".join(map(_segment, names))


def _segment(target: str) -> str:
    """A local version has only letters, digits and dots."""
    spelled = re.sub(r":(\w+)-", r"no\1", target)
    return re.sub(r"[^a-z0-9]", "", spelled)

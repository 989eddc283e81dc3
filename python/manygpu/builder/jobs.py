"""A job, and what its build leaves for the proof."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from manygpu.builder.commands import Commands, Host
from manygpu.builder.interpreters import Wheel
from manygpu.builder.matrix import Matrix
from manygpu.toolchains.processors import X86_64


@dataclass(frozen=True)
class Job:
    """One processor, one Python and, for a PyTorch extension, one torch."""

    name: str
    matrix: Matrix  # with the libraries that go into this job's wheel
    python: tuple[int, int]
    torch: str | None = None
    processor: str = X86_64


Purpose = Literal["loading", "tests on GPUs", "tests without GPUs"]


@dataclass(frozen=True)
class Installed:
    """A wheel with its dependencies, in a clean environment."""

    python: Path
    site: Path
    commands: Callable[[Purpose], Commands]
    modules: Sequence[str] = ()  # to import before its libraries are loaded
    runtimes: Sequence[Path] = ()  # to open globally before them
    stand_ins: Sequence[Path] = ()  # folders of stubs for the machine's own libraries
    machine_libraries: Sequence[str] = ()  # patterns of those that only a GPU machine has
    processor: str = X86_64  # on any other, its Python runs under qemu


@dataclass(frozen=True)
class Built:
    wheels: Sequence[Wheel]  # the same GPU code, for several Pythons
    report_name: str
    install: Callable[[Wheel, Sequence[str]], Installed]  # with these further requirements
    identity: str  # of the place where it is proven
    facts: Mapping[str, object] = field(default_factory=dict)  # for the report
    checks: Path | None = None  # the tree that has its instruction checks

    @property
    def is_on_host(self) -> bool:
        return self.identity == Host.identity

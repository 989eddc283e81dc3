"""What the pipeline asks of a kind of project."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from manygpu.builder.fetching import Source
from manygpu.builder.jobs import Built, Job
from manygpu.builder.matrix import Matrix
from manygpu.builder.workspace import Workspace
from manygpu.checks.audit import AuditRow
from manygpu.progress import Progress
from manygpu.records.report import Report


@dataclass(frozen=True, kw_only=True)
class Options:
    progress: Progress
    engine: str = "auto"
    targets: str | None = None
    pythons: tuple[tuple[int, int], ...] = ()
    torches: tuple[str, ...] = ()
    processors: tuple[str, ...] = ()
    config_file: Path | None = None
    only: str | None = None  # the name of the one job to run
    release: bool = False
    parts: Path | None = None  # the libraries come from this folder, and none is compiled


class Project(ABC):
    def __init__(self, source: Source, matrix: Matrix, options: Options) -> None:
        self.source, self.matrix, self.options = source, matrix, options

    @abstractmethod
    def jobs(self) -> list[Job]:
        """Raises for a setting that this kind cannot honour, before anything is written."""

    def sources_digest(self) -> str:
        """Two wheels with the same digest were built from the same files."""
        return self.source.digest

    @abstractmethod
    def open_workspace(self) -> AbstractContextManager[Workspace]: ...

    @abstractmethod
    def build(self, job: Job, workspace: Workspace) -> Built: ...

    @abstractmethod
    def describe(self, job: Job, wheel: Path, rows: Sequence[AuditRow]) -> Report:
        """What each library holds, with every target `compiled`."""

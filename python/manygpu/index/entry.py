"""What the index knows of one published wheel. It is kept beside the wheel, as WHEEL.json."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from manygpu.errors import BadInputError
from manygpu.index.names import WheelName
from manygpu.records.report import LEVELS, Evidence, Report, Tester

VARIANTS = "variants"  # the channel in which the installer chooses
_SCHEMA = 1


@dataclass(frozen=True)
class Proven:
    """How far one target of one library has been proven."""

    library: str
    target: str
    kernels: int
    evidence: Evidence = "compiled"
    launched: int = 0
    failed: Tester | None = None

    def with_reports(self, reports: Sequence[Report]) -> "Proven":
        """Each GPU machine adds to its own copy of a report. One failure outweighs all passes.

        That holds across runs too, as nothing tells a new pass from one that preceded the failure.
        """
        key = self.library, self.target
        levels = [report.evidence.get(key, "compiled") for report in reports]
        best = max([self.evidence, *levels], key=LEVELS.index)
        failures = {self.failed, *(report.failures.get(key) for report in reports)}
        if "gpu" in failures or ("emulator" in failures and best != "ran"):
            level = min(best, LEVELS[1], key=LEVELS.index)
            failed: Tester = "gpu" if "gpu" in failures else "emulator"
            return replace(self, evidence=level, launched=0, failed=failed)
        launched = max([self.launched, *(report.launched.get(key, 0) for report in reports)])
        return replace(self, evidence=best, launched=launched * (best == "ran"), failed=None)


@dataclass(frozen=True)
class Entry:
    file: str
    channel: str
    sha256: str
    metadata_sha256: str
    size: int
    summary: str
    requires_python: str | None
    requires_torch: bool
    targets: Sequence[Proven]
    unchecked: Sequence[str]
    variant: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values by feature

    @cached_property
    def name(self) -> WheelName:
        """A variant's file name has a label after the tags."""
        return WheelName.parse(self.file.rpartition("-")[0] + ".whl" if self.variant else self.file)

    @property
    def path(self) -> str:
        """From the top of the index."""
        return f"{self.channel}/{self.file}"

    def to_json(self) -> str:
        return json.dumps({"schema": _SCHEMA, **asdict(self)}, indent=1) + "\n"


def read_entries(index: Path) -> dict[str, Entry]:
    """By path."""
    entries = map(_read_entry, sorted(index.glob("*/*.whl.json")))
    return {entry.path: entry for entry in entries}


def _read_entry(path: Path) -> Entry:
    try:
        document = json.loads(path.read_bytes())
        if document["schema"] != _SCHEMA:
            raise ValueError(f"its schema is {document['schema']!r}, and this release reads 1")
        targets = [Proven(**_known(Proven, row)) for row in document["targets"]]
        entry = Entry(**_known(Entry, document | {"targets": targets}))
        if (entry.channel, entry.file) != (path.parent.name, path.stem) or not entry.name:
            raise ValueError("it describes a wheel at another path")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInputError(
            f"{path} is damaged ({error}); restore it, or delete it and add its wheel again"
        ) from None
    return entry


def _known(kind: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """A later release may have added keys."""
    return {each.name: table[each.name] for each in fields(kind) if each.name in table}

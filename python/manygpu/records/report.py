"""report.json: how far each target of one wheel has been proven."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, get_args

from manygpu.errors import BadInputError, CannotRunError
from manygpu.locks import editing_folder
from manygpu.records.manifest import manifests_by_library

SCHEMA = 1
Evidence = Literal["compiled", "inspected", "emulated", "ran"]
LEVELS: tuple[Evidence, ...] = get_args(Evidence)  # weakest first
Tester = Literal["gpu", "emulator"]


@dataclass
class Report:
    """Holds the JSON document itself, so that keys from a later release survive an edit."""

    document: dict[str, Any]

    @classmethod
    def of_wheel(cls, wheel: Path) -> Report:
        """Start a report in which every target of the wheel's manifests is `compiled`."""
        libraries, targets = [], []
        with zipfile.ZipFile(wheel) as archive:
            for member, manifest in manifests_by_library(wheel).items():
                name = manifest.library
                libraries.append({"name": name, "sha256": member_sha256(archive, member)})
                targets += [
                    {"library": name, "target": target, "evidence": "compiled"}
                    for target in manifest.targets
                ]
        identity = {"name": wheel.name, "sha256": sha256(wheel)}
        return cls(
            {"schema": SCHEMA, "wheel": identity, "libraries": libraries, "targets": targets}
        )

    @property
    def library_hashes(self) -> dict[str, str]:
        return {row["name"]: row["sha256"] for row in self.document["libraries"]}

    @property
    def evidence(self) -> dict[tuple[str, str], Evidence]:
        """The level of each (library, target), in the report's order."""
        return {
            (row["library"], row["target"]): row["evidence"] for row in self.document["targets"]
        }

    @property
    def wheel_name(self) -> str:
        return str(self.document["wheel"]["name"])

    @property
    def wheel_hashes(self) -> dict[str, str]:
        """Every wheel that this report is for. They hold the same GPU code, for several Pythons."""
        wheels = [self.document["wheel"], *self.document.get("wheels", ())]
        return {str(wheel["name"]): str(wheel["sha256"]) for wheel in wheels}

    @property
    def launched(self) -> dict[tuple[str, str], int]:
        rows = self.document["targets"]
        return {(row["library"], row["target"]): row.get("launched") or 0 for row in rows}

    @property
    def test_command(self) -> str | None:
        command: str | None = (self.document.get("test") or {}).get("command")
        return command or None

    @property
    def test_requires(self) -> list[str]:
        return list((self.document.get("test") or {}).get("requires") or ())

    def raise_evidence(self, library: str, target: str, level: Evidence) -> None:
        row = self._row(library, target)
        row["evidence"] = max(row["evidence"], level, key=LEVELS.index)

    def lower_evidence(self, library: str, target: str, level: Evidence) -> None:
        row = self._row(library, target)
        row["evidence"] = min(row["evidence"], level, key=LEVELS.index)
        if row["evidence"] != "ran":
            row.pop("launched", None)

    def raise_launched(self, library: str, target: str, kernels: int) -> None:
        """Keep the most distinct kernels that one passing test has run on a GPU."""
        row = self._row(library, target)
        row["launched"] = max(row.get("launched") or 0, kernels)

    @property
    def failures(self) -> dict[tuple[str, str], Tester]:
        """Where a test of each (library, target) has failed, with no pass since."""
        rows = self.document["targets"]
        return {(row["library"], row["target"]): row["failed"] for row in rows if row.get("failed")}

    def note_failure(self, library: str, target: str, tester: Tester) -> None:
        row = self._row(library, target)
        row["failed"] = "gpu" if row.get("failed") == "gpu" else tester

    def note_pass(self, library: str, target: str, tester: Tester) -> None:
        """A pass on the emulator does not answer a failure on a GPU."""
        row = self._row(library, target)
        if tester == "gpu" or row.get("failed") == tester:
            row.pop("failed", None)

    def _row(self, library: str, target: str) -> dict[str, Any]:
        rows: list[dict[str, Any]] = self.document["targets"]
        for row in rows:
            if (row["library"], row["target"]) == (library, target):
                return row
        raise BadInputError(
            f"the report lists no target {target} in library {library}; build again for a new one"
        )


def read_report(path: Path) -> Report:
    advice = "pass the report.json that `manygpu build` wrote"
    try:
        report = Report(json.loads(path.read_bytes()))
        if (schema := report.document["schema"]) != SCHEMA:
            raise ValueError(f"its schema is {schema!r}, and this release reads {SCHEMA}")
        for (library, target), level in report.evidence.items():
            if not (isinstance(library, str) and isinstance(target, str)):
                raise ValueError(f"{library!r} and {target!r} are not both names")
            if level not in LEVELS:
                raise ValueError(f"{target} has the unknown evidence {level!r}")
            if library not in report.library_hashes:
                raise ValueError(f"library {library!r} has no hash")
        report.library_hashes  # noqa: B018 (a report with no targets needs the key too)
        report.wheel_hashes  # noqa: B018
        _check_test_fields(report)
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}; {advice}") from None
    except KeyError as error:
        raise BadInputError(f"{path} is not a report: it lacks {error}; {advice}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInputError(f"{path} is not a report: {error}; {advice}") from None
    return report


def _check_test_fields(report: Report) -> None:
    test = report.document.get("test") or {}
    requires = test.get("requires") or [] if isinstance(test, dict) else None
    if not isinstance(requires, list) or not all(
        isinstance(text, str) and "\0" not in text
        for text in [test.get("command") or "", *requires]
    ):
        raise ValueError('its "test" is not a command in a string and a list of requirements')
    if test and not report.wheel_name:
        raise ValueError("it names no wheel")
    for row in report.document["targets"]:
        if not all(isinstance(row.get(key) or 0, int) for key in ("kernels", "launched")):
            raise ValueError(f"{row['target']} has a count of kernels that is not a number")
        if row.get("failed") not in (None, *get_args(Tester)):
            raise ValueError(f"{row['target']} failed in the unknown place {row['failed']!r}")


def write_report(report: Report, path: Path) -> None:
    """Replace the file in one step: a reader sees the old report or the new, never a part."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.write(json.dumps(report.document, indent=2) + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CannotRunError(
            f"cannot write {path}: {error.strerror}; make room in its folder or make it writable"
        ) from None


@contextmanager
def editing_report(path: Path) -> Iterator[Report]:
    """Read, change and write a report, with other editors held off meanwhile."""
    read_report(path)  # first, as taking the lock would create a missing folder
    # The file itself is replaced, so its folder carries the lock.
    with editing_folder(path.resolve().parent):
        report = read_report(path)
        yield report
        write_report(report, path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return _digest(file)


def member_sha256(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as file:
        return _digest(file)


def _digest(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()

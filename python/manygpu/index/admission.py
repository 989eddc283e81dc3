"""Decides which wheels may be published: each needs its own report, and must pass the audit."""

import hashlib
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from manygpu.binary.code import as_target
from manygpu.binary.wheel import Wheel
from manygpu.checks.audit import AuditRow, audit_wheel
from manygpu.errors import BadInputError, CheckFailedError, ManygpuError
from manygpu.index.entry import Entry, Proven
from manygpu.index.names import WheelName
from manygpu.progress import Progress
from manygpu.records.report import Report, member_sha256, read_report, sha256
from manygpu.wording import count, one_line, some

_CHANNELS = {(): "cpu", ("amd",): "rocm", ("nvidia",): "cuda", ("amd", "nvidia"): "all"}


@dataclass(frozen=True)
class Admitted:
    wheel: Path
    entry: Entry
    metadata: bytes


@dataclass(frozen=True)
class Admission:
    wheels: list[Admitted]
    retested: list[Entry]  # published wheels of which the folders have only a report

    @property
    def entries(self) -> list[Entry]:
        return [*(each.entry for each in self.wheels), *self.retested]


class RefusedError(ManygpuError):
    def __init__(self, refusals: Mapping[Path, ManygpuError]) -> None:
        super().__init__(f"refused {count(len(refusals), 'wheel')}, so the index is unchanged")
        self.refusals = refusals
        self.exit_status = min(error.exit_status for error in refusals.values())


def admit(folders: Sequence[Path], published: Iterable[Entry], progress: Progress) -> Admission:
    """Every wheel in these folders, or else a RefusedError with all the reasons."""
    wheels = {wheel: (wheel.name, sha256(wheel)) for wheel in _wheels_in(folders)}
    reports = _reports_by_wheel(folders)
    known = {(entry.file, entry.sha256): entry for entry in published}
    without_wheel = sorted((known.keys() & reports.keys()) - set(wheels.values()))
    if not wheels and not without_wheel:
        raise BadInputError(
            f"there is no wheel in {some(map(str, folders))}; "
            "name the output folder of manygpu build"
        )
    admission, refusals = Admission([], []), {}
    first_of_name: dict[str, Path] = {}
    for wheel in sorted(wheels, key=lambda each: wheels[each] not in known):
        identity, first = wheels[wheel], first_of_name.setdefault(wheel.name, wheel)
        try:
            if first == wheel:
                admitted = _admit(wheel, identity[1], reports[identity], known.get(identity))
                admission.wheels.append(admitted)
            elif identity != wheels[first]:
                _require_same_build(first, reports[wheels[first]], reports[identity])
                progress(f"Leaving out {one_line(str(wheel))}, as {first.parent} has that name too")
        except (BadInputError, CheckFailedError) as error:
            refusals[wheel] = error
    for identity in without_wheel:
        try:
            admission.retested.append(_with_evidence(known[identity], reports[identity]))
        except BadInputError as error:
            refusals[Path(identity[0])] = error
    if refusals:
        raise RefusedError(refusals)
    for entry in admission.entries:
        _note_earlier_failures(entry, reports[entry.file, entry.sha256], progress)
    return admission


def read_metadata(wheel: Path) -> bytes:
    with Wheel(wheel) as archive:
        names = [
            name
            for name in archive.names
            if name.count("/") == 1 and name.endswith(".dist-info/METADATA")
        ]
        if len(names) != 1:
            raise BadInputError(f"it has {len(names)} METADATA files and needs one; build it again")
        return archive.read(names[0])


def _wheels_in(folders: Sequence[Path]) -> list[Path]:
    """Subfolders are not searched: a build moves its outdated wheels into one."""
    for folder in folders:
        if not folder.is_dir():
            raise BadInputError(f"{folder} is not a folder; name the one that has the wheels")
    wheels = [path for folder in dict.fromkeys(folders) for path in sorted(folder.glob("*.whl"))]
    # macOS leaves a hidden ._ file beside each file that it copies to another system.
    return [path for path in wheels if not path.name.startswith(".")]


def _reports_by_wheel(folders: Sequence[Path]) -> defaultdict[tuple[str, str], list[Report]]:
    reports = defaultdict(list)
    for path in (path for folder in folders for path in folder.glob("[!.]*.json")):
        if "report" in path.name:
            report = read_report(path)  # passing over a damaged one could hide a failure
            for identity in report.wheel_hashes.items():
                reports[identity].append(report)
    return reports


def _admit(wheel: Path, digest: str, reports: Sequence[Report], known: Entry | None) -> Admitted:
    name = WheelName.parse(wheel.name)
    if not reports:
        raise _no_report(wheel)
    metadata = read_metadata(wheel)
    entry = _with_evidence(known or _audited_entry(wheel, name, digest, metadata, reports), reports)
    # For a wheel that is published already, the page must get the failure.
    if not known and (failed := {row.target for row in entry.targets if row.failed}):
        raise CheckFailedError(f"its report says that its test failed for {some(failed)}")
    return Admitted(wheel, entry, metadata)


def _with_evidence(entry: Entry, reports: Sequence[Report]) -> Entry:
    held = {(row.library, row.target) for row in entry.targets}
    if absent := {target for _, target in _claims(reports) - held}:
        raise _foreign_report(f"gives evidence for {some(absent)}, which the wheel does not hold")
    rows = [row.with_reports(reports) for row in entry.targets]
    if excess := {row.target for row in rows if row.launched > row.kernels}:
        raise _foreign_report(f"says that more kernels ran for {some(excess)} than the wheel holds")
    return replace(entry, targets=rows)


def _note_earlier_failures(entry: Entry, reports: Sequence[Report], progress: Progress) -> None:
    reported = {target for report in reports for _, target in report.failures}
    if earlier := {row.target for row in entry.targets if row.failed} - reported:
        progress(
            f"{entry.file} stays marked as failed for {some(earlier)}. "
            f"To clear that, delete {entry.path}.json from the index and add the wheel again"
        )


def _require_same_build(first: Path, ours: Sequence[Report], theirs: Sequence[Report]) -> None:
    """Two Pythons' jobs each make the stable-ABI wheel, and then either will do."""
    builds = [
        (each.document.get("sources"), each.document.get("settings"), set(each.evidence))
        for each in (*ours, *theirs)
    ]
    if not theirs or not all(build[0] and build == builds[0] for build in builds):
        raise BadInputError(
            f"{first.parent} has a wheel of this name from other sources, settings or targets, and "
            "only one can be published; leave one out, or give it a new version"
        )


def _audited_entry(
    wheel: Path, name: WheelName, digest: str, metadata: bytes, reports: Sequence[Report]
) -> Entry:
    audit = audit_wheel(wheel, sorted({target for _, target in _claims(reports)}))
    if audit.problems:
        raise CheckFailedError(f"it fails the audit: {'; '.join(audit.problems)}")
    _require_same_libraries(wheel, audit.rows, reports)
    rows = [row for row in audit.rows if row.kernels]
    fields, _ = parse_email(metadata)
    return Entry(
        file=wheel.name,
        channel=_channel(name, rows),
        sha256=digest,
        metadata_sha256=hashlib.sha256(metadata).hexdigest(),
        size=audit.size,
        summary=fields.get("summary", ""),
        requires_python=fields.get("requires_python"),
        requires_torch="torch" in _checked_requirements(fields, name),
        targets=[Proven(row.library, row.target, row.kernels) for row in rows],
        unchecked=audit.unchecked,
    )


def _claims(reports: Sequence[Report]) -> set[tuple[str, str]]:
    return {key for each in reports for key, level in each.evidence.items() if level != "compiled"}


def _require_same_libraries(
    wheel: Path, rows: Sequence[AuditRow], reports: Sequence[Report]
) -> None:
    reported = {pair for report in reports for pair in report.library_hashes.items()}
    paths = {row.library: row.path for row in rows}
    with zipfile.ZipFile(wheel) as archive:
        members = set(archive.namelist())
        for library, digest in sorted(reported):
            path = paths.get(library, library)
            if path in members and member_sha256(archive, path) != digest:
                raise _foreign_report(f"has another hash for the library {library}")


def _channel(name: WheelName, rows: Sequence[AuditRow]) -> str:
    """The audit has held the toolkit in the name against the code."""
    return name.toolkit or _CHANNELS[tuple(sorted({as_target(row.target).vendor for row in rows}))]


def _checked_requirements(fields: RawMetadata, name: WheelName) -> set[str]:
    """The packages that it always requires. An installer would stop at any of these faults."""
    try:
        stated = canonicalize_name(fields.get("name", "")), Version(fields.get("version", ""))
        SpecifierSet(fields.get("requires_python", ""))
        requirements = list(map(Requirement, fields.get("requires_dist", ())))
    except ValueError as error:
        raise BadInputError(f"its METADATA is not valid: {error}") from None
    if stated != (name.project, name.version):
        raise BadInputError(
            f"its METADATA is that of {stated[0]} {stated[1]}, so it was renamed; build it again"
        )
    return {canonicalize_name(each.name) for each in requirements if not each.marker}


def _no_report(wheel: Path) -> BadInputError:
    for path in (wheel.with_suffix(".report.json"), wheel.with_name("report.json")):
        with suppress(BadInputError):
            same_name = wheel.name in read_report(path).wheel_hashes
            if same_name or path.name != "report.json":
                return _foreign_report(f"{path.name} names a wheel with other contents")
    return BadInputError("it has no report; copy the one that manygpu build wrote beside it")


def _foreign_report(reason: str) -> BadInputError:
    return BadInputError(
        f"its report {reason}, so that is another wheel's report; "
        "take the wheel and its report from one build"
    )

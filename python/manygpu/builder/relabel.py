"""Gives a finished wheel a local version and further requirements, whatever back end built it."""

import io
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, cast
from zipfile import ZipFile, ZipInfo

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from manygpu.errors import BadInputError

_OWN_FOLDER = re.compile(r"^[^/]+-[^/]+(?=\.(dist-info|data)/)")
_VERSION_LINE = re.compile(rb"(?im)^Version:[^\r\n]*")
# A signature does not hold for the new RECORD.
_RECORDS = ("RECORD", "RECORD.jws", "RECORD.p7s")


def relabel(wheel: Path, *, local_version: str, requires: Sequence[str] = ()) -> Path:
    """Replace the wheel with one whose version ends in `local_version`, and return the new one.

    1.0 becomes 1.0+label, and 1.0+own becomes 1.0+own.label. An empty label keeps the version.
    """
    name, old, tags = wheel.name.split("-", 2)
    version = _labelled(old, local_version)
    result = wheel.with_name(f"{name}-{version}-{tags}")
    with TemporaryDirectory(dir=wheel.parent) as scratch:
        draft = Path(scratch, result.name)
        copy_with_version(wheel, draft, version, requires=requires)
        shutil.move(draft, result)
    if result != wheel:
        wheel.unlink()
    return result


def copy_with_version(
    wheel: Path,
    result: Path,
    version: Version,
    *,
    requires: Sequence[str] = (),
    additions: Mapping[str, bytes] | None = None,
) -> None:
    """`additions` are new files for the .dist-info folder."""
    fields = "\n".join([f"Version: {version}", *map(_requirement_field, requires)]).encode()
    stem = f"{wheel.name.partition('-')[0]}-{version}"
    with ZipFile(wheel) as source, ZipFile(result, "w") as copy:
        _copy_members(source, copy, stem, fields, additions or {})


def _copy_members(
    source: ZipFile, copy: ZipFile, stem: str, fields: bytes, additions: Mapping[str, bytes]
) -> None:
    # Here, so that `manygpu build` can start without the build extra, and ask for it.
    from installer.records import Hash, RecordEntry
    from installer.utils import Scheme, construct_record_file, copyfileobj_with_hashing

    info = f"{stem}.dist-info"
    members = {_OWN_FOLDER.sub(stem, each.filename): each for each in source.infolist()}
    if (metadata := members.get(f"{info}/METADATA")) is None:
        raise BadInputError(f"{source.filename} has no METADATA, so it is not a wheel")
    replaced = {f"{info}/{name}" for name in (*_RECORDS, *additions)}
    entries = []
    for path, member in members.items():
        if member.is_dir() or path in replaced:
            continue
        with source.open(member) as reader, copy.open(_like(member, path), "w") as writer:
            content = cast(BinaryIO, reader)
            if member is metadata:
                content = io.BytesIO(_VERSION_LINE.sub(lambda _: fields, reader.read(), count=1))
            value, size = copyfileobj_with_hashing(content, cast(BinaryIO, writer), "sha256")
        entries.append(RecordEntry(path, Hash("sha256", value), size))
    for name, data in additions.items():
        with copy.open(_like(metadata, f"{info}/{name}"), "w") as writer:
            value, size = copyfileobj_with_hashing(
                io.BytesIO(data), cast(BinaryIO, writer), "sha256"
            )
        entries.append(RecordEntry(f"{info}/{name}", Hash("sha256", value), size))
    entries.append(RecordEntry(f"{info}/RECORD", None, None))
    record = construct_record_file((Scheme("purelib"), entry) for entry in entries)
    copy.writestr(_like(metadata, f"{info}/RECORD"), record.read())


def _labelled(version: str, label: str) -> Version:
    try:
        return Version(f"{version}{'.' if '+' in version else '+'}{label}" if label else version)
    except InvalidVersion:
        raise BadInputError(
            f"{label!r} cannot be a local version of {version}; use only letters, digits and dots"
        ) from None


def _requirement_field(text: str) -> str:
    try:
        return f"Requires-Dist: {Requirement(text)}"
    except InvalidRequirement:
        raise BadInputError(f'{text!r} is not a requirement; write one like "torch>=2.9"') from None


def _like(member: ZipInfo, path: str) -> ZipInfo:
    copy = ZipInfo(path, member.date_time)
    copy.external_attr, copy.compress_type = member.external_attr, member.compress_type
    copy.file_size = member.file_size  # by which ZipFile knows that it needs ZIP64
    return copy

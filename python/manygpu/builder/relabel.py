"""Gives a finished wheel a local version, wherever the project's own version came from."""

import base64
import csv
import hashlib
import io
import re
import zipfile
from pathlib import Path


def add_local_version(wheel: Path, label: str) -> Path:
    """Replace the wheel with one whose version ends in `label`."""
    name, old, tags = wheel.name.split("-", 2)
    new = f"{old}{'.' if '+' in old else '+'}{label}"
    result = wheel.with_name(f"{name}-{new}-{tags}")
    info = f"{name}-{new}.dist-info"
    rows = []
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(result, "w") as copy:
        for member in source.infolist():
            data = source.read(member)
            member.filename = re.sub(
                rf"^[^/]+-{re.escape(old)}(?=\.(dist-info|data)/)", f"{name}-{new}", member.filename
            )
            if member.filename == f"{info}/RECORD":
                record = member
                continue
            if member.filename == f"{info}/METADATA":
                data = re.sub(rb"(?m)^Version: .*$", f"Version: {new}".encode(), data, count=1)
            copy.writestr(member, data)
            if not member.is_dir():
                rows.append((member.filename, _record_hash(data), str(len(data))))
        listing = io.StringIO()
        csv.writer(listing, lineterminator="\n").writerows([*rows, (record.filename, "", "")])
        copy.writestr(record, listing.getvalue())
    wheel.unlink()
    return result


def _record_hash(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

"""Writing into the index. A file appears whole or not at all, whenever the run is stopped."""

import hashlib
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from manygpu.errors import BadInputError
from manygpu.index.admission import Admitted
from manygpu.index.entry import Entry
from manygpu.index.listings import GENERATOR, is_project_page
from manygpu.records.report import sha256

# One name will do, as writers hold a lock. The next run takes over what a killed run left.
_DRAFT = ".manygpu.part"


def require_own_pages(index: Path, paths: Iterable[str]) -> None:
    for path in (index / each for each in paths):
        if path.exists() and GENERATOR.encode() not in path.read_bytes():
            raise BadInputError(
                f"{path} was not written by manygpu index, which would replace it; "
                "give the index a folder of its own"
            )


def store(index: Path, admitted: Admitted) -> None:
    """The entry comes last: a wheel that has none is not listed."""
    entry = admitted.entry
    if not (index / entry.path).exists() or sha256(index / entry.path) != entry.sha256:
        with _replacing(index, entry.path) as copy, admitted.wheel.open("rb") as source:
            digest = hashlib.sha256()
            while block := source.read(1 << 20):
                digest.update(block)
                copy.write(block)
            if digest.hexdigest() != entry.sha256:
                raise BadInputError(f"{admitted.wheel} changed after its audit; run again")
    write(index, f"{entry.path}.metadata", admitted.metadata)
    write_entry(index, entry)


def write_entry(index: Path, entry: Entry) -> None:
    write(index, f"{entry.path}.json", entry.to_json().encode())


def remove_other_listings(index: Path, pages: Container[str]) -> None:
    """A project's page outlives its last wheel's entry, and would go on offering that wheel."""
    for page in sorted(index.glob("*/*/index.html")):
        if str(page.relative_to(index)) not in pages and is_project_page(page.read_bytes()):
            if f"{page.parts[-3]}/index.html" not in pages:
                (page.parents[1] / "index.html").unlink(missing_ok=True)
            page.unlink()


def write(index: Path, path: str, data: bytes) -> None:
    """A file that would stay the same is left alone, so that a sync does not upload it again."""
    if not (index / path).exists() or (index / path).read_bytes() != data:
        with _replacing(index, path) as file:
            file.write(data)


@contextmanager
def _replacing(index: Path, path: str) -> Iterator[BinaryIO]:
    draft = index / _DRAFT
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (index / path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(index / path)
    finally:
        draft.unlink(missing_ok=True)

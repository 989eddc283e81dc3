"""What a host library is called, and what it needs from the machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from struct import Struct

from manygpu.binary.elf import DYNAMIC, VERSIONS_NEEDED, Elf
from manygpu.binary.span import Span

_DYNAMIC_ENTRY = Struct("<qQ")
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_NEEDED_FILE = Struct("<2xHIII")
_NEEDED_VERSION = Struct("<8xII")


@dataclass(frozen=True)
class Linkage:
    soname: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    symbol_versions: frozenset[tuple[str, str]] = frozenset()  # ("libc.so.6", "GLIBC_2.28")


def read_linkage(elf: Elf) -> Linkage:
    dynamic = elf.first_of_type(DYNAMIC)
    if dynamic is None:
        return Linkage()
    strings = elf.strings(dynamic.link)
    values: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
    for tag, value in elf.rows(dynamic, _DYNAMIC_ENTRY):
        if tag == 0:
            break
        if tag in values:
            values[tag].append(strings.at(value))
    versions = elf.first_of_type(VERSIONS_NEEDED)
    offsets = _version_names(elf.contents(versions)) if versions else ()
    paths = values[_RUNPATH] or values[_RPATH]
    return Linkage(
        soname=next(iter(values[_SONAME]), None),
        needed=tuple(values[_NEEDED]),
        search_path=tuple(folder for path in paths for folder in path.split(":") if folder),
        symbol_versions=frozenset((strings.at(file), strings.at(name)) for file, name in offsets),
    )


def _version_names(table: Span) -> Iterator[tuple[int, int]]:
    """Walk the list of files, each with its list of versions."""
    rows_left = table.size // _NEEDED_VERSION.size
    file_offset = 0
    while rows_left > 0:
        count, file, first, next_file = table.unpack(_NEEDED_FILE, file_offset, "a symbol version")
        rows_left -= 1 + count
        if rows_left < 0:
            raise table.corrupt("its symbol versions overlap")
        offset = file_offset + first
        for _ in range(count):
            name, step = table.unpack(_NEEDED_VERSION, offset, "a symbol version")
            yield file, name
            offset += step
        if not next_file:
            return
        file_offset += next_file

"""The few parts of a 64-bit ELF file that we need.

A large library holds thousands of device ELF files with a million symbols between them, so tables
are unpacked in bulk here rather than record by record through a general ELF library.
"""

from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from manygpu.binary.limits import check_entries, check_piece
from manygpu.binary.span import Span

MAGIC = b"\x7fELF"
LITTLE_ENDIAN_64 = MAGIC + b"\x02\x01"
MACHINE_CUDA = 190
MACHINE_AMDGPU = 224

SYMBOLS = 2
DYNAMIC = 6
NO_BITS = 8
DYNAMIC_SYMBOLS = 11
VERSIONS_DEFINED = 0x6FFFFFFD
VERSIONS_NEEDED = 0x6FFFFFFE
SYMBOL_VERSIONS = 0x6FFFFFFF

# As `uname -m` and the wheel tags spell them.
PROCESSORS = {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64", 258: "loongarch64"}

_HEADER = Struct("<8xB7xHHI16xQI6xHHH")
_SECTION = Struct("<II16xQQI20x")
_SEGMENT_TABLE = Struct("<32xQ14xHH")
_SEGMENT = Struct("<IIQQ8xQQQ")
_SYMBOL = Struct("<IBBH16x")
_EXTENDED_INDEX = 0xFFFF


class Section(NamedTuple):
    name_offset: int
    type: int
    offset: int
    size: int
    link: int


class Segment(NamedTuple):
    """A row of the program header table, which is all that the loader reads."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class Strings:
    def __init__(self, span: Span, table: bytes) -> None:
        self._span = span
        self._table = table
        # Names may share their tails, but a crafted table could make reading them quadratic.
        self._allowance = 16 * len(table) + (1 << 20)

    def at(self, offset: int) -> str:
        return self.bytes_at(offset).decode(errors="backslashreplace")

    def bytes_at(self, offset: int) -> bytes:
        end = self._table.find(b"\0", offset) if offset < len(self._table) else -1
        self._allowance -= end - offset
        if end < 0 or self._allowance < 0:
            raise self._span.corrupt("a name lies outside its string table or overlaps others")
        return self._table[offset:end]

    def __contains__(self, text: bytes) -> bool:
        return text in self._table

    def is_named(self, offset: int, name: bytes) -> bool:
        return self._table.startswith(name, offset)


class Elf:
    def __init__(self, span: Span) -> None:
        if span.peek(0, len(LITTLE_ENDIAN_64)) != LITTLE_ENDIAN_64:
            raise span.corrupt("a 64-bit ELF header is missing")
        self.span = span
        header = span.unpack(_HEADER, 0, "the ELF header")
        self.abi_version: int = header[0]
        self.type: int = header[1]
        self.machine: int = header[2]
        self.version: int = header[3]
        self.flags: int = header[5]
        table, entry_size, count, names = header[4], *header[6:]
        self.sections = self._read_sections(table, entry_size, count) if table else []
        if self.sections and names == _EXTENDED_INDEX:
            names = self.sections[0].link
        self._names = self.strings(names) if self.sections else Strings(span, b"")

    def _read_sections(self, table: int, entry_size: int, count: int) -> list[Section]:
        if entry_size != _SECTION.size:
            raise self.span.corrupt("its section headers have the wrong size")
        count = count or Section(*self.span.unpack(_SECTION, table, "the section table")).size
        check_entries(self.span.name, count)
        rows = self.span.read(table, count * entry_size, "the section table")
        return list(map(Section._make, _SECTION.iter_unpack(rows)))

    @cached_property
    def segments(self) -> list[Segment]:
        table, entry_size, count = self.span.unpack(_SEGMENT_TABLE, 0, "the ELF header")
        if count and entry_size != _SEGMENT.size:
            raise self.span.corrupt("its program headers have the wrong size")
        rows = self.span.read(table, count * entry_size, "the program headers") if count else b""
        return list(map(Segment._make, _SEGMENT.iter_unpack(rows)))

    @property
    def processor(self) -> str:
        return PROCESSORS.get(self.machine, f"ELF machine {self.machine}")

    def starting_with(self, prefix: str) -> list[Section]:
        name = prefix.encode()
        return [each for each in self.sections if self._names.is_named(each.name_offset, name)]

    def named(self, name: str) -> list[Section]:
        return self.starting_with(name + "\0")

    def name_of(self, section: Section) -> str:
        return self._names.at(section.name_offset)

    def head_of(self, name: str, size: int = 4096) -> bytes:
        """The start of a section, or nothing if there is none of that name."""
        sections = self.named(name)
        return self.contents(sections[0]).peek(0, size) if sections else b""

    def first_of_type(self, kind: int) -> Section | None:
        return next((each for each in self.sections if each.type == kind), None)

    def contents(self, section: Section) -> Span:
        return self.span.part(section.offset, section.size, "a section")

    def read(self, section: Section) -> bytes:
        contents = self.contents(section)
        check_piece(contents.name, contents.size)
        return contents.read(0, contents.size, "a section")

    def strings(self, index: int) -> Strings:
        if index >= len(self.sections):
            raise self.span.corrupt("a string table is missing")
        return Strings(self.span, self.read(self.sections[index]))

    def rows(self, section: Section, layout: Struct) -> Iterator[tuple[int, ...]]:
        if section.size % layout.size:
            raise self.span.corrupt("a table ends in the middle of a row")
        return layout.iter_unpack(self.read(section))

    def symbols(self, table: Section) -> Iterator[tuple[int, ...]]:
        """Rows of name offset, info, other and section index."""
        return self.rows(table, _SYMBOL)

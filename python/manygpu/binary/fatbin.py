"""CUDA fatbins. NVIDIA does not document the layout, so the tests hold it against cuobjdump."""

from struct import Struct
from typing import NamedTuple

from manygpu.binary.code import CodeObject, Contents, Packing, Unread
from manygpu.binary.compression import Compression, inflated
from manygpu.binary.span import Span

MAGIC = b"\x50\xed\x55\xba"

_HEADER = Struct("<4xHHQ")
_ENTRY = Struct("<HHIQIIHHIIIQ8xQ")
_GROUP = Struct("<II")

_PTX, _CUBIN, _LTO_IR, _TILE_IR, _CONCATENATED = 0x1, 0x2, 0x8, 0x80, 0x100
_ZLIB, _LZ4, _ZSTD = 0x1000, 0x2000, 0x8000
_ARCHITECTURE_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000


class _Entry(NamedTuple):
    kind: int
    version: int
    header_size: int  # in a concatenated group: its offset in the group's inflated bytes
    size: int
    compressed_size: int
    options_offset: int
    minor: int
    major: int
    architecture: int
    name_offset: int
    name_size: int
    flags: int
    inflated_size: int

    @property
    def compression(self) -> Compression | None:
        if self.flags & _ZSTD:
            return "zstd"
        if self.flags & _LZ4:
            return "lz4"
        return "zlib" if self.flags & _ZLIB else None

    @property
    def target(self) -> str:
        suffix = "a" if self.flags & _ARCHITECTURE_SPECIFIC else ""
        suffix = suffix or ("f" if self.flags & _FAMILY_SPECIFIC else "")
        return f"{'compute' if self.kind == _PTX else 'sm'}_{self.architecture}{suffix}"


def read_fatbins(span: Span, found: Contents) -> None:
    """Read every fatbin in a section or a file."""
    offset = 0
    while (offset := span.skip_padding(offset)) < span.size:
        if span.peek(offset, len(MAGIC)) != MAGIC:
            found.note_unread(Unread.unknown("nvidia", "CUDA code that is not a fatbin"))
            return
        version, header_size, size = span.unpack(_HEADER, offset, "a fatbin header")
        if version != 1:
            found.note_unread(Unread.unknown("nvidia", f"a CUDA fatbin of version {version}"))
            return
        if header_size < _HEADER.size:
            raise span.corrupt("a fatbin header is too short")
        found.start_unit()
        _read_entries(span.part(offset + header_size, size, "a fatbin"), found)
        offset += header_size + size


def _read_entries(fatbin: Span, found: Contents) -> None:
    offset = 0
    while offset < fatbin.size:
        entry = _Entry._make(fatbin.unpack(_ENTRY, offset, "a fatbin entry"))
        if entry.header_size < _ENTRY.size:
            raise fatbin.corrupt("a fatbin entry's header is too short")
        contents = fatbin.part(offset + entry.header_size, entry.size, "a fatbin entry")
        if compression := entry.compression:
            stored = contents.part(0, entry.compressed_size, "a compressed fatbin entry")
            found.count_inflated(entry.inflated_size)
            contents = inflated(stored, compression, entry.inflated_size)
        if entry.kind == _CONCATENATED:
            table = fatbin.part(offset + _ENTRY.size, entry.header_size - _ENTRY.size, "a group")
            _read_group(entry, table, contents, found)
        else:
            _add(entry, contents, entry.size, Packing(compression), found)
        offset += entry.header_size + entry.size


def _read_group(group: _Entry, table: Span, contents: Span, found: Contents) -> None:
    """`--concat` compresses several entries as one stream, and lists them in its header."""
    count, _ = table.unpack(_GROUP, 0, "a group of fatbin entries")
    packing = Packing(group.compression, concatenated=True)
    offset, end = _GROUP.size, 0
    for _ in range(count):
        entry = _Entry._make(table.unpack(_ENTRY, offset, "a group of fatbin entries"))
        if entry.version != group.version or entry.header_size < end or entry.compression:
            found.note_unread(Unread.unknown("nvidia", "a new kind of group of fatbin entries"))
            return
        part = contents.part(entry.header_size, entry.size, "a concatenated fatbin entry")
        _add(entry, part, group.size * entry.size // max(contents.size, 1), packing, found)
        end = entry.header_size + entry.size
        offset += _header_size_in_group(entry, table, offset)


def _header_size_in_group(entry: _Entry, table: Span, offset: int) -> int:
    """No field gives it: the header ends after its last text, a closing zero and padding."""
    start, length = entry.name_offset, entry.name_size
    if entry.options_offset:
        start, length = table.unpack(_GROUP, offset + entry.options_offset, "an entry's options")
    return max(_ENTRY.size, int(start + length + 8) // 8 * 8)


def _add(entry: _Entry, contents: Span, stored: int, packing: Packing, found: Contents) -> None:
    found.count_entry()
    if entry.kind in (_PTX, _CUBIN):
        if not 20 <= entry.architecture < 1000:
            raise contents.corrupt(f"a fatbin entry is for architecture {entry.architecture}")
        version = (entry.major, entry.minor) if entry.kind == _PTX else None
        found.code.append(CodeObject(entry.target, found.unit, stored, packing, contents, version))
    elif entry.kind == _LTO_IR:
        found.note_unread(Unread("nvidia", f"LTO IR for {entry.target}", "unlinked"))
    elif entry.kind == _TILE_IR:
        found.note_unread(Unread("nvidia", "Tile IR, which is compiled as it loads", "dynamic"))
    else:
        found.note_unread(Unread.unknown("nvidia", f"a fatbin entry of kind {entry.kind:#x}"))

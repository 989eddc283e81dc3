"""The members of a static library, in the `ar` format of GNU and BSD."""

from collections.abc import Iterator
from struct import Struct

from manygpu.binary.limits import check_entries
from manygpu.binary.span import Span

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"

_HEADER = Struct("16s32x10s2s")
_BSD_NAME = b"#1/"


def members(archive: Span) -> Iterator[Span]:
    offset, count = len(MAGIC), 0
    while offset < archive.size:
        name, size, end = archive.unpack(_HEADER, offset, "an archive member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise archive.corrupt("an archive member's header is not valid")
        count += 1
        check_entries(archive.name, count)
        name_size = name.removeprefix(_BSD_NAME).strip() if name.startswith(_BSD_NAME) else b""
        skipped = int(name_size) if name_size.isdigit() else 0
        offset += _HEADER.size
        yield archive.part(offset + skipped, int(size) - skipped, "an archive member")
        offset += int(size) + int(size) % 2

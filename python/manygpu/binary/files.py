"""Finds the device code in one file, whatever its kind."""

from dataclasses import dataclass
from pathlib import Path

from manygpu.binary import archive, bundle, elf, fatbin, loose
from manygpu.binary.code import CodeObject, Contents, Unread
from manygpu.binary.host import read_host_elf
from manygpu.binary.limits import check_targets
from manygpu.binary.linkage import Linkage, read_linkage
from manygpu.binary.span import Span
from manygpu.errors import BadInputError

HEAD_SIZE = loose.PTX_HEAD

_BUNDLES = (bundle.MAGIC, bundle.COMPRESSED_MAGIC)
_KPACK = b"KPAK"
_WINDOWS = b"MZ\x90\0"
_MAGICS = (elf.MAGIC, archive.MAGIC, archive.THIN_MAGIC, fatbin.MAGIC, *_BUNDLES, _KPACK, _WINDOWS)
_OTHER_ELF = (elf.MAGIC + b"\x01", elf.MAGIC + b"\x02\x02")  # 32-bit, or big-endian


@dataclass(frozen=True)
class Binary:
    path: str
    code: tuple[CodeObject, ...]
    unread: tuple[Unread, ...]
    linkage: Linkage
    is_loose: bool  # device code alone, one of a set that its package chooses from at run time
    inflated_size: int  # of all that it keeps compressed


def is_binary(head: bytes) -> bool:
    return head.startswith(_MAGICS) or loose.is_ptx(head)


def read_binary(path: Path) -> Binary:
    return parse_binary(Span.of_file(path), path.name)


def read_code(path: Path) -> list[CodeObject]:
    """The device code in a shared library, an executable, an object file or an archive."""
    binary = read_binary(path)
    for unread in binary.unread:
        if unread.kind == "hidden":
            raise BadInputError(f"{path} has {unread.what}; build it with the default layout")
    return list(binary.code)


def parse_binary(span: Span, path: str) -> Binary:
    head = span.peek(0, HEAD_SIZE)
    if not is_binary(head):
        raise BadInputError(
            f"{span.name} is not a wheel, a library, an executable, an object or GPU code; "
            "name one of those"
        )
    found = Contents(span.name, span.size)
    linkage = _read(span, head, found)
    check_targets(span.name, len({code.target for code in found.code}))
    return Binary(
        path=path,
        code=tuple(found.code),
        unread=tuple(found.unread),
        linkage=linkage or Linkage(),
        is_loose=linkage is None,
        inflated_size=found.inflated_size,
    )


def _read(span: Span, head: bytes, found: Contents) -> Linkage | None:
    """Returns None for a file with no host side."""
    if head.startswith(archive.MAGIC):
        for member in archive.members(span):
            if member.peek(0, len(elf.LITTLE_ENDIAN_64)) == elf.LITTLE_ENDIAN_64:
                _read_elf(member, found)
        return Linkage()
    if head.startswith(archive.THIN_MAGIC):
        found.note_unread(Unread(None, "its objects in other files, being a thin archive"))
        return Linkage()
    if head.startswith((_WINDOWS, *_OTHER_ELF)):
        if any(name in span.peek(0, 4096) for name in (b".nv_fatb", b".hip_fat")):
            found.note_unread(Unread.unknown(None, "device code for another platform"))
        return Linkage()
    if head.startswith(elf.MAGIC):
        return _read_elf(span, found)
    if head.startswith(fatbin.MAGIC):
        fatbin.read_fatbins(span, found)
    elif head.startswith(_BUNDLES):
        bundle.read_bundles(span, found)
    elif head.startswith(_KPACK):
        found.note_unread(Unread("amd", "the code of other libraries, being a kpack archive"))
    else:
        loose.read_ptx(span, found)
    return None


def _read_elf(span: Span, found: Contents) -> Linkage | None:
    file = elf.Elf(span)
    if file.machine in (elf.MACHINE_CUDA, elf.MACHINE_AMDGPU):
        loose.read_device_elf(file, found)
        return None
    read_host_elf(file, found)
    return read_linkage(file)

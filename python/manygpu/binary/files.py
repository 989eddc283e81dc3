"""Finds the device code in one file, whatever its kind."""

from dataclasses import dataclass
from pathlib import Path

from manygpu.binary import bundle, elf, fatbin
from manygpu.binary.code import CodeObject, Contents
from manygpu.binary.limits import CODE_RATIO, check_inflation
from manygpu.binary.linkage import Linkage, read_linkage
from manygpu.binary.span import Span
from manygpu.errors import BadInputError

MAGIC_SIZE = len(bundle.MAGIC)
_MAGICS = (elf.MAGIC, fatbin.MAGIC, bundle.MAGIC, bundle.COMPRESSED_MAGIC)


@dataclass(frozen=True)
class Binary:
    path: str
    code: tuple[CodeObject, ...]
    unread: tuple[str, ...]  # device code that is there, or elsewhere, and that we cannot list
    linkage: Linkage


def is_binary(head: bytes) -> bool:
    return head.startswith(_MAGICS)


def read_binary(path: Path) -> Binary:
    return parse_binary(Span.of_file(path), path.name)


def read_code(path: Path) -> list[CodeObject]:
    """The device code in a shared library, an executable or an object file."""
    binary = read_binary(path)
    if binary.unread and not binary.code:
        raise BadInputError(f"{path} holds {binary.unread[0]}; rebuild it with plain GPU targets")
    return list(binary.code)


def parse_binary(span: Span, path: str) -> Binary:
    head = span.peek(0, MAGIC_SIZE)
    if not is_binary(head):
        raise BadInputError(
            f"{span.name} is not a library, an executable, an object or GPU code; name one of those"
        )
    found, linkage = Contents(span.name), Linkage()
    if head.startswith(elf.MAGIC):
        file = elf.Elf(span)
        _read_sections(file, found)
        linkage = read_linkage(file)
    elif head.startswith(fatbin.MAGIC):
        fatbin.read_fatbins(span, found)
    else:
        bundle.read_bundles(span, found)
    check_inflation(span.name, span.size, sum(code.size for code in found.code), CODE_RATIO)
    return Binary(path, tuple(found.code), tuple(found.unread), linkage)


def _read_sections(file: elf.Elf, found: Contents) -> None:
    for section in file.named(".nv_fatbin") or file.named("__nv_relfatbin"):
        fatbin.read_fatbins(file.contents(section), found)
    for section in file.named(".hip_fatbin"):
        bundle.read_bundles(file.contents(section), found)

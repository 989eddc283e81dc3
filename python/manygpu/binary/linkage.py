"""What a host library is called, and what it needs from the machine."""

from dataclasses import dataclass
from typing import Literal

from manygpu.binary import segments
from manygpu.binary.dynamic import Dynamic
from manygpu.binary.elf import Elf

_NEEDED, _SONAME, _RPATH, _RUNPATH, _FLAGS = 1, 14, 15, 29, 0x6FFFFFFB
_IS_PROGRAM = 0x08000000
_EXECUTABLE, _SHARED = 2, 3


@dataclass(frozen=True)
class Linkage:
    soname: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    symbol_versions: frozenset[tuple[str, str]] = frozenset()  # ("libc.so.6", "GLIBC_2.28")
    is_runpath: bool = False  # else the search path is an RPATH, which dependencies inherit
    kind: Literal["library", "program"] | None = None  # None for what is never loaded
    processor: str | None = None  # "x86_64", "aarch64"
    needs_executable_stack: bool = False
    needs_small_pages: bool = False
    damage: tuple[str, ...] = ()  # why the loader would refuse it, or crash on it


def read_linkage(elf: Elf) -> Linkage:
    if elf.type not in (_EXECUTABLE, _SHARED):
        return Linkage(processor=elf.processor)
    dynamic = Dynamic(elf)
    runpath = dynamic.texts(_RUNPATH)
    paths = runpath or dynamic.texts(_RPATH)
    is_program = elf.type == _EXECUTABLE or dict(dynamic.entries).get(_FLAGS, 0) & _IS_PROGRAM
    return Linkage(
        soname=next(iter(dynamic.texts(_SONAME)), None),
        needed=tuple(dynamic.texts(_NEEDED)),
        search_path=tuple(folder for path in paths for folder in path.split(":") if folder),
        symbol_versions=frozenset(
            (each.file, each.name) for each in dynamic.needed_versions() if not each.is_weak
        ),
        is_runpath=bool(runpath),
        kind="program" if is_program else "library",
        processor=elf.processor,
        needs_executable_stack=segments.needs_executable_stack(elf),
        needs_small_pages=segments.needs_small_pages(elf),
        damage=tuple(segments.segment_faults(elf)),
    )

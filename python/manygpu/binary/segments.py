"""Whether the loader can map a file into memory, by its program headers."""

from collections.abc import Iterator
from itertools import pairwise

from manygpu.binary.elf import Elf, Segment

LOAD, DYNAMIC, INTERPRETER = 1, 2, 3
_STACK = 0x6474E551
_EXECUTABLE = 1
_PAGE = 4096  # the smallest that Linux uses
_LARGEST_ARM_PAGE = 65536

# From this release, dlopen fails for a library that asks for an executable stack.
GLIBC_REFUSING_EXECUTABLE_STACK = (2, 41)


def needs_executable_stack(elf: Elf) -> bool:
    """On x86-64, a file that says nothing about its stack is taken to need an executable one."""
    stack = [each for each in elf.segments if each.type == _STACK]
    if stack:
        return bool(stack[-1].flags & _EXECUTABLE)
    return bool(elf.segments) and elf.processor == "x86_64"


def needs_small_pages(elf: Elf) -> bool:
    """Linux on Arm may have pages of 64 KiB, as on a GH200. qemu has those of its own host."""
    return elf.processor == "aarch64" and any(
        _shift(each) % _LARGEST_ARM_PAGE or each.alignment % _LARGEST_ARM_PAGE
        for each in elf.segments
        if each.type == LOAD
    )


def segment_faults(elf: Elf) -> Iterator[str]:
    """What a tool that rewrites files, such as patchelf or strip, can leave behind."""
    loads = [each for each in elf.segments if each.type == LOAD]
    if any(each.file_size and each.offset + each.file_size > elf.span.size for each in loads):
        yield "a segment runs past the end of the file"
    if any(_shift(each) % _PAGE for each in loads):
        yield "a segment's address and its place in the file are not aligned alike"
    in_order = sorted(loads, key=lambda each: each.address)
    if any(_overwrites(first, second) for first, second in pairwise(in_order)):
        yield "two segments overlap in memory"
    dynamic = next((each for each in elf.segments if each.type == DYNAMIC), None)
    if dynamic and dynamic.file_size and not any(_holds(each, dynamic) for each in loads):
        yield "its dynamic section lies outside the segments that are loaded"


def _shift(segment: Segment) -> int:
    return segment.address - segment.offset


def _overwrites(first: Segment, second: Segment) -> bool:
    """Whole pages are mapped, so two segments can share one only if it holds the same bytes."""
    shares_a_page = second.address // _PAGE * _PAGE < first.address + first.memory_size
    return bool(second.memory_size) and shares_a_page and _shift(first) != _shift(second)


def _holds(load: Segment, part: Segment) -> bool:
    return load.address <= part.address <= load.address + load.file_size - part.file_size

"""Dotted version numbers as tuples, which compare correctly."""

import re

Version = tuple[int, ...]

UNKNOWN_TOOLKIT = (0, 0)  # older than any


def parse_version(text: str) -> Version:
    return tuple(int(part) for part in text.split("."))


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


def toolkit_version(toolchain: str) -> Version:
    """The CUDA version in a pinned toolchain's name."""
    pinned = re.fullmatch(r"cuda-([0-9]{1,3}\.[0-9]{1,3})", toolchain)
    return parse_version(pinned[1]) if pinned else UNKNOWN_TOOLKIT


def driver_version(packed: int) -> Version:
    """From the number that cuDriverGetVersion gives."""
    return packed // 1000, packed % 1000 // 10


def loads_cubins(driver: Version, toolkit: Version) -> bool:
    """A driver loads the cubins of every toolkit up to its own major version."""
    return toolkit[0] <= driver[0]

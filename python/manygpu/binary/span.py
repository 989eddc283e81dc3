"""A named range of bytes in a file or in memory. Every read is checked against its bounds."""

from __future__ import annotations

import os
import stat
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from typing import Any

from manygpu.errors import BadInputError

_LONGEST_PADDING_READ = 1 << 20


class CorruptFileError(BadInputError):
    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"{name} is truncated or corrupt: {fault}; download or build it again")


class _OpenFile:
    """Reads by position, not through a mapping, whose touched pages would count as our memory."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


@dataclass(frozen=True)
class Span:
    name: str
    size: int
    _fetch: Callable[[int, int], bytes]
    _start: int = 0

    @classmethod
    def of_bytes(cls, name: str, data: bytes) -> Span:
        return cls(name, len(data), lambda offset, size: data[offset : offset + size])

    @classmethod
    def of_descriptor(cls, name: str, descriptor: int) -> Span:
        """Takes the descriptor over, and closes it when the last span of it goes."""
        file = _OpenFile(descriptor)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise BadInputError(f"{name} is not a regular file; name a wheel or a library")
        return cls(name, status.st_size, file.read)

    @classmethod
    def of_file(cls, path: Path, name: str | None = None) -> Span:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO must not hang us
        except OSError as error:
            raise BadInputError(f"cannot read {path}: {error.strerror}; check the path") from None
        return cls.of_descriptor(name or str(path), descriptor)

    def corrupt(self, fault: str) -> CorruptFileError:
        return CorruptFileError(self.name, fault)

    def part(self, offset: int, size: int, what: str) -> Span:
        self._check(offset, size, what)
        return Span(self.name, size, self._fetch, self._start + offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self._check(offset, size, what)
        data = self._fetch(self._start + offset, size)
        if len(data) != size:
            raise self.corrupt(f"{what} is cut short")
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer near the end."""
        return self._fetch(self._start + offset, max(0, min(size, self.size - offset)))

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def skip_padding(self, offset: int) -> int:
        """The offset of the next byte that is not zero, or the size."""
        step = 16
        while chunk := self.peek(offset, step):
            if rest := chunk.lstrip(b"\0"):
                return offset + len(chunk) - len(rest)
            offset += len(chunk)
            step = min(step * 16, _LONGEST_PADDING_READ)
        return self.size

    def _check(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self.corrupt(f"{what} runs past the end")

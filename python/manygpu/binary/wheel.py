"""A wheel's members, read one at a time and never unpacked under their own names."""

from __future__ import annotations

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manygpu.binary import limits
from manygpu.binary.files import HEAD_SIZE, Binary, is_binary, parse_binary
from manygpu.binary.span import CorruptFileError, Span
from manygpu.errors import BadInputError, CannotRunError

MAGIC = b"PK"

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
_ENCRYPTED = 0x1
_LARGEST_IN_MEMORY = 16 * limits.MIB


class Wheel:
    def __init__(self, path: Path) -> None:
        self.path = path
        file = Span.of_file(path)
        if is_binary(file.peek(0, HEAD_SIZE)):
            raise BadInputError(f"{path} is a binary and not a wheel; `manygpu inspect` reads it")
        self.size = file.size
        with self._reading():
            self._zip = zipfile.ZipFile(path)
        self._members = [each for each in self._zip.infolist() if not each.filename.endswith("/")]
        try:
            self._check_headers()
        except BadInputError:
            self._zip.close()
            raise

    def __enter__(self) -> Wheel:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    @property
    def names(self) -> list[str]:
        return [member.filename for member in self._members]

    def read(self, name: str) -> bytes:
        """A small member, whole."""
        member = self._zip.getinfo(name)
        self._check_size(member, _LARGEST_IN_MEMORY)
        with self._reading(), self._zip.open(member) as stream:
            return stream.read(member.file_size)

    def binaries(self) -> Iterator[Binary]:
        """A large one lies in a nameless temporary file for as long as it is referred to."""
        inflated = 0
        for member in self._members:
            with self._reading():
                span = self._unpack_binary(member)
            if span:
                binary = parse_binary(span, member.filename)
                inflated += binary.inflated_size
                limits.check_inflation(str(self.path), self.size, inflated, limits.CODE_RATIO)
                yield binary

    def _unpack_binary(self, member: zipfile.ZipInfo) -> Span | None:
        name = f"{member.filename!r} in {self.path.name}"
        with self._zip.open(member) as stream:
            head = stream.read(HEAD_SIZE)
            if not is_binary(head):
                return None
            if member.file_size <= _LARGEST_IN_MEMORY:
                return Span.of_bytes(name, head + stream.read(member.file_size))
            try:
                with tempfile.TemporaryFile() as copy:
                    copy.write(head)
                    shutil.copyfileobj(stream, copy, limits.MIB // 4)
                    copy.flush()
                    return Span.of_descriptor(name, os.dup(copy.fileno()))
            except OSError as error:
                raise CannotRunError(
                    f"cannot unpack {name}: {error.strerror}; "
                    f"set TMPDIR to a folder with room for {member.file_size:,} bytes"
                ) from None

    def _check_headers(self) -> None:
        name = str(self.path)
        limits.check_entries(name, len(self._members))
        # Such as a CI run's artifact or a conda package, which would seem to hold no GPU code.
        packed = [each for each in self.names if each.endswith((".whl", ".tar.zst"))]
        if packed and self.path.suffix != ".whl":
            raise BadInputError(f"{name} holds the archive {packed[0]!r}; unpack it first")
        inflated = sum(member.file_size for member in self._members)
        limits.check_inflation(name, self.size, inflated, limits.WHEEL_RATIO)
        for member in self._members:
            self._check_size(member, limits.LARGEST_MEMBER)
            # zipfile cannot bound the output of the other methods, and installers reject them.
            known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if not known or member.flag_bits & _ENCRYPTED:
                raise CorruptFileError(name, f"{member.filename!r} is not stored or deflated")

    def _check_size(self, member: zipfile.ZipInfo, limit: int) -> None:
        if member.file_size > limit:
            claim = f"{member.filename!r} inflates to {member.file_size:,} bytes"
            raise limits.TooLargeError(str(self.path), claim, limit)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadInputError:
            raise
        except (*_ZIP_FAULTS, OSError, ValueError, OverflowError) as error:
            fault = f"it does not read as a zip archive ({error or 'it ends early'})"
            raise CorruptFileError(str(self.path), fault) from None

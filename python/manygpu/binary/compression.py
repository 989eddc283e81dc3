"""Inflation that never produces more than a header promised."""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import lz4.block  # type: ignore[import-untyped]
import zstandard

from manygpu.binary.limits import check_piece
from manygpu.binary.span import Span

Compression = Literal["lz4", "zstd", "zlib"]

_FAULTS = (lz4.block.LZ4BlockError, zstandard.ZstdError, zlib.error)
_CHUNK = 1 << 16


class _Stream:
    def __init__(self, span: Span) -> None:
        self._span = span
        self._offset = 0

    def read(self, size: int) -> bytes:
        data = self._span.peek(self._offset, size)
        self._offset += len(data)
        return data


def inflate(stored: Span, compression: Compression, size: int) -> bytes:
    """The first `size` bytes. LZ4 blocks cannot stop early, so there it is the whole size."""
    check_piece(stored.name, max(size, stored.size) if compression == "lz4" else size)
    try:
        if compression == "lz4":
            data: bytes = lz4.block.decompress(stored.peek(0, stored.size), uncompressed_size=size)
        elif compression == "zstd":
            decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 30)
            data = decompressor.stream_reader(_Stream(stored)).read(size)  # type: ignore[arg-type]
        else:
            data = b"".join(_zlib_chunks(_Stream(stored), size))
    except _FAULTS:
        raise stored.corrupt(f"its {compression} data does not decode") from None
    if len(data) != size:
        raise stored.corrupt(f"its {compression} data is shorter than its header says")
    return data


def _zlib_chunks(stream: _Stream, size: int) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    while size and not decompressor.eof and (chunk := stream.read(_CHUNK)):
        data = decompressor.decompress(chunk, size)
        size -= len(data)
        yield data


# The code objects of one bundle share a stream and are read one after another.
_inflate_shared = lru_cache(maxsize=1)(inflate)


def inflated(stored: Span, compression: Compression, size: int) -> Span:
    """A span of the inflated bytes, which does no work until it is read."""

    def fetch(offset: int, count: int) -> bytes:
        return _inflate_shared(stored, compression, size)[offset : offset + count]

    return Span(stored.name, size, fetch)

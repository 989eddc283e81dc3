"""LLVM's disassembly of a code object, cached by the hash of its content."""

import contextlib
import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import zstandard

from manygpu.errors import CheckFailedError
from manygpu.resources import cache_dir
from manygpu.toolchains.disassemblers import llvm_objdump


def listing_of(code: bytes, processor: str, progress: Callable[[str], None]) -> bytes:
    command = [str(llvm_objdump(progress)), "--disassemble"]
    if processor.startswith(("gfx11", "gfx12")):
        # Otherwise an instruction on half a register may come out as a bare `.long`.
        command.append("--mattr=+real-true16")
    # The tool's path changes with its version.
    key = hashlib.sha256(repr(command).encode() + code).hexdigest()
    cached = cache_dir() / "listings" / f"{key}.zst"
    with contextlib.suppress(OSError, zstandard.ZstdError):
        return zstandard.decompress(cached.read_bytes())
    listing = _disassemble(command, code)
    with contextlib.suppress(OSError):  # a full or read-only cache only costs time
        _keep(cached, zstandard.ZstdCompressor(write_checksum=True).compress(listing))
    return listing


def _disassemble(command: list[str], code: bytes) -> bytes:
    done = subprocess.run([*command, "-"], input=code, capture_output=True, check=False)
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip()
        raise CheckFailedError(f"llvm-objdump could not read its code object: {cause}")
    return done.stdout


def _keep(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        whole = Path(folder, path.name)
        whole.write_bytes(data)
        whole.replace(path)

"""The text that a vendor's disassembler prints for a code object, cached by its content."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import zstandard

from manygpu.errors import CannotRunError
from manygpu.resources import cache_dir

_KEPT_LISTINGS = 1000


def amd_options(code: bytes) -> list[str]:
    """For llvm-objdump. The instruction checks and the emulator share them, and so their texts."""
    if re.search(rb"amdhsa-[a-z0-9]{0,20}-gfx1[12]", code):
        # Otherwise an instruction on half a register may come out as a bare `.long`.
        return ["--disassemble", "--mattr=+real-true16"]
    return ["--disassemble"]


def disassembly(code: bytes, command: Sequence[str]) -> bytes:
    """What `command` prints when it is given a file that holds `code`."""
    # The tool's path changes with its version.
    key = hashlib.sha256(repr(list(command)).encode() + code).hexdigest()
    path = cache_dir() / "listings" / f"{key}.zst"
    with suppress(OSError, zstandard.ZstdError):
        text = zstandard.decompress(path.read_bytes())
        with suppress(OSError):
            os.utime(path)  # the listings that were used longest ago go first
        return text
    text = _run(command, code)
    with suppress(OSError):  # a full or read-only cache costs time, nothing else
        _keep(text, path)
    return text


def _run(command: Sequence[str], code: bytes) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        try:
            done = subprocess.run([*command, file.name], capture_output=True)
        except OSError as error:
            raise CannotRunError(
                f"cannot start {command[0]}: {error.strerror}; delete it to have it fetched again"
            ) from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[:300]
        raise CannotRunError(
            f"{Path(command[0]).name} cannot read a code object ({complaint}); "
            "it may come from a newer compiler"
        )
    return done.stdout


def _keep(text: bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(text))
        draft.replace(path)
    by_last_use = sorted(path.parent.iterdir(), key=lambda each: each.stat().st_mtime)
    for old in by_last_use[:-_KEPT_LISTINGS]:
        old.unlink()

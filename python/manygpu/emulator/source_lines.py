"""From addresses to source lines, for code that was compiled with line information."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from manygpu.progress import Progress
from manygpu.toolchains.disassemblers import llvm_symbolizer

# A line in one of these says less than the line that called it.
_LIBRARY_HEADERS = re.compile(r"/lib/clang/|/include/(c\+\+|hip|hipcub|rocprim|thrust)/")
# What starts the program, and a kernel's stub, which has the line of the kernel's definition.
_UNWRITTEN_FUNCTIONS = re.compile(r"_start$|__libc_|.*__device_stub__")
# Past these, a call with no line ends the search: the next line would be an interpreter's.
_NEAR_CALLS = 3


def device_line(code: bytes, address: int, progress: Progress) -> str | None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        return _best(_lines(Path(file.name), address, progress))


def host_line(callers: str, progress: Progress) -> str | None:
    """`callers` has a line for each call, the innermost first: an address, and its file."""

    def lines() -> Iterator[str]:
        for depth, call in enumerate(callers.splitlines(), 1):
            address, file = call.split(" ", 1)
            yield from (found := list(_lines(Path(file), int(address), progress)))
            if not found and depth >= _NEAR_CALLS:
                return

    return _best(lines())


def _best(lines: Iterable[str]) -> str | None:
    first = None
    for line in lines:
        if not _LIBRARY_HEADERS.search(line):
            return line
        first = first or line
    return first


def _lines(file: Path, address: int, progress: Progress) -> Iterator[str]:
    """The line of the address, and then those of the calls that were inlined to get there."""
    options = ["--output-style=JSON", "--no-debuginfod", f"--obj={file}", hex(address)]
    done = subprocess.run([llvm_symbolizer(progress), *options], capture_output=True, check=False)
    for answer in json.loads(done.stdout or "[]"):
        for frame in answer.get("Symbol", ()):
            if frame["Line"] and not _UNWRITTEN_FUNCTIONS.match(frame["FunctionName"]):
                yield f"{frame['FileName']}:{frame['Line']}"

"""A *step* is one run of a compiler, for one target, that reads nothing but its own few files.

It travels as a tar file of those and its command, and its result as a tar file of what it wrote.
"""

import io
import os
import socket
import struct
import subprocess
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from . import slots

SOCKET = "socket"
LENGTH = struct.Struct("<Q")
LARGEST_MESSAGE = 1 << 30

# run-step.sh knows these names too.
ON_WORKER = "/manygpu-step"
INPUT, OUTPUT = "manygpu-in.", "manygpu-out."
STDIN, STDOUT, STDERR, CODE = f"{INPUT}stdin", f"{OUTPUT}stdout", f"{OUTPUT}stderr", f"{OUTPUT}code"


class Step(NamedTuple):
    role: str  # the compiler's name on a worker
    program: str  # and its path here
    words: list[str]  # with fixed names for files, so that the same work is the same step
    names: Mapping[str, str]  # from each such name to the real one


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(LENGTH.pack(len(message)) + message)


def receive(connection: socket.socket) -> bytes:
    [length] = LENGTH.unpack(_exactly(connection, LENGTH.size))
    return _exactly(connection, length)


def _exactly(connection: socket.socket, length: int) -> bytes:
    message = bytearray(length)
    rest = memoryview(message)
    while rest:
        if not (size := connection.recv_into(rest)):
            raise ConnectionError
        rest = rest[size:]
    return bytes(message)


def result_of(step: Step) -> dict[str, bytes] | None:
    """From sccache, or else compiled here and given to sccache. None if either fails."""
    outputs = None
    with suppress(OSError), socket.socket(socket.AF_UNIX) as relay:
        relay.connect(f"{os.environ[slots.FOLDER]}/{SOCKET}")
        receive(relay)  # only now is it worth holding the files in memory
        inputs = {n: Path(real).read_bytes() for n, real in step.names.items() if INPUT in n}
        command = b"".join(os.fsencode(word) + b"\0" for word in (step.role, *step.words))
        send(relay, _packed({STDIN: b"", **inputs, "command": command}))
        if answer := receive(relay):
            return _unpacked(answer)
        if outputs := _compile(step, inputs):
            send(relay, _packed(outputs))
            relay.recv(1)  # until it is stored
    return outputs


def run_in_a_slot(
    argv: list[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
) -> subprocess.CompletedProcess[bytes]:
    slot = slots.take()
    try:
        return subprocess.run(argv, cwd=cwd, env=env, input=given, capture_output=True)
    finally:
        os.close(slot)


def _compile(step: Step, inputs: Mapping[str, bytes]) -> dict[str, bytes] | None:
    """As run-step.sh does on a worker."""
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for file, content in inputs.items():
            (folder / file).write_bytes(content)
        env = {"NVVMIR_LIBRARY_DIR": os.environ.get("NVVMIR_LIBRARY_DIR", "")}
        argv = [step.program, *step.words]
        done = run_in_a_slot(argv, cwd=folder, env=env, given=inputs.get(STDIN, b""))
        if done.returncode:
            return None
        outputs = {path.name: path.read_bytes() for path in folder.glob(f"{OUTPUT}*")}
    if step.role == "cicc":  # its line information has the folder
        outputs = {
            n: text.replace(bytes(folder), ON_WORKER.encode()) for n, text in outputs.items()
        }
    return outputs | {STDOUT: done.stdout, STDERR: done.stderr}


def _packed(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _unpacked(message: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(message)) as archive:
        files = {member.name: archive.extractfile(member) for member in archive}
        return {name: file.read() for name, file in files.items() if file}

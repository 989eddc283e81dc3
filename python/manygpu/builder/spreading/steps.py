"""`steps.py ROLE ARGUMENT...`: runs nvcc so that sccache gets the steps that serve one target.

nvcc runs cicc and then ptxas for each target. Each reads one or two files, and no header. This
script stands in for both, and hands each run to the relay as a *step*. sccache's own support for
nvcc would change the object's bytes, as it renames nvcc's files and makes paths absolute.

Many more sources are in work than this machine has memory for, so every program that does run here
first waits for a slot.
"""

import fcntl
import io
import os
import re
import socket
import struct
import subprocess
import sys
import tarfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

# Variables, and the names of files in the first one's folder.
FOLDER, NVCC_FOLDER, CICC_FOLDER = "MANYGPU_STEPS", "MANYGPU_NVCC_FOLDER", "MANYGPU_CICC_FOLDER"
_HOST_COMPILER = "MANYGPU_HOST_COMPILER"
PREFIX, NVCC, SOCKET, QUEUE, SLOT = "prefix", "bin/nvcc", "socket", "queue", "slot-"
STAND_INS = ("cicc", "ptxas", "cudafe++", "g++", "nvlink")

LENGTH = struct.Struct("<Q")
LARGEST_MESSAGE = 1 << 30

_ON_WORKER = b"/manygpu-step"  # the folder that run-step.sh works in
_INPUT, _OUTPUT = "manygpu-in.", "manygpu-out."
_FILE_OPTIONS = {
    "--module_id_file_name": f"{_INPUT}module_id",
    "--gen_c_file_name": f"{_OUTPUT}host.c",
    "--stub_file_name": f"{_OUTPUT}stub.c",
    "--gen_device_file_name": f"{_OUTPUT}gpu",
    "--include_file_name": "manygpu-mentioned.fatbin.c",
    "-o": f"{_OUTPUT}code",
}
_SOURCE_SUFFIXES = {"cicc": ".cpp1.ii", "ptxas": ".ptx"}
_LABEL_OPTIONS = ("--orig_src_file_name", "--orig_src_path_name")
# With these a step reads the source itself, writes what it would read, or records its files' names.
_STAYS_HERE = {"-g", "--device-debug", "-show-src", "--gen_module_id_file"}
_TARGET_OPTIONS = ("-gencode", "--generate-code")
_PLAIN_PATH = re.compile(r"[ !#-\[\]-~]*")  # a C string holds it with no escapes


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(LENGTH.pack(len(message)) + message)


def receive(connection: socket.socket) -> bytes:
    with connection.makefile("rb", buffering=0) as stream:
        header = stream.read(LENGTH.size)
    if len(header) < LENGTH.size:
        raise ConnectionError
    message = bytearray(LENGTH.unpack(header)[0])
    rest = memoryview(message)
    while rest:
        if not (size := connection.recv_into(rest)):
            raise ConnectionError
        rest = rest[size:]
    return bytes(message)


def _take_a_slot() -> int:
    """The slot is free again when its descriptor is closed."""
    folder = Path(os.environ[FOLDER])
    with (folder / QUEUE).open() as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        while True:
            for path in folder.glob(f"{SLOT}*"):
                slot = os.open(path, os.O_RDONLY)
                with suppress(BlockingIOError):
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return slot
                os.close(slot)
            time.sleep(0.01)


def _run_here(argv: list[str]) -> NoReturn:
    os.set_inheritable(_take_a_slot(), True)
    os.execvp(argv[0], argv)


def _start(compiler: str, *arguments: str) -> NoReturn:
    """ccache runs this in place of any compiler whose object it lacks."""
    folder, words = os.environ[FOLDER], list(arguments)
    places = [n for n, word in enumerate(words) if word.partition("=")[0] == "-ccbin"]
    if Path(compiler).name != "nvcc" or len(places) != 1:
        _run_here([compiler, *words])
    [place] = places
    os.environ[_HOST_COMPILER] = words[place].partition("=")[2] or words.pop(place + 1)
    os.environ[NVCC_FOLDER] = str(Path(compiler).parent)
    words[place] = f"-ccbin={folder}/g++"
    if not any(re.match(r"--threads|-t(=|\d|$)", word) for word in words):
        words.append(f"--threads={sum(word.startswith(_TARGET_OPTIONS) for word in words) or 1}")
    os.execv(f"{folder}/{NVCC}", [f"{folder}/{NVCC}", *words])


def as_step(role: str, words: list[str]) -> tuple[list[str], dict[str, str]] | None:
    """The words with fixed names for nvcc's files, and from each such name to the real one.

    None if the run may touch any other file. nvcc's own names change with the list of targets.
    """
    fixed: list[str] = []
    names: dict[str, str] = {}
    for option, word in zip(["", *words], words, strict=False):
        name = _FILE_OPTIONS.get(option)
        if option in _LABEL_OPTIONS:
            pass
        elif name is None and word.endswith(_SOURCE_SUFFIXES[role]):
            name = f"{_INPUT}source{_SOURCE_SUFFIXES[role]}"
        elif name is None and (word in _STAYS_HERE or _may_name_a_file(word)):
            return None
        if name in names:
            return None
        if name:
            names[name] = word
        fixed.append(name or word)
    is_whole = {f"{_INPUT}source{_SOURCE_SUFFIXES[role]}", _FILE_OPTIONS["-o"]} <= names.keys()
    return (fixed, names) if is_whole else None


def _may_name_a_file(word: str) -> bool:
    return "/" in word or "." in word or Path(re.split("[=@]", word)[-1]).is_file()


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


def _compile(
    program: str, words: list[str], inputs: Mapping[str, bytes]
) -> dict[str, bytes] | None:
    """As run-step.sh does on a worker."""
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for file, content in inputs.items():
            (folder / file).write_bytes(content)
        env = {"NVVMIR_LIBRARY_DIR": os.environ.get("NVVMIR_LIBRARY_DIR", "")}
        slot = _take_a_slot()
        done = subprocess.run([program, *words], cwd=folder, env=env, capture_output=True)
        os.close(slot)
        if done.returncode:
            return None
        outputs = {path.name: path.read_bytes() for path in folder.glob(f"{_OUTPUT}*")}
        if Path(program).name == "cicc":
            outputs = {n: text.replace(bytes(folder), _ON_WORKER) for n, text in outputs.items()}
        return outputs | {f"{_OUTPUT}stdout": done.stdout, f"{_OUTPUT}stderr": done.stderr}


def _result(program: str, words: list[str], names: Mapping[str, str]) -> dict[str, bytes] | None:
    """From sccache, or else compiled here and given to sccache."""
    with socket.socket(socket.AF_UNIX) as relay:
        relay.connect(f"{os.environ[FOLDER]}/{SOCKET}")
        receive(relay)
        inputs = {n: Path(real).read_bytes() for n, real in names.items() if n.startswith(_INPUT)}
        command = b"".join(os.fsencode(word) + b"\0" for word in (Path(program).name, *words))
        send(relay, _packed({**inputs, "command": command}))
        if answer := receive(relay):
            return _unpacked(answer)
        if outputs := _compile(program, words, inputs):
            with suppress(OSError):
                send(relay, _packed(outputs))
                relay.recv(1)  # until it is stored
        return outputs


def _with_real_names(text: bytes, names: Mapping[str, str]) -> bytes | None:
    """None if the compiler would have written one of them with escapes."""
    real = {_ON_WORKER.decode(): str(Path.cwd()), **names}
    mentioned = {name.encode(): real[name] for name in real if name.encode() in text}
    if not all(map(_PLAIN_PATH.fullmatch, mentioned.values())):
        return None
    pattern = b"|".join(map(re.escape, mentioned))
    return re.sub(pattern, lambda found: mentioned[found[0]].encode(), text) if pattern else text


def _hand_over(program: str, words: list[str]) -> bool:
    """Whether the run's files are now as the program itself would have left them."""
    if not (step := as_step(Path(program).name, words)):
        return False
    fixed, names = step
    if not (outputs := _result(program, fixed, names)):
        return False
    for name, content in outputs.items():
        if name in names:
            is_text = Path(program).name == "cicc"
            if (final := _with_real_names(content, names) if is_text else content) is None:
                return False
            Path(names[name]).write_bytes(final)
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        said = outputs[_OUTPUT + name]
        stream.buffer.write(_with_real_names(said, names) or said)
    return True


def main(role: str, *words: str) -> None:
    if role == PREFIX:
        _start(*words)
    if role == "g++":
        _run_here([os.environ[_HOST_COMPILER], *words])
    program = f"{os.environ[CICC_FOLDER if role == 'cicc' else NVCC_FOLDER]}/{role}"
    with suppress(OSError):
        if role in _SOURCE_SUFFIXES and _hand_over(program, list(words)):
            return
    _run_here([program, *words])  # after an error too, so that it is reported with the real names


if __name__ == "__main__":
    main(*sys.argv[1:])

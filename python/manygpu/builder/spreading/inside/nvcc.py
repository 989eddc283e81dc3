"""nvcc runs cicc and then ptxas for each target. It is given stand-ins that make steps of them.

sccache's own support for nvcc would change the object's bytes, as it makes paths absolute.
"""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from . import slots
from .exchange import CODE, INPUT, ON_WORKER, OUTPUT, STDERR, STDOUT, Step, result_of

NVCC = "bin/nvcc"  # a link, beside a profile that leads to the stand-ins
NVCC_FOLDER, CICC_FOLDER = "MANYGPU_NVCC_FOLDER", "MANYGPU_CICC_FOLDER"
_HOST_COMPILER = "MANYGPU_HOST_COMPILER"
# From each stand-in to its module and the real program, as a shell's word.
STAND_INS = {
    "cicc": ("nvcc", f'"${CICC_FOLDER}/cicc"'),
    "ptxas": ("nvcc", f'"${NVCC_FOLDER}/ptxas"'),
    "cudafe++": ("slots", f'"${NVCC_FOLDER}/cudafe++"'),
    "nvlink": ("slots", f'"${NVCC_FOLDER}/nvlink"'),
    "g++": ("slots", f'"${_HOST_COMPILER}"'),
}

_FILE_OPTIONS = {
    "--module_id_file_name": f"{INPUT}module_id",
    "--gen_c_file_name": f"{OUTPUT}host.c",
    "--stub_file_name": f"{OUTPUT}stub.c",
    "--gen_device_file_name": f"{OUTPUT}gpu",
    "--include_file_name": "manygpu-mentioned.fatbin.c",
    "-o": CODE,
}
_SOURCE_SUFFIXES = {"cicc": ".cpp1.ii", "ptxas": ".ptx"}
_LABEL_OPTIONS = ("--orig_src_file_name", "--orig_src_path_name")
# With these a run reads the source itself, writes what it would read, or records its files' names.
_STAYS_HERE = {"-g", "--device-debug", "-show-src", "--gen_module_id_file"}
_TARGET_OPTIONS = ("-gencode", "--generate-code")
# In a link, every target's nvlink writes the same file, so those must not run at once.
_WITHOUT_LINKING = {
    "-c",
    "--compile",
    "-dc",
    "--device-c",
    "-dw",
    "--device-w",
    "-fatbin",
    "--fatbin",
}
_PLAIN_PATH = re.compile(r"[ !#-\[\]-~]*")  # a C string holds it with no escapes


def start(compiler: str, words: list[str]) -> None:
    folder = os.environ[slots.FOLDER]
    places = [n for n, word in enumerate(words) if word.partition("=")[0] == "-ccbin"]
    if len(places) != 1:
        slots.main(compiler, *words)
    [place] = places
    os.environ[_HOST_COMPILER] = words[place].partition("=")[2] or words.pop(place + 1)
    os.environ[NVCC_FOLDER] = str(Path(compiler).parent)
    words[place] = f"-ccbin={folder}/g++"
    has_threads = any(re.match(r"--threads|-t(=|\d|$)", word) for word in words)
    if not (has_threads or _WITHOUT_LINKING.isdisjoint(words)):
        words.append(f"--threads={sum(word.startswith(_TARGET_OPTIONS) for word in words) or 1}")
    os.execv(f"{folder}/{NVCC}", [f"{folder}/{NVCC}", *words])


def main(program: str, *words: str) -> None:
    """In place of cicc or ptxas."""
    step = _as_step(Path(program).name, program, list(words))
    if not (step and _hand_over(step)):
        slots.main(program, *words)  # after an error too, which it then reports as usual


def _as_step(role: str, program: str, words: list[str]) -> Step | None:
    """None if the run may touch a file that we do not know."""
    source = f"{INPUT}source{_SOURCE_SUFFIXES[role]}"
    fixed: list[str] = []
    names: dict[str, str] = {}
    for option, word in zip(["", *words], words, strict=False):
        name = _FILE_OPTIONS.get(option)
        if name is None and option not in _LABEL_OPTIONS:
            if word.endswith(_SOURCE_SUFFIXES[role]):
                name = source
            elif word in _STAYS_HERE or _may_name_a_file(word):
                return None
        if name in names:
            return None
        if name:
            names[name] = word
        fixed.append(name or word)
    return Step(role, program, fixed, names) if {source, CODE} <= names.keys() else None


def _may_name_a_file(word: str) -> bool:
    return "/" in word or "." in word or Path(re.split("[=@]", word)[-1]).is_file()


def _hand_over(step: Step) -> bool:
    """Whether the run's files are now as the program itself would have left them."""
    if not (outputs := result_of(step)):
        return False
    for name in outputs.keys() & step.names.keys():
        is_text = step.role == "cicc"
        content = _with_real_names(outputs[name], step.names) if is_text else outputs[name]
        if content is None:
            return False
        Path(step.names[name]).write_bytes(content)
    for name, stream in ((STDOUT, sys.stdout), (STDERR, sys.stderr)):
        stream.buffer.write(_with_real_names(outputs[name], step.names) or outputs[name])
    return True


def _with_real_names(text: bytes, names: Mapping[str, str]) -> bytes | None:
    """None if the compiler would have written one of them with escapes."""
    real = {ON_WORKER: str(Path.cwd()), **names}
    mentioned = {name.encode(): real[name] for name in real if name.encode() in text}
    if not all(map(_PLAIN_PATH.fullmatch, mentioned.values())):
        return None
    pattern = b"|".join(map(re.escape, mentioned))
    return re.sub(pattern, lambda found: mentioned[found[0]].encode(), text) if pattern else text

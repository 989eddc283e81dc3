"""clang compiles HIP by running itself once for each target, then a linker, a bundler and itself.

This asks it for those commands and runs them. Each target's run becomes a step whose one source
has all its headers pasted in. Macros stay as they are, so every line and column is the same.
"""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import slots
from .exchange import CODE, INPUT, STDERR, STDIN, Step, result_of, run_in_a_slot

_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"')
_PROGRAMS = re.compile(r"clang(\+\+)?(-\d+)?|(ld\.)?lld|clang-offload-bundler(-\d+)?")
_CUID = re.compile(r"-cuid=(\w+)")
# What only the pasting needs. Each takes the next word.
_SEARCH_OPTIONS = {
    *("-I", "-isystem", "-iquote", "-idirafter", "-isysroot", "-include", "-resource-dir"),
    *("-internal-isystem", "-internal-externc-isystem", "-dependency-file", "-MT"),
}
_FOR_DEBUGGERS = re.compile(r"-f(debug|coverage)-(compilation-dir|prefix-map)=")
_TEXT_OPTIONS = ("-D", "-U", "-main-file-name")
# These record the files' real names and contents, or write beside the object.
_STAYS_HERE = re.compile(r"-debug-info-kind=|-f(coverage-mapping|time-trace)|-.*-file$")
# What pasting leaves to be read later, and a condition that counts.
_NOT_PASTED = re.compile(
    rb'(?i:\.incbin|\.include\s*["\\])|^\s*#\s*(embed\b|(el)?if\b.*__COUNTER__\s*[-+=<>!])',
    re.MULTILINE,
)


def start(compiler: str, words: list[str]) -> None:
    with TemporaryDirectory() as folder:
        said = _compile(compiler, words, {**os.environ, "TMPDIR": folder})
    if said is None:
        slots.main(compiler, *words)  # after an error too, which it then reports as usual
    else:
        sys.stderr.buffer.write(said)


def _compile(compiler: str, words: list[str], env: dict[str, str]) -> bytes | None:
    """Its warnings, or None if there is no object yet."""
    commands = _commands(compiler, words, env)
    for_gpus = [each for each in commands if {"-fcuda-is-device", "-emit-obj"} <= set(each)]
    if not for_gpus or not all(_PROGRAMS.fullmatch(Path(each[0]).name) for each in commands):
        return None
    with ThreadPoolExecutor(len(for_gpus)) as threads:
        said = list(threads.map(partial(_for_one_target, Path(env["TMPDIR"])), for_gpus))
    for command in commands:
        if command not in for_gpus and None not in said:
            said.append(_run(command))
    return None if None in said else b"".join(filter(None, said))


def _commands(compiler: str, words: list[str], env: dict[str, str]) -> list[list[str]]:
    """None at all if clang has more to say than its commands, or more to do than run them."""
    done = subprocess.run([compiler, *words, "-###"], env=env, capture_output=True)
    listing = os.fsdecode(done.stderr)
    lines = [line for line in listing.splitlines() if line.startswith(' "')]
    if done.returncode or re.search(r"^\S+: (warning|error):", listing, re.MULTILINE):
        return []
    commands = [[re.sub(r"\\(.)", r"\1", word) for word in _WORD.findall(line)] for line in lines]
    if len(cuids := set(_CUID.findall(listing))) != 1:
        return []
    if (cuid := f"-cuid={cuids.pop()}") not in words:
        if not (usual := _usual_cuid(compiler, words, env)):
            return []
        commands = [[usual if word == cuid else word for word in each] for each in commands]
    return commands


def _usual_cuid(compiler: str, words: list[str], env: dict[str, str]) -> str | None:
    """Symbols are named after a hash of all options, even -###, so only a real start tells it."""
    with subprocess.Popen(
        [compiler, *words],
        env={**env, "CC_PRINT_OPTIONS": "1"},
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stderr is not None
        found = next(filter(None, (_CUID.search(os.fsdecode(n)) for n in process.stderr)), None)
        os.killpg(process.pid, signal.SIGKILL)
    return found[0] if found else None


def _run(command: list[str]) -> bytes | None:
    done = run_in_a_slot(command)
    return None if done.returncode else done.stderr


def _for_one_target(folder: Path, command: list[str]) -> bytes | None:
    place = command.index("-o") + 1
    pasted = folder / f"{Path(command[place]).name}.pasted"
    if not (step := _as_step(command, pasted)):
        return _run(command)
    pasting = [*command[:place], str(pasted), *command[place + 1 :], "-frewrite-includes"]
    pasting[pasting.index("-emit-obj")] = "-E"
    if _run(pasting) is None:
        return None
    if _NOT_PASTED.search(pasted.read_bytes()):
        return _run(command)
    if not (outputs := result_of(step)):
        return None
    Path(command[place]).write_bytes(outputs[CODE])
    return outputs[STDERR]


def _as_step(command: list[str], pasted: Path) -> Step | None:
    """None if the run may touch a file that we do not know. Its last word is the source."""
    fixed: list[str] = []
    names = {STDIN: str(pasted)}
    rest = iter(command[1:-1])
    for word in rest:
        if word in _SEARCH_OPTIONS:
            next(rest)
        elif word in _TEXT_OPTIONS:
            fixed += [word, next(rest)]
        elif word in ("-o", "-mlink-builtin-bitcode"):
            name = CODE if word == "-o" else f"{INPUT}{len(names)}.bc"
            names[name] = next(rest)
            fixed += [word, name]
        elif word.startswith("-fmacro-prefix-map="):
            fixed.append(word)
        elif word != "-sys-header-deps" and not _FOR_DEBUGGERS.match(word):
            if _STAYS_HERE.match(word) or "/" in word or Path(word.split("=")[-1]).is_file():
                return None
            fixed.append(word)
    return Step("clang", command[0], [*fixed, "-"], names)

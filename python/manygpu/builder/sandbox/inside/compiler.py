"""`compiler.py SETTINGS ROLE ARGUMENT...`: stands in for gcc, g++, nvcc, clang, clang++ or hipcc.

It replaces whatever GPUs the project asks for with the matrix's, links against what manylinux_2_28
allows, and waits until there is memory for one more compiler.
"""

import fcntl
import hashlib
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

COMPILED_MARK = "compiled-for-gpu"
_NESTED = "MANYGPU_IN_COMPILER"  # nvcc's own calls of g++ already have its slot
_STEPS = "MANYGPU_STEPS"
_CCACHE_TYPES = {"nvcc": "nvcc", "gcc": "gcc", "g++": "gcc"}
_NVCC_TARGET_OPTIONS = {
    *("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"),
}
# The matrix chooses the host compiler, and a thread takes as much memory as a compiler.
_NVCC_OWNED_OPTIONS = {
    *("-ccbin", "--compiler-bindir", "-t", "--threads", "-split-compile", "--split-compile"),
}
_NVCC_FILE_OPTIONS = ("--options-file", "-optf")
_NVCC_LTO_OPTIONS = {"-dlto", "--dlink-time-opt"}  # nvcc refuses them beside machine code
_NVCC_SINGLE_TARGET_MODES = {"-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir"}
_NVCC_PLACE_OPTIONS = {
    *("--objdir-as-tempdir", "-objtemp", "--keep", "-keep", "--save-temps", "-save-temps"),
    *("--output-directory", "-odir"),  # nvcc would put its own files in the working folder
}
# nvcc names its own files after the object, and splits those names at commas.
_PLAIN_OBJECT = re.compile(r"([\w .+=@/-]*/)?[\w .+=@-]{1,200}\.o")
_OLDEST_WITH_SEED = (12, 9)
_CLANG_TARGET_OPTIONS = {"--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"}
_PASSED_ON = ("-Xcompiler", "--compiler-options", "-Xptxas", "-Xlinker", "-Xnvlink", "-Xfatbin")
_COMPILE_MODES = {"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}
_OTHER_MODES = {"-E", "-S", "-M", "-MM", "-fsyntax-only", "-dlink", "--device-link", "--genco"}
_DEVICE_SUFFIXES = (".cu", ".hip")
_CXX_SUFFIXES = (".cpp", ".cc", ".cxx")
# What the build machine's processor has says nothing of the users'.
_PORTABLE = {"-march=native": "-march=x86-64-v3", "-mtune=native": "-mtune=generic"}
_STANDARD = re.compile(r"((?:^|std=)(?:c|gnu)\+\+)(98|03|0x|11|1y|14|1z|17)(?![^, ])")
_YEARS = {"98": 0, "0x": 11, "1y": 14, "1z": 17}
_STATIC_LIBRARY = re.compile(r"(?:-l|.*/lib)(\w+)_static(?:\.a)?")
_EMPTY_ARCHIVE_SIZE = 8
_PROBE_MARKS = ("CompilerId", "/CMakeScratch/", "/CMakeTmp", "cmTC_", "/meson-private")


def without(words: list[str], options: Collection[str]) -> Iterator[str]:
    """Drop these options, whether their value follows an = or is the next word."""
    rest = iter(words)
    for word in rest:
        if word in _PASSED_ON:
            yield from (word, next(rest, ""))
        elif word in options:
            next(rest, None)
        elif word.partition("=")[0] not in options:
            yield word


def expanded(words: list[str]) -> Iterator[str]:
    """With the contents of each file of options in its place."""
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in _NVCC_FILE_OPTIONS:
            names = (value or next(rest, "")).split(",")
        elif word.startswith("@") and Path(word[1:]).is_file():
            names = [word[1:]]
        else:
            yield word
            continue
        for name in names:
            yield from expanded(shlex.split(Path(name).read_text()))


def nvcc_words(words: list[str], settings: dict[str, Any]) -> list[str]:
    before, after = (
        shlex.split(os.environ.pop(f"NVCC_{place}_FLAGS", "")) for place in ("PREPEND", "APPEND")
    )
    words = list(without(list(expanded([*before, *words, *after])), _NVCC_OWNED_OPTIONS))
    words = [word for word in words if not (word[:2] == "-t" and word[2:].isdigit())]
    if len(settings["target_flags"]) == 1 or _NVCC_SINGLE_TARGET_MODES.isdisjoint(words):
        kept = [w for w in without(words, _NVCC_TARGET_OPTIONS) if w not in _NVCC_LTO_OPTIONS]
        words = [*kept, *settings["target_flags"]]
    if is_probe(words) and any(word.endswith(".cu") for word in words):
        words += settings["probe_flags"]
    return [*settings["device_flags"], *words]


def clang_words(words: list[str], settings: dict[str, Any], role: str) -> list[str]:
    # The pinned clang has no compiler-rt, and libgcc has the same functions.
    words = list(without(words, {*_CLANG_TARGET_OPTIONS, "--rtlib", "-rtlib"}))
    words = [word for word in words if not word.startswith("-parallel-jobs=")]
    if role == "hipcc":
        words = [part for word in words for part in _as_hip(word)]
        words += ["--hip-link"] if links(words) else []
        words = words if any(word.startswith("-O") for word in words) else ["-O3", *words]
    if is_device_code(words) or "--hip-link" in words:
        words += settings["target_flags"]
    return [*settings["device_flags"], *words]


def _as_hip(word: str) -> list[str]:
    is_source = word.endswith((*_DEVICE_SUFFIXES, *_CXX_SUFFIXES)) and not word.startswith("-")
    return ["-x", "hip", word, "-x", "none"] if is_source else [word]


def is_device_code(words: list[str]) -> bool:
    languages = {words[n + 1] for n, word in enumerate(words[:-1]) if word == "-x"}
    languages |= {word[2:].lstrip("=") for word in words if word.startswith("-x")}
    return bool(languages & {"cu", "hip"}) or any(w.endswith(_DEVICE_SUFFIXES) for w in words)


def links(words: list[str]) -> bool:
    modes = _COMPILE_MODES | _OTHER_MODES | _NVCC_SINGLE_TARGET_MODES
    return modes.isdisjoint(words) and any(map(os.path.isfile, words))


def with_standard(word: str, oldest: int) -> str:
    def raised(found: re.Match[str]) -> str:
        year = _YEARS[found[2]] if found[2] in _YEARS else int(found[2])
        return f"{found[1]}{oldest}" if oldest > year else found[0]

    return _STANDARD.sub(raised, word)


def as_shared(word: str, settings: dict[str, Any]) -> str:
    """The shared library in place of a static one that the toolkit has only in name."""
    if found := _STATIC_LIBRARY.fullmatch(word):
        archive = Path(settings["toolkit"], "lib", f"lib{found[1]}_static.a")
        if archive.is_file() and archive.stat().st_size == _EMPTY_ARCHIVE_SIZE:
            return f"-Wl,--push-state,-Bdynamic,-l{found[1]},--pop-state"
    return word


def command(role: str, words: list[str], settings: dict[str, Any]) -> list[str]:
    words = list(expanded(words))
    if not is_probe(words):
        words = [with_standard(word, settings["oldest_standard"]) for word in words]
    for native, portable in _PORTABLE.items():
        words = [word.replace(native, portable) for word in words]
    if role == "nvcc":
        words = nvcc_words(words, settings)
    elif role in ("clang", "clang++", "hipcc"):
        words = clang_words(words, settings, role)
    if role != "nvcc":
        words += settings["host_flags"]
    if role != "nvcc" and links(words):  # nvcc links through this script's g++
        words = [as_shared(word, settings) for word in words]
        words = [*settings["first_link_flags"], *words, *settings["last_link_flags"]]
    return [*settings["compilers"][role], *words]


def repeatable_names(words: list[str], settings: dict[str, Any]) -> list[str]:
    """Without these options, nvcc puts its process id into the names of symbols."""
    sources = [word for word in words if word.endswith((".cu", *_CXX_SUFFIXES))]
    if len(sources) != 1:  # two sources would get one seed, and could then get one name
        return []
    parts = [part for word in words for part in (word.split("=", 1) if word[:1] == "-" else [word])]
    usual = f"{Path(sources[0]).stem}.o"
    output = next((b for a, b in pairwise(parts) if a in ("-o", "--output-file")), usual)
    options = []
    has_seed = any("-frandom-seed" in word for word in words)
    if tuple(map(int, settings["version"].split("."))) >= _OLDEST_WITH_SEED and not has_seed:
        options.append(f"--frandom-seed=0x{_seed(sources[0], output, words, settings)}")
    if _PLAIN_OBJECT.fullmatch(output) and _NVCC_PLACE_OPTIONS.isdisjoint(parts):
        options.append("--objdir-as-tempdir")
    return options


def _seed(source: str, output: str, words: list[str], settings: dict[str, Any]) -> str:
    """Two objects of one source must have different seeds, or they cannot be linked with -rdc.

    The working folder counts only when nothing else differs, as many builds choose it at random.
    """

    def hashed(*parts: str) -> str:
        text = "\0".join(parts).replace(settings["folder"], "")
        return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]

    plain = hashed(source, output, *(word for word in words if word.startswith("-D")))
    exact = hashed(str(Path.cwd()), *without(words, _NVCC_TARGET_OPTIONS))
    owner = Path(settings["state"], f"seed-{plain}")
    with suppress(FileExistsError):
        owner.symlink_to(exact)
    return plain if owner.readlink().name == exact else exact


def wait_for_a_slot(folder: str, count: int) -> None:
    """The compiler inherits the lock, and the kernel frees it when that ends."""
    slots = [os.open(f"{folder}/slot-{n}", os.O_RDWR | os.O_CREAT, 0o666) for n in range(count)]
    while True:
        for slot in slots:
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.set_inheritable(slot, True)
            return
        time.sleep(0.1)


def is_probe(words: list[str]) -> bool:
    """Whether the build is only trying the compiler, or asking about the machine."""
    text = " ".join([str(Path.cwd()), *words])
    return any(mark in text for mark in _PROBE_MARKS) or not {"--run", "-run"}.isdisjoint(words)


def main(settings_file: str, role: str, *words: str) -> None:
    settings = json.loads(Path(settings_file).read_bytes())
    if role == "hipcc" and "--version" in words:
        print(f"HIP version: {settings['version']}", flush=True)
    argv = command(role, list(words), settings)
    if _NESTED not in os.environ and not is_probe(argv):
        os.environ[_NESTED] = "1"
        is_for_gpu = role not in ("gcc", "g++") and is_device_code(argv)
        makes_object = not _COMPILE_MODES.isdisjoint(argv)
        if is_for_gpu:
            Path(settings["state"], COMPILED_MARK).touch()
        if is_for_gpu and role == "nvcc":
            argv += repeatable_names(argv, settings)
        if _STEPS in os.environ:  # spreading/ then has the slots, and ccache starts it on a miss
            argv[:0] = [os.environ["CCACHE_PREFIX"]] if is_for_gpu and not makes_object else []
        elif is_for_gpu or makes_object:
            wait_for_a_slot(settings["state"], settings["slots"])
        if makes_object:
            os.environ["CCACHE_COMPILERTYPE"] = _CCACHE_TYPES.get(role, "clang")
            argv.insert(0, settings["ccache"])
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])

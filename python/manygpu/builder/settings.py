"""The keys of `[tool.manygpu]`. The parser and the JSON schema both come from these."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from manygpu.arch import parse_targets
from manygpu.builder.keys import FLAG, Key, Kind, checked, table_schema, texts
from manygpu.errors import BadInputError
from manygpu.toolchains.components import pinned_pythons
from manygpu.toolchains.pins import IMAGE_NAME, TOOLCHAINS, VENDOR_LIBRARIES
from manygpu.toolchains.processors import AARCH64, PROCESSORS, X86_64

# A library's name becomes part of file and folder names, beside those of these two.
_LIBRARY_NAME = "[A-Za-z][A-Za-z0-9_-]{0,63}"
_RESERVED_NAMES = ("cpu", "emulator")
_RUNTIME_VERSION = r"[0-9]{1,2}\.[0-9]{1,2}"
_TORCH_VERSION = r"[0-9]{1,2}\.[0-9]{1,3}(\.[0-9]{1,3})?"
_VARIABLE = "[A-Za-z_][A-Za-z0-9_]*"
_IDENTIFIER = r"[^\x00-\x40\x5b-\x5e\x60\x7b-\x7f][^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]*"
_SCALAR = {"type": ["string", "integer", "boolean"]}


def _words(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", " ".join(items))))


def read_pythons(items: Iterable[str]) -> tuple[tuple[int, int], ...]:
    known = {
        spelling.format(*version): version
        for version in pinned_pythons()
        for spelling in ("{}.{}", "cp{}{}")
    }
    words = _words(items) or [""]
    if unknown := [word for word in words if word not in known]:
        pinned = ", ".join("{}.{}".format(*version) for version in pinned_pythons())
        raise BadInputError(f"{unknown[0]!r} is not a pinned Python; choose from {pinned}")
    return tuple(sorted({known[word] for word in words}))


def read_torches(items: Iterable[str]) -> tuple[str, ...]:
    """Oldest first, as a wheel on torch's stable ABI serves the later ones."""
    words = _words(items) or [""]
    for word in words:
        if not re.fullmatch(_TORCH_VERSION, word):
            raise BadInputError(f"{word!r} is not a version of torch; write 2.11 or 2.11.0")
    return tuple(sorted(words, key=lambda word: list(map(int, word.split(".")))))


def read_processors(items: Iterable[str]) -> tuple[str, ...]:
    known = {name: name for name in PROCESSORS}
    known |= {"amd64": X86_64, "x86-64": X86_64, "arm64": AARCH64}
    words = _words(items) or [""]
    if unknown := [word for word in words if word.lower() not in known]:
        raise BadInputError(
            f"{unknown[0]!r} is not a processor that manygpu builds for; choose from "
            f"{', '.join(PROCESSORS)}. GPUs are named as targets"
        )
    return tuple(name for name in PROCESSORS if name in {known[word.lower()] for word in words})


def _requirements(items: list[str]) -> tuple[str, ...]:
    """A single string may hold several, as in cibuildwheel."""
    try:
        return tuple(str(Requirement(item)) for item in items)
    except InvalidRequirement as error:
        if len(items) == 1 and len(words := _split(items[0])) > 1:
            return _requirements(words)
        cause = str(error).splitlines()[0]
        raise BadInputError(f"{items!r} has something that is no requirement ({cause})") from None


def _vendor_libraries(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or any(item not in list(VENDOR_LIBRARIES) for item in value):
        raise BadInputError(f"{name} is {value!r}; list some of {', '.join(VENDOR_LIBRARIES)}")
    return tuple(value)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInputError(f"cannot split {text!r} into words: {error}") from None


def _assignments(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """From a table, or from a string such as `A=1 B="x y"`."""
    if isinstance(value, str):
        for word in _split(value):
            key, equals, text = word.partition("=")
            if not equals:
                raise BadInputError(f"{name} has {word!r}; write each as NAME=VALUE")
            yield key, text
        return
    if not isinstance(value, dict):
        raise BadInputError(f'{name} is {value!r}; write a table like {{ NAME = "value" }}')
    for key, entry in value.items():
        if isinstance(entry, dict):  # TOML nests a dotted key that has no quotes
            yield from ((f"{key}.{inner}", text) for inner, text in _assignments(name, entry))
            continue
        for item in entry if isinstance(entry, list) else [entry]:
            if not isinstance(item, str | int) or "\0" in str(item):
                raise BadInputError(f"{name} gives {key} the value {item!r}; put text in quotes")
            yield key, str(item).lower() if isinstance(item, bool) else str(item)


def _environment(name: str, value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(value, dict) and any(isinstance(entry, list) for entry in value.values()):
        raise BadInputError(f"{name} gives a variable a list; give it one string")
    pairs = tuple(_assignments(name, value))
    for key, _ in pairs:
        if not re.fullmatch(_VARIABLE, key):
            raise BadInputError(f"{name} has {key!r}, which cannot name a variable")
    return pairs


def _libraries(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not value:
        raise BadInputError(
            f"{name} is {value!r}; write one table for each, such as [tool.manygpu.libraries.rocm]"
        )
    for library in value:
        if not re.fullmatch(_LIBRARY_NAME, library):
            raise BadInputError(
                f"{library!r} cannot name a library; "
                "use a letter, then up to 63 letters, digits, hyphens and underscores"
            )
        if library in _RESERVED_NAMES:
            raise BadInputError(f"{library!r} is reserved for a host library; choose another name")
    for first, second in combinations(value, 2):
        if first.lower() == second.lower():
            raise BadInputError(
                f"the libraries {first} and {second} differ only in case; rename one"
            )
    return value


_COMMANDS = texts(" && ".join, '"pytest {project}/tests"')
_REQUIREMENTS = texts(_requirements, '["pytest", "numpy>=2"]')
# `toolchain_from_setting` reads it, once the library's vendor is known.
_TOOLCHAIN = {
    "oneOf": [
        {"type": "string", "enum": [toolchain.name for toolchain in TOOLCHAINS]},
        {
            "type": "object",
            "minProperties": 1,
            "maxProperties": 1,
            "additionalProperties": False,
            "properties": {
                "image": {"type": "string", "pattern": f"^{IMAGE_NAME.pattern}$"},
                "root": {"type": "string", "pattern": "^/"},
            },
        },
    ]
}

# These say how a project's own build is run. A library's values add to those of the whole table.
RECIPE_KEYS = (
    Key(
        "environment",
        Kind(
            {
                "type": ["object", "string"],
                "propertyNames": {"pattern": f"^{_VARIABLE}$"},
                "additionalProperties": _SCALAR,
            },
            _environment,
        ),
        "Variables for the build. $NAME stands for a variable that the build already has.",
    ),
    Key(
        "config-settings",
        Kind({"type": ["object", "string"]}, lambda name, value: (*_assignments(name, value),)),
        "Settings for the build back end, as pip's --config-settings gives them.",
    ),
    Key("before-build", _COMMANDS, "A shell command that runs in the source before the build."),
    Key("build-requires", _REQUIREMENTS, "Packages that the build needs and does not declare."),
    Key(
        "vendor-libraries",
        Kind({"type": "array", "items": {"enum": list(VENDOR_LIBRARIES)}}, _vendor_libraries),
        "The vendor's libraries to fetch. By default, those that the source mentions.",
    ),
)

LIBRARY_KEYS = (
    Key(
        "toolchain",
        Kind(_TOOLCHAIN, lambda _, value: value),
        "The compiler: a pinned name, a container image, or a toolkit on this machine. "
        "By default it follows from the targets and the torch.",
    ),
    Key(
        "targets",
        texts(lambda items: tuple(parse_targets(items)), '["8.0", "sm_90a"]'),
        "The GPU targets of one vendor. `manygpu targets` checks their names.",
        required=True,
    ),
    Key(
        "min-runtime",
        checked(
            {"type": "string", "pattern": f"^{_RUNTIME_VERSION}$"},
            lambda value: isinstance(value, str) and re.fullmatch(_RUNTIME_VERSION, value),
            '; write a ROCm or CUDA version in quotes, like "6.4" or "13.0"',
        ),
        "The oldest ROCm, or the CUDA version of the oldest driver, that must read the library.",
    ),
    Key("release-only", FLAG, "Whether only `manygpu build --release` builds the library."),
    *RECIPE_KEYS,
)

_LIBRARIES = {
    "type": "object",
    "minProperties": 1,
    "propertyNames": {"pattern": f"^{_LIBRARY_NAME}$", "not": {"enum": list(_RESERVED_NAMES)}},
    "additionalProperties": table_schema(LIBRARY_KEYS),
}

MATRIX_KEYS = (
    Key(
        "libraries",
        Kind(_LIBRARIES, _libraries),
        "One table for each build of the GPU code. A library serves one vendor.",
    ),
    Key(
        "smoke",
        checked(
            {"type": "string", "pattern": rf"^{_IDENTIFIER}(\.{_IDENTIFIER})*$"},
            lambda value: isinstance(value, str) and all(map(str.isidentifier, value.split("."))),
            ', not a module name; write one like "package.cases"',
        ),
        "The module whose cases() lists the smoke cases of a project on manygpu's CMake functions.",
    ),
    Key("python", texts(read_pythons, '["3.12", "3.13"]'), "The Pythons to build for."),
    Key("torch", texts(read_torches, '["2.11"]'), "The versions of torch to build against."),
    Key("archs", texts(read_processors, '["x86_64", "aarch64"]'), "The processors to build for."),
    Key("network", FLAG, "Whether the project's build and tests may use the network."),
    Key("test-command", _COMMANDS, "A shell command that tests the installed wheel on a GPU."),
    Key("test-requires", _REQUIREMENTS, "Packages that the test command needs."),
    *RECIPE_KEYS,
)

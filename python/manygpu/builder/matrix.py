"""The matrix: what `[tool.manygpu]` in a project's pyproject.toml says to build."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import Any

from manygpu._toml import tomllib
from manygpu.arch import Target, parse_targets
from manygpu.arch.requirements import check_buildable, check_runtime, check_together
from manygpu.arch.versions import parse_version
from manygpu.errors import BadInputError
from manygpu.toolchains.pins import Toolchain, toolchain_from_setting

_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD"}
# A library's name becomes part of file and folder names, beside those of these two.
_LIBRARY_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_RESERVED_NAMES = ("cpu", "emulator")
_RUNTIME_VERSION = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}")


@dataclass(frozen=True)
class Library:
    name: str
    vendor: str
    toolchain: Toolchain
    targets: tuple[Target, ...]
    min_runtime: str | None
    release_only: bool = False


@dataclass(frozen=True)
class Matrix:
    smoke: str | None
    libraries: tuple[Library, ...]

    def of_vendor(self, vendor: str) -> Matrix:
        libraries = tuple(library for library in self.libraries if library.vendor == vendor)
        if not libraries:
            raise BadInputError(
                f"there is no {_VENDORS[vendor]} library to build; "
                "add one under [tool.manygpu.libraries], or build the other vendor's targets"
            )
        return replace(self, libraries=libraries)

    def library_named(self, name: str) -> Library:
        for library in self.libraries:
            if library.name == name:
                return library
        names = ", ".join(library.name for library in self.libraries)
        raise BadInputError(f"there is no library {name!r} to build; choose one of {names}")

    def narrowed(self, targets: str | Iterable[str | Target]) -> Matrix:
        """Only these targets. One that no library lists joins the first that can build it."""
        wanted = parse_targets(targets)
        chosen = {
            library.name: [target for target in library.targets if target in wanted]
            for library in self.libraries
        }
        for target in wanted:
            if not any(target in library.targets for library in self.libraries):
                chosen[self._home_for(target, chosen).name].append(target)
        libraries = (replace(each, targets=tuple(chosen[each.name])) for each in self.libraries)
        return replace(self, libraries=tuple(library for library in libraries if library.targets))

    def _home_for(self, target: Target, chosen: dict[str, list[Target]]) -> Library:
        check_buildable(target)
        refusals = []
        with _located(str(target)):
            candidates = self.of_vendor(target.vendor).libraries
        for library in candidates:
            try:
                _check_library(replace(library, targets=(*chosen[library.name], target)))
            except BadInputError as error:
                refusals.append(f"library {library.name}: {error}")
            else:
                return library
        raise BadInputError("\n".join(refusals))


def load_matrix(project_dir: str | Path, *, release: bool = False) -> Matrix:
    """A release has the release-only libraries too. They are checked either way."""
    path = Path(project_dir, "pyproject.toml")
    settings = _our_settings(path)
    with _located(f"{path}, [tool.manygpu]"):
        table = _table(settings, required=["libraries"], optional=["smoke"])
        smoke = _smoke(table.get("smoke"))
        if not isinstance(table["libraries"], dict) or not table["libraries"]:
            raise BadInputError(
                f"libraries is {table['libraries']!r}; "
                "write one table for each, such as [tool.manygpu.libraries.rocm]"
            )
        _check_distinct(table["libraries"])
    libraries = []
    for name, settings in table["libraries"].items():
        with _located(f"{path}, [tool.manygpu.libraries.{name}]"):
            libraries.append(_library(name, settings))
    if all(library.release_only for library in libraries):
        raise BadInputError(
            f"{path} has only release-only libraries, so a plain build would be empty; "
            "remove release-only from one"
        )
    return Matrix(smoke, tuple(each for each in libraries if release or not each.release_only))


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"{where}: {error}") from None


def _our_settings(path: Path) -> object:
    tools = read_toml(path).get("tool")
    tools = tools if isinstance(tools, dict) else {}
    for name, settings in tools.items():
        # TOML would take a misspelt heading for another tool's, and its library would go unbuilt.
        is_close = name != "manygpu" and get_close_matches(name.lower(), ["manygpu"], cutoff=0.8)
        if is_close and isinstance(settings, dict) and settings.keys() & {"libraries", "smoke"}:
            raise BadInputError(f"{path} has [tool.{name}]; did you mean [tool.manygpu]?")
    if "manygpu" not in tools:
        raise BadInputError(
            f"{path} has no [tool.manygpu] table; add one, as docs/matrix.md describes"
        )
    return tools["manygpu"]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInputError(
            f"cannot read {path} ({error.strerror}); run this in a project that has a matrix"
        ) from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"{path} is not valid TOML: {error}") from None


def _table(value: object, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
    keys = [*required, *optional]
    if not isinstance(value, dict):
        raise BadInputError(f"{value!r} is not a table; write one with the keys {', '.join(keys)}")
    for key in value:
        if key not in keys:
            close = get_close_matches(key.lower(), keys, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
            raise BadInputError(f"unknown key {key!r}; {advice}")
    for key in required:
        if key not in value:
            raise BadInputError(f"the key {key!r} is missing; add it")
    return value


def _smoke(value: object) -> str | None:
    if value is None or (isinstance(value, str) and all(map(str.isidentifier, value.split(".")))):
        return value
    raise BadInputError(f'smoke is {value!r}, not a module name; write one like "package.cases"')


def _check_distinct(names: Iterable[str]) -> None:
    for first, second in combinations(names, 2):
        if first.lower() == second.lower():
            raise BadInputError(
                f"the libraries {first} and {second} differ only in case; rename one"
            )


def _library(name: str, settings: object) -> Library:
    if not _LIBRARY_NAME.fullmatch(name):
        raise BadInputError(
            f"{name!r} cannot name a library; "
            "use a letter, then up to 63 letters, digits, hyphens and underscores"
        )
    if name in _RESERVED_NAMES:
        raise BadInputError(f"{name!r} is reserved for a host library; choose another name")
    table = _table(
        settings, required=["toolchain", "targets"], optional=["min-runtime", "release-only"]
    )
    targets = _targets(table["targets"])
    vendor = targets[0].vendor
    toolchain = toolchain_from_setting(table["toolchain"], vendor)
    min_runtime = _min_runtime(table.get("min-runtime"))
    if not isinstance(release_only := table.get("release-only", False), bool):
        raise BadInputError(
            f"release-only is {release_only!r}; write true or false, with no quotes"
        )
    library = Library(name, vendor, toolchain, targets, min_runtime, release_only)
    _check_library(library)
    return library


def _targets(value: object) -> tuple[Target, ...]:
    items: list[Any] = value if isinstance(value, list) else [value]
    for item in items:
        if not isinstance(item, str):
            raise BadInputError(
                f'targets has {item!r}, which is not text; put each in quotes: ["8.0", "sm_90a"]'
            )
    return tuple(parse_targets(items))


def _min_runtime(value: object) -> str | None:
    if value is None or (isinstance(value, str) and _RUNTIME_VERSION.fullmatch(value)):
        return value
    raise BadInputError(
        f'min-runtime is {value!r}; write a ROCm or CUDA version in quotes, like "6.4" or "13.0"'
    )


def _check_library(library: Library) -> None:
    toolchain = library.toolchain
    for target in library.targets:
        if target.vendor != library.vendor:
            raise BadInputError(
                f"{library.targets[0]} and {target} are for different vendors; "
                "give each vendor its own library"
            )
    if toolchain.vendor != library.vendor:
        raise BadInputError(
            f"{toolchain} cannot build {_VENDORS[library.vendor]} targets such as "
            f"{library.targets[0]}; choose that vendor's toolchain"
        )
    for target in library.targets:
        check_buildable(target, cuda=toolchain.cuda, clang=toolchain.clang)
        if library.min_runtime:
            check_runtime(target, parse_version(library.min_runtime), cuda=toolchain.cuda)
    check_together(library.targets)

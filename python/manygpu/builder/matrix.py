"""The matrix: what `[tool.manygpu]` in a project's pyproject.toml says to build."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from manygpu._toml import tomllib
from manygpu.arch import Target, parse_targets
from manygpu.arch.requirements import check_buildable, check_runtime, check_together
from manygpu.arch.versions import parse_version
from manygpu.builder.keys import located, read_table
from manygpu.builder.settings import LIBRARY_KEYS, MATRIX_KEYS
from manygpu.errors import BadInputError
from manygpu.toolchains.pins import Toolchain, preferred_toolchains, toolchain_from_setting
from manygpu.toolchains.processors import X86_64

_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD"}
_KEY_NAMES = {key.name for key in (*MATRIX_KEYS, *LIBRARY_KEYS)}
PLATFORM_NAMES = {"nvidia": "cuda", "amd": "rocm"}


@dataclass(frozen=True)
class Recipe:
    """How a project's own build is run."""

    environment: tuple[tuple[str, str], ...] = ()
    config_settings: tuple[tuple[str, str], ...] = ()
    before_build: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    vendor_libraries: tuple[str, ...] | None = None

    def extended(self, table: Mapping[str, Any]) -> Recipe:
        added = table.get("config-settings", ())
        kept = [pair for pair in self.config_settings if pair[0] not in dict(added)]
        return Recipe(
            (*self.environment, *table.get("environment", ())),
            (*kept, *added),
            (*self.before_build, *filter(None, [table.get("before-build")])),
            (*self.build_requires, *table.get("build-requires", ())),
            table.get("vendor-libraries", self.vendor_libraries),
        )


@dataclass(frozen=True)
class Library:
    name: str
    vendor: str
    toolchain: Toolchain
    targets: tuple[Target, ...]
    min_runtime: str | None
    release_only: bool = False
    names_toolchain: bool = True
    recipe: Recipe = Recipe()

    def usable(self, toolchains: Sequence[Toolchain]) -> list[Library]:
        """This library with each toolchain that can build it. If none can, the first says why."""
        candidates = [replace(self, toolchain=toolchain) for toolchain in toolchains]
        found = []
        for candidate in candidates:
            with suppress(BadInputError):
                _check_library(candidate)
                found.append(candidate)
        if not found:
            _check_library(candidates[0])
        return found

    def with_targets(self, targets: Iterable[Target]) -> Library:
        toolchains = [self.toolchain] if self.names_toolchain else preferred_toolchains(self.vendor)
        return replace(self, targets=tuple(targets)).usable(toolchains)[0]


@dataclass(frozen=True)
class Matrix:
    smoke: str | None = None
    libraries: tuple[Library, ...] = ()
    pythons: tuple[tuple[int, int], ...] = ()
    torches: tuple[str, ...] = ()
    processors: tuple[str, ...] = (X86_64,)
    network: bool = False
    test_command: str | None = None
    test_requires: tuple[str, ...] = ()
    recipe: Recipe = Recipe()  # each library's own starts from this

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
        kept = [each for each in self.libraries if chosen[each.name]]
        return replace(self, libraries=tuple(each.with_targets(chosen[each.name]) for each in kept))

    def with_libraries_for(self, targets: str) -> Matrix:
        """A matrix that lists no library gets one for each vendor among the targets."""
        wanted = parse_targets(targets)
        libraries = (
            _library(PLATFORM_NAMES[vendor], {"targets": own}, self.recipe)
            for vendor in _VENDORS
            if (own := tuple(target for target in wanted if target.vendor == vendor))
        )
        return replace(self, libraries=tuple(libraries))

    def _home_for(self, target: Target, chosen: dict[str, list[Target]]) -> Library:
        check_buildable(target)
        refusals = []
        with located(str(target)):
            candidates = self.of_vendor(target.vendor).libraries
        for library in candidates:
            try:
                library.with_targets([*chosen[library.name], target])
            except BadInputError as error:
                refusals.append(f"library {library.name}: {error}")
            else:
                return library
        raise BadInputError("\n".join(refusals))


def load_matrix(
    project_dir: str | Path,
    *,
    release: bool = False,
    config_file: Path | None = None,
    targets: str | None = None,
) -> Matrix:
    """A release has the release-only libraries too. They are checked either way.

    `targets` stand in for the libraries of a table that has none, or for the whole table.
    """
    path = config_file or Path(project_dir, "pyproject.toml")
    is_optional = targets is not None and config_file is None
    matrix = read_matrix(path, is_optional=is_optional)
    if not matrix.libraries:
        if targets is None:
            raise BadInputError(
                f"{path} names no targets; add a table such as [tool.manygpu.libraries.cuda], "
                "or pass --targets"
            )
        return matrix.with_libraries_for(targets)
    if all(library.release_only for library in matrix.libraries):
        raise BadInputError(
            f"{path} has only release-only libraries, so a plain build would be empty; "
            "remove release-only from one"
        )
    wanted = (library for library in matrix.libraries if release or not library.release_only)
    return replace(matrix, libraries=tuple(wanted))


def read_matrix(path: Path, *, is_optional: bool = False) -> Matrix:
    """The table as it is written, which need not have libraries."""
    document = {} if is_optional and not path.exists() else read_toml(path)
    for heading in _stray_headings(document):
        raise BadInputError(f"{path} has [{heading}]; did you mean a table under [tool.manygpu]?")
    tools = document.get("tool")
    if not (isinstance(tools, dict) and "manygpu" in tools):
        if is_optional:
            return Matrix()
        raise BadInputError(
            f"{path} has no [tool.manygpu] table; add one, as docs/matrix.md describes, "
            "or pass --targets or --config-file"
        )
    with located(f"{path}, [tool.manygpu]"):
        table = read_table(tools["manygpu"], MATRIX_KEYS)
    recipe = Recipe().extended(table)
    libraries = []
    for name, settings in table.get("libraries", {}).items():
        with located(f"{path}, [tool.manygpu.libraries.{name}]"):
            libraries.append(_library(name, read_table(settings, LIBRARY_KEYS), recipe))
    return Matrix(
        smoke=table.get("smoke"),
        libraries=tuple(libraries),
        pythons=table.get("python", ()),
        torches=table.get("torch", ()),
        processors=table.get("archs", (X86_64,)),
        network=table.get("network", False),
        test_command=table.get("test-command"),
        test_requires=table.get("test-requires", ()),
        recipe=recipe,
    )


def _stray_headings(table: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """TOML takes a misspelt heading for another tool's, and its settings would go unread."""
    for entry in table if isinstance(table, list) else [table]:
        if not isinstance(entry, dict) or path == ("tool", "manygpu") or len(path) > 6:
            continue
        inner = [found for key in entry for found in _stray_headings(entry[key], (*path, key))]
        yield from inner
        words = ".".join(path).lower().split(".")
        # Deeper down, the name is that of another tool's dependency or environment.
        names_us = get_close_matches("manygpu", words[:2], cutoff=0.8)
        has_our_keys = names_us and entry.keys() & _KEY_NAMES
        is_near = any(part in word for word in words[:-1] for part in ("librar", "manygpu"))
        is_library = is_near and _has_gpu_targets(entry)
        if not inner and (has_our_keys or is_library):
            yield ".".join(path)


def _has_gpu_targets(table: Mapping[str, Any]) -> bool:
    try:
        return bool(parse_targets(table["targets"]))
    except (KeyError, TypeError, BadInputError):
        return False


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInputError(
            f"cannot read {path} ({error.strerror}); run this in a project that has a matrix, "
            "or name the source and its --targets"
        ) from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"{path} is not valid TOML: {error}") from None


def _library(name: str, table: Mapping[str, Any], recipe: Recipe) -> Library:
    vendor = table["targets"][0].vendor
    is_named = "toolchain" in table
    library = Library(
        name=name,
        vendor=vendor,
        toolchain=(
            toolchain_from_setting(table["toolchain"], vendor)
            if is_named
            else preferred_toolchains(vendor)[0]
        ),
        targets=table["targets"],
        min_runtime=table.get("min-runtime"),
        release_only=table.get("release-only", False),
        names_toolchain=is_named,
        recipe=recipe.extended(table),
    )
    return library.with_targets(library.targets)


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

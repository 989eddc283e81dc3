"""Writes down what a library was meant to hold, from CMake's plan and the compiled objects."""

import json
import os
from pathlib import Path
from typing import Any

from manygpu.binary import read_code
from manygpu.builder.matrix import Library
from manygpu.containers.environment import Environment
from manygpu.errors import BadInputError
from manygpu.records.manifest import Manifest, Source
from manygpu.toolchains.components import component_named
from manygpu.toolchains.pins import Toolchain
from manygpu.toolchains.processors import for_processor

PLAN = "manygpu-library.json"  # written by manygpu_add_library()


def planned_library(build: Path) -> Path:
    if not (build / PLAN).is_file():
        raise BadInputError(
            "CMakeLists.txt adds no GPU library; "
            "call manygpu_add_library() when MANYGPU_LIBRARY is set, as docs/building.md shows"
        )
    return _made_in(build, _read(build, PLAN)["file"])


def describe(library: Library, environment: Environment, project: Path, build: Path) -> Manifest:
    commands = _read(build, "compile_commands.json")
    objects = {command["file"]: command["output"] for command in commands}
    sources = tuple(
        Source(
            path=_portable_name(Path(source["path"]), project),
            requires=tuple(source["requires"].split()),
            targets=tuple(source["targets"].split()),
            kernels=_kernels(_made_in(build, objects[source["path"]])),
        )
        for source in _read(build, PLAN)["sources"]
    )
    return Manifest(
        library=library.name,
        file=planned_library(build).name,
        vendor=library.vendor,
        toolchain=str(library.toolchain),
        min_runtime=library.min_runtime,
        targets=tuple(map(str, library.targets)),
        sources=sources,
        toolchain_hashes={
            library.toolchain.name: _compiler_hashes(library.toolchain, environment),
            "host": _package_hashes(for_processor("host", library.toolchain.processor)),
        },
    )


def _made_in(build: Path, name: str) -> Path:
    """The builder reads these files on the host, and a fetched project chooses their names."""
    if not (build / name).resolve().is_relative_to(build.resolve()):
        raise BadInputError(
            f"CMake puts {name!r} outside its build folder {build}; "
            "leave a GPU library and its objects below CMAKE_BINARY_DIR"
        )
    return build / name


def _read(build: Path, name: str) -> Any:
    try:
        return json.loads(_made_in(build, name).read_bytes())
    except ValueError as error:
        raise BadInputError(f"CMake wrote a {build / name} that is not JSON: {error}") from None


def _compiler_hashes(toolchain: Toolchain, environment: Environment) -> dict[str, str]:
    if toolchain.is_pinned:
        return _package_hashes(toolchain.component)
    return {"image" if toolchain.image else "root": environment.fingerprint}


def _package_hashes(component: str) -> dict[str, str]:
    return {file.name: file.sha256 for file in component_named(component).files}


def _kernels(object_file: Path) -> tuple[str, ...]:
    """Those of any target: the audit then asks for each of them on every target."""
    return tuple(sorted({name for code in read_code(object_file) for name in code.kernels}))


def _portable_name(source: Path, project: Path) -> str:
    return os.path.relpath(source, project) if source.is_relative_to(project) else source.name

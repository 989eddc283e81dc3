"""Compiles one fat library of the matrix.

Nothing can tell every file that a CMake project depends on, so each build starts in an empty folder
and runs CMake and Ninja in full. Only the compiler cache outlives it.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from manygpu.arch.generate import write_tables
from manygpu.arch.requirements import GENERIC_CODE_OBJECT, check_buildable
from manygpu.arch.versions import parse_version
from manygpu.builder.ccache import (
    cache_summary,
    ccache_variables,
    install_launcher,
    launcher_variables,
)
from manygpu.builder.commands import Commands
from manygpu.builder.inputs import LISTING, exact_inputs
from manygpu.builder.manifests import describe, planned_library
from manygpu.builder.matrix import Library, read_toml
from manygpu.builder.parallelism import job_variables
from manygpu.builder.spreading.environment import with_sccache
from manygpu.builder.workspace import Workspace, emptied, source_date_epoch
from manygpu.containers.environment import Environment, Mount
from manygpu.errors import BadInputError
from manygpu.resources import resource_dir
from manygpu.toolchains.components import component_named, recipes
from manygpu.toolchains.processors import for_processor
from manygpu.toolchains.store import unpacked

# Every supported ROCm reads these, and newer formats would bring nothing that we use.
_CODE_OBJECT = 5
_BUNDLE, _BUNDLE_CLANG, _BUNDLE_RUNTIME = 2, 19, (6, 2)
_STATS_LOG = "ccache.log"
_WANTS_ROCM_HEADERS = "manygpu-wants-rocm-headers"  # CMake writes it if a source uses CUB or Thrust


@dataclass(frozen=True)
class BuiltLibrary:
    file: Path
    manifest: Path
    find_inputs: Callable[[], set[Path]] = field(default=set, compare=False, repr=False)


def build_libraries(workspace: Workspace, libraries: Iterable[Library]) -> list[BuiltLibrary]:
    # All toolchains first: a target that the last one refuses is found before anything compiles.
    prepared = [(library, _prepare(workspace, library)) for library in libraries]
    return [_build(workspace, library, environment) for library, environment in prepared]


def build_folder(workspace: Workspace, library: Library) -> Path:
    return workspace.folder / for_processor("libraries", library.toolchain.processor) / library.name


def gather(libraries: Iterable[BuiltLibrary], folder: Path) -> None:
    """Lay the libraries out as manygpu_install_libraries() reads them."""
    emptied(folder)
    for library in libraries:
        shutil.copy(library.file, folder)
        shutil.copy(library.manifest, folder)


def _prepare(workspace: Workspace, library: Library) -> Environment:
    environment = workspace.engine.prepare(library.toolchain, workspace.progress)
    for target in library.targets:
        try:
            check_buildable(target, cuda=environment.cuda_version, clang=environment.clang_major)
        except BadInputError as error:
            raise BadInputError(f"library {library.name}, {library.toolchain}: {error}") from None
    return environment


def _build(workspace: Workspace, library: Library, environment: Environment) -> BuiltLibrary:
    subject = for_processor(library.name, library.toolchain.processor)
    workspace.progress(f"{subject}: compiling for {' '.join(map(str, library.targets))}")
    build = emptied(build_folder(workspace, library))
    write_tables(build / "tables", library.targets, cuda=environment.cuda_version)
    configure = _configure_command(workspace, library, environment, build)
    commands = _commands(workspace, library, environment, build)
    commands.log.unlink(missing_ok=True)
    commands.run("configure", configure)
    if headers := _wanted_headers(workspace, library, build):
        commands = _commands(workspace, library, environment, build, [headers])
        commands.run("configure", [*configure, f"-DMANYGPU_ROCM_HEADERS={headers}"])
    planned_library(build)
    with_sccache(commands, workspace, library).run("compile", ["cmake", "--build", str(build)])
    workspace.progress(f"{subject}: {cache_summary(build / _STATS_LOG)}")

    manifest = describe(library, environment, workspace.project, build)
    path = build / manifest.file_name
    path.unlink(missing_ok=True)  # a fetched project could have left a link there
    path.write_text(manifest.to_json())
    find_inputs = partial(exact_inputs, workspace, commands, build)
    return BuiltLibrary(planned_library(build), path, find_inputs)


def _settings(library: Library, environment: Environment) -> list[str]:
    settings: dict[str, object] = {"MANYGPU_LIBRARY": library.name, "CMAKE_BUILD_TYPE": "Release"}
    if library.vendor == "amd":
        has_generic = any(target.is_generic for target in library.targets)
        settings["MANYGPU_CODE_OBJECT_VERSION"] = (
            GENERIC_CODE_OBJECT if has_generic else _CODE_OBJECT
        )
        is_read = not library.min_runtime or parse_version(library.min_runtime) >= _BUNDLE_RUNTIME
        if is_read and (environment.clang_major or 0) >= _BUNDLE_CLANG:
            settings["MANYGPU_BUNDLE_VERSION"] = _BUNDLE
    return [f"-D{name}={value}" for name, value in settings.items()]


def _project_settings(project: Path) -> list[str]:
    """scikit-build-core sets these for the wheel, and many a project() call reads them."""
    table = read_toml(project / "pyproject.toml").get("project")
    if not isinstance(table, dict):
        return []
    name = re.sub(r"[-.]", "_", str(table.get("name", "")))
    release = re.match(r"\d+(\.\d+){0,3}", str(table.get("version", "")))
    version = release[0] if release else "0"  # a dynamic one is known only to the wheel's build
    return [f"-DSKBUILD_PROJECT_NAME={name}", f"-DSKBUILD_PROJECT_VERSION={version}"]


def _configure_command(
    workspace: Workspace, library: Library, environment: Environment, build: Path
) -> list[str]:
    launcher = install_launcher(build)
    return [
        *("cmake", "-S", str(workspace.project), "-B", str(build)),
        *("-GNinja", "--no-warn-unused-cli"),
        f"-DCMAKE_MODULE_PATH={resource_dir('cmake')}",
        f"-DMANYGPU_HEADERS={resource_dir('include')}",
        f"-DMANYGPU_TABLES={build / 'tables'}",
        *(f"-DCMAKE_{name}_COMPILER_LAUNCHER={launcher}" for name in ("C", "CXX", "CUDA", "HIP")),
        *_settings(library, environment),
        *_project_settings(workspace.project),
        *environment.cmake_arguments,
    ]


def _wanted_headers(workspace: Workspace, library: Library, build: Path) -> Path | None:
    """ROCm's library headers are a large download, which only a project that uses them makes."""
    name = f"{library.toolchain.name}-headers"
    if (build / _WANTS_ROCM_HEADERS).exists() and library.toolchain.is_pinned and name in recipes():
        return unpacked(component_named(name), workspace.progress) / "usr/include"
    return None


def _commands(
    workspace: Workspace,
    library: Library,
    environment: Environment,
    build: Path,
    headers: Sequence[Path] = (),
) -> Commands:
    cache = workspace.compiler_cache
    read = [workspace.project, *headers]
    shipped = resource_dir("cmake"), resource_dir("include")
    read += [path for path in shipped if not path.is_relative_to(workspace.project)]
    return Commands(
        for_processor(library.name, library.toolchain.processor),
        environment,
        build.with_name(f"{build.name}.log"),  # where the build itself cannot replace it
        workspace.progress,
        mounts=[*map(Mount, read), Mount(build, writable=True), Mount(cache, writable=True)],
        env={
            **ccache_variables(cache, workspace.project, environment.identity),
            **launcher_variables([*_toolkit_folders(environment), *headers]),
            **({} if workspace.engine.is_container else LISTING),
            **job_variables(workspace.jobs),
            "CCACHE_STATSLOG": str(build / _STATS_LOG),
            "SOURCE_DATE_EPOCH": source_date_epoch(),
        },
        cwd=build,
    )


def _toolkit_folders(environment: Environment) -> list[Path]:
    settings = dict(word.partition("=")[::2] for word in environment.cmake_arguments)
    nvcc = settings.get("-DCMAKE_CUDA_COMPILER")
    root = Path(nvcc).parents[1] if nvcc else Path(settings["-DCMAKE_HIP_COMPILER_ROCM_ROOT"])
    return [root / "include", root / "targets"]

"""A project on manygpu's CMake functions. All its libraries go into one wheel, with manifests."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from manygpu.builder.commands import Commands, Host
from manygpu.builder.cross import explaining_failures
from manygpu.builder.emulated_python import EmulatedPython
from manygpu.builder.fetching import Source
from manygpu.builder.fetching.trees import read_text, remove_links_out_of
from manygpu.builder.inputs import remember_outside
from manygpu.builder.interpreters import CALLER, Wheel, host_python, wanted_pythons
from manygpu.builder.jobs import Built, Installed, Job
from manygpu.builder.libraries import BuiltLibrary, build_folder, build_libraries
from manygpu.builder.listings import preparing_listings
from manygpu.builder.matrix import Library, Recipe
from manygpu.builder.parts import read_parts, sources_of, write_part
from manygpu.builder.projects.project import Project
from manygpu.builder.relabel import relabel
from manygpu.builder.sandbox.building import Request, repair, run_backend
from manygpu.builder.sandbox.engine import IsolatingEngine
from manygpu.builder.sandbox.installing import install_in_sandbox
from manygpu.builder.sandbox.sandbox import Sandbox
from manygpu.builder.sandbox.stubs import DEBIAN_LIBRARIES, stand_ins
from manygpu.builder.snapshot import WORKSPACE, Snapshot
from manygpu.builder.staging import (
    BACKEND_BUILD,
    add_builder_files,
    backend_settings,
    build_requirements,
    stage,
)
from manygpu.builder.variants import choose_variant
from manygpu.builder.venvs import ensure_venv
from manygpu.builder.wheels import build_wheel
from manygpu.builder.workspace import Workspace, emptied, open_workspace
from manygpu.checks.audit import AuditRow
from manygpu.checks.instructions.declarations import FILE_NAME
from manygpu.containers.gpus import has_gpu_for
from manygpu.errors import BadInputError
from manygpu.records.manifest import manifests_by_library
from manygpu.records.report import Report
from manygpu.smoke.dependencies import worker_requirements
from manygpu.toolchains.processors import X86_64

_CALL = re.compile(r"^[^#\n]*\b(include\s*\([^)]*\bManygpu\b|manygpu_add_\w+\s*\()", re.M | re.I)
_HIP_RUNTIME = "rocm-7.2-runtime"
_MACHINE_LIBRARIES = ("libcuda.so*", "libnvidia-*", "libamdhip64*")


def uses_our_functions(source: Source) -> bool:
    top = source.project / "CMakeLists.txt"
    if _CALL.search(read_text(top)):
        return True
    return top.is_file() and any(
        _CALL.search(read_text(source.root / name))
        for name in source.files
        if name.name == top.name or name.suffix == ".cmake"
    )


class CMakeProject(Project):
    def jobs(self) -> list[Job]:
        matrix = self.matrix
        if matrix.torches or any(library.recipe != Recipe() for library in matrix.libraries):
            raise BadInputError(
                "torch, environment, config-settings, before-build, build-requires and "
                "vendor-libraries are not for a project that uses manygpu's CMake functions; "
                "use its CMakeLists.txt, [tool.scikit-build] or [tool.cibuildwheel]"
            )
        options, project = self.options, self.source.project
        build_requirements(project)
        processors = self._processors()
        self._variants = {
            each: choose_variant(matrix, options.targets, release=options.release, processor=each)
            for each in processors
        }
        if self.source.is_fetched and options.engine != "local" and processors != (X86_64,):
            raise BadInputError(
                f"cannot cross-build a fetched project for {processors[-1]}, as its code "
                "would run on this host, under qemu; if you trust it, check it out and name its "
                f"folder, or else build with --archs {X86_64}"
            )
        self._pythons = wanted_pythons(project, matrix.pythons, is_release=options.release)
        jobs = [
            Job(variant.name, variant.matrix, self._pythons[0], processor=processor)
            for processor, variant in self._variants.items()
        ]
        self._parts: dict[str, list[BuiltLibrary]] = {}
        if options.parts:
            sources = sources_of(self.source, project, options.parts)
            for job in jobs:
                if options.only in (None, job.name):
                    self._parts[job.name] = read_parts(job.matrix.libraries, sources, options.parts)
        return jobs

    def sources_digest(self) -> str:
        source = self.source
        return (
            source.digest if source.is_fetched else Snapshot.of(source.root, source.output).digest()
        )

    def open_workspace(self) -> AbstractContextManager[Workspace]:
        source, options = self.source, self.options
        if not source.is_fetched:
            folder = source.project / WORKSPACE
            return open_workspace(source.project, folder, options.engine, options.progress)
        project = self._copy_to(source.work / "source")
        return open_workspace(
            project,
            project / WORKSPACE,
            options.engine,
            options.progress,
            is_fetched=True,
            compiler_cache=source.work / "ccache",
        )

    def build(self, job: Job, workspace: Workspace) -> Built:
        kept = {library.name for library in job.matrix.libraries}
        for name in (library.name for library in self._asked() if library.name not in kept):
            workspace.progress(f"{name}: left out, as ROCm has no {job.processor} runtime")
        with explaining_failures(job.processor):
            return self._build(job, workspace)

    def _build(self, job: Job, workspace: Workspace) -> Built:
        variant = self._variants[job.processor]
        libraries = self._parts.get(job.name) or build_libraries(
            self._isolated(workspace), job.matrix.libraries
        )
        if self.source.is_fetched and workspace.engine.is_container:
            return self._pack_in_sandbox(job, workspace, libraries)
        snapshot = Snapshot.of(workspace.project, self.source.output)
        tree = stage(snapshot, libraries, workspace.folder / "source")
        has_checks = any(name.name == FILE_NAME for name in snapshot.entries)
        with preparing_listings(libraries if has_checks else (), workspace.progress):
            wheels = self._wheels(partial(build_wheel, workspace, variant, tree))
        outside = None
        if not workspace.engine.is_container:
            builds = [build_folder(workspace, library) for library in job.matrix.libraries]
            outside = remember_outside(workspace, [*builds, workspace.project / BACKEND_BUILD])
        return Built(
            wheels,
            variant.report_name,
            install=partial(_install_on_host, job, workspace),
            identity=Host.identity,
            facts={"outside_sources": outside} if outside else {},
            checks=tree.folder,
        )

    def describe(self, job: Job, wheel: Path, rows: Sequence[AuditRow]) -> Report:
        return Report.of_wheel(wheel)

    def build_part(self, name: str, folder: Path) -> list[Path]:
        """Compile one library into `folder` for each processor, and return the parts' records."""
        first, *others = self.jobs()
        libraries = [first.matrix.library_named(name)]
        libraries += [each for job in others for each in job.matrix.libraries if each.name == name]
        records = []
        with self.open_workspace() as workspace:
            sources = sources_of(self.source, workspace.project, folder)
            for library in libraries:
                with explaining_failures(library.toolchain.processor):
                    [built] = build_libraries(self._isolated(workspace), [library])
                records.append(write_part(library, built, sources, folder))
        return records

    def _asked(self) -> Sequence[Library]:
        targets = self.options.targets
        return (self.matrix if targets is None else self.matrix.narrowed(targets)).libraries

    def _processors(self) -> tuple[str, ...]:
        """A matrix that has both processors must not stop a build of its AMD targets."""
        first, *others = processors = self.matrix.processors
        if self.options.processors or any(each.vendor != "amd" for each in self._asked()):
            return processors
        for other in others:
            self.options.progress(f"{other}: left out, as ROCm has no {other} runtime")
        return (first,)

    def _wheels(self, build: Callable[[tuple[int, int]], Wheel]) -> list[Wheel]:
        wheels: list[Wheel] = []
        for python in self._pythons:
            if not any(wheel.fits(python) for wheel in wheels):
                wheels.append(build(python))
        return wheels

    def _copy_to(self, folder: Path) -> Path:
        """A copy of a fetched project in which no link can lead the host elsewhere."""
        project = self.source.copy_to(folder)
        remove_links_out_of(folder)
        if (build := project / WORKSPACE.parent).is_symlink():
            build.unlink()
        emptied(project / WORKSPACE)
        return project

    def _isolated(self, workspace: Workspace) -> Workspace:
        if not self.source.is_fetched:
            return workspace
        engine = IsolatingEngine(workspace.engine, network=self.matrix.network)
        return replace(workspace, engine=engine)

    def _pack_in_sandbox(
        self, job: Job, workspace: Workspace, libraries: Sequence[BuiltLibrary]
    ) -> Built:
        """cibuildwheel trusts the project, so the sandbox stands in for it."""
        sandboxes: dict[tuple[int, int], Sandbox] = {}

        def pack(python: tuple[int, int]) -> Wheel:
            name = "cp{}{}".format(*python)
            sandboxes[python] = Sandbox.plan(name, workspace, job.matrix.libraries[0], python, ())
            return Wheel(self._pack(sandboxes[python], libraries), python)

        wheels = self._wheels(pack)
        return Built(
            wheels,
            self._variants[X86_64].report_name,
            install=lambda wheel, more: _install_isolated(
                job, sandboxes[wheel.python], wheel, more
            ),
            identity=sandboxes[job.python].environment.identity,
            checks=workspace.project,
        )

    def _pack(self, sandbox: Sandbox, libraries: Sequence[BuiltLibrary]) -> Path:
        def copy_with_libraries(place: Path) -> Path:
            project = self._copy_to(place)
            add_builder_files(project, libraries)
            return project

        folder = emptied(sandbox.folder) / "build"
        settings = backend_settings(folder / "source" / self.source.subdirectory)
        request = Request(
            copy_with_libraries,
            self.source.digest,
            build_requirements(sandbox.workspace.project),
            Recipe(config_settings=tuple(settings.items())),
            self.matrix.network,
        )
        sandbox.assemble(network=self.matrix.network)
        repaired, _ = repair(sandbox, run_backend(sandbox, request, folder), folder)
        wheel = Path(shutil.move(repaired, emptied(sandbox.folder / "wheel")))
        _require_sources_inside(wheel)
        label = self._variants[X86_64].label
        return relabel(wheel, local_version=label) if label else wheel


def _require_sources_inside(wheel: Path) -> None:
    """The host reads the checks.toml beside each source that a manifest names."""
    for manifest in manifests_by_library(wheel).values():
        for path in (Path(source.path) for source in manifest.sources):
            if path.is_absolute() or ".." in path.parts:
                raise BadInputError(
                    f"{manifest.file_name} names the source {str(path)!r}, outside the project"
                )


def _install_on_host(
    job: Job, workspace: Workspace, wheel: Wheel, requirements: Sequence[str]
) -> Installed:
    progress = workspace.progress
    base = (
        host_python(CALLER if wheel.fits_caller else wheel.python, progress)
        if job.processor == X86_64
        else EmulatedPython(wheel.python, job.processor, progress)
    )
    folder = wheel.path.parent.with_suffix(".venv")
    for_cases = worker_requirements(same_python=wheel.fits_caller) if job.matrix.smoke else ()
    python = ensure_venv(folder, base, [*for_cases, *requirements], progress, wheel=wheel.path)
    commands = Commands(wheel.path.name, Host(), wheel.path.with_name("proof.log"), progress)
    return Installed(
        python,
        next(folder.glob("lib/python*/site-packages")),
        lambda _: commands,
        runtimes=_runtimes(job, workspace),
        machine_libraries=_MACHINE_LIBRARIES,
        processor=job.processor,
    )


def _install_isolated(
    job: Job, sandbox: Sandbox, wheel: Wheel, requirements: Sequence[str]
) -> Installed:
    for_cases = worker_requirements(same_python=False) if job.matrix.smoke else ()
    # The sandbox is given the GPUs of its library's vendor, which an engine refuses if it has none.
    runnable = [each for each in job.matrix.libraries if any(map(has_gpu_for, each.targets))]
    installed = install_in_sandbox(
        replace(sandbox, library=runnable[0]) if runnable else sandbox,
        wheel.path,
        [*for_cases, *requirements],
        network=job.matrix.network,
    )
    return replace(
        installed,
        commands=lambda purpose: installed.commands(
            "tests without GPUs" if purpose == "tests on GPUs" and not runnable else purpose
        ),
        runtimes=_runtimes(job, sandbox.workspace),
        machine_libraries=_MACHINE_LIBRARIES,
    )


def _runtimes(job: Job, workspace: Workspace) -> list[Path]:
    """A ROCm library may leave its HIP calls for the runtime that the process already has."""
    if all(library.vendor != "amd" for library in job.matrix.libraries):
        return []
    folder = stand_ins(_HIP_RUNTIME, workspace.progress) / DEBIAN_LIBRARIES
    return [path for path in folder.glob("libamdhip64.so.*") if not path.is_symlink()]

"""The one way through: source and matrix, jobs, build, proof, output folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from manygpu.builder.fetching import open_source
from manygpu.builder.jobs import Job
from manygpu.builder.matrix import Matrix, load_matrix
from manygpu.builder.projects import Options, Project, project_of
from manygpu.builder.projects.cmake import CMakeProject
from manygpu.builder.proof import Proof, prove
from manygpu.builder.publish import publish
from manygpu.builder.spreading.settings import sccache_settings
from manygpu.errors import BadInputError, CannotRunError, ManygpuError
from manygpu.interrupts import interruptible
from manygpu.toolchains.store import require_supported_host

_BUILD_EXTRA = ("abi3audit", "auditwheel", "installer", "wheel")


@dataclass(frozen=True)
class Build:
    wheels: list[Path]
    report_path: Path
    proof: Proof


def build(
    source: str, output: Path, options: Options, on_failure: Callable[[Job, ManygpuError], None]
) -> list[Build]:
    """Run every job. One that fails goes to `on_failure`, and the others go on."""
    output = output.resolve()
    with _project(source, output, options) as project:
        jobs = _chosen(project.jobs(), options.only)
        if missing := [name for name in _BUILD_EXTRA if find_spec(name) is None]:
            raise CannotRunError(
                f"building needs {', '.join(missing)}; install manygpu with its build extra"
            )
        if output.exists() and not output.is_dir():
            raise BadInputError(f"the output folder {output} is a file; name another")
        sources = project.sources_digest()  # now, as an edit during the build is not in the wheel
        builds = {}
        with project.open_workspace() as workspace:
            for job in jobs:
                try:
                    built = project.build(job, workspace)
                    proof = prove(workspace, project, job, built)
                    proof.report.document["sources"] = sources
                    path = output / built.report_name
                    wheels = [wheel.path for wheel in built.wheels]
                    wheels = publish(wheels, proof.report, path, options.progress)
                    builds[path] = Build(wheels, path, proof)
                except ManygpuError as error:
                    on_failure(job, error)
        return list(builds.values())


def job_names(source: str, output: Path, options: Options) -> list[str]:
    with _project(source, output.resolve(), options) as project:
        return [job.name for job in _chosen(project.jobs(), options.only)]


def _chosen(jobs: list[Job], only: str | None) -> list[Job]:
    if chosen := [job for job in jobs if only in (None, job.name)]:
        return chosen
    names = ", ".join(job.name for job in jobs)
    raise BadInputError(f"there is no job {only!r}; choose one of {names}")


def build_part(source: str, name: str, output: Path, options: Options) -> list[Path]:
    """Compile one library, release-only or not, into `output`. Return each processor's record."""
    with _project(source, output.resolve().parent, replace(options, release=True)) as project:
        if not isinstance(project, CMakeProject):
            raise BadInputError("--part is for projects that use manygpu's CMake functions")
        return project.build_part(name, output)


@contextmanager
def _project(text: str, output: Path, options: Options) -> Iterator[Project]:
    require_supported_host()
    sccache_settings()  # a mistake in them is reported before anything is fetched
    with interruptible(), open_source(text, output, options.progress) as source:
        matrix = load_matrix(
            source.project,
            release=options.release,
            config_file=options.config_file,
            targets=options.targets,
        )
        matrix = replace(
            matrix,
            pythons=options.pythons or matrix.pythons,
            torches=options.torches or matrix.torches,
            processors=options.processors or matrix.processors,
        )
        if source.is_fetched and options.engine != "local":
            _require_isolated_toolchains(matrix, is_users=options.config_file is not None)
        yield project_of(source, matrix, options)


def _require_isolated_toolchains(matrix: Matrix, *, is_users: bool) -> None:
    for library in matrix.libraries:
        if library.toolchain.root:
            raise BadInputError(
                f"library {library.name} has a toolkit on this host, where a fetched project "
                "runs only with --engine local; pass that if you trust it"
            )
        if library.toolchain.image and not is_users:
            raise BadInputError(
                f"the fetched project names the image {library.toolchain}, which would be pulled "
                "and started; if you trust it, copy the project's table to a --config-file"
            )

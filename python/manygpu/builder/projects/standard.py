"""A project with any standard build back end. Each library of the matrix is a wheel of its own."""

import re
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from packaging.version import Version

from manygpu.binary.wheel import Wheel as WheelArchive
from manygpu.builder.commands import first_error
from manygpu.builder.interpreters import CALLER, Wheel, wanted_pythons
from manygpu.builder.jobs import Built, Job
from manygpu.builder.matrix import Library
from manygpu.builder.projects.project import Project
from manygpu.builder.relabel import relabel
from manygpu.builder.sandbox.building import Request, plain_request, repair, run_backend
from manygpu.builder.sandbox.installing import install_in_sandbox
from manygpu.builder.sandbox.kit import Supplier
from manygpu.builder.sandbox.mentions import Mentions
from manygpu.builder.sandbox.sandbox import Sandbox
from manygpu.builder.sandbox.torches import Torch
from manygpu.builder.stamps import Stamp, digest, tool_digest
from manygpu.builder.workspace import Workspace, emptied, open_workspace, source_date_epoch
from manygpu.checks.audit import AuditRow
from manygpu.errors import BadInputError, CheckFailedError
from manygpu.records.report import SCHEMA, Report, member_sha256, sha256
from manygpu.toolchains.processors import X86_64
from manygpu.wording import in_order, some


@dataclass(frozen=True)
class Made:
    """A finished wheel, as its stamp remembers it."""

    path: str
    oldest: list[str]  # pins of the oldest packages that its added requirements admit
    fits_later_torches: bool = False


class StandardProject(Project):
    def jobs(self) -> list[Job]:
        if self.matrix.smoke or self.options.parts:
            raise BadInputError(
                "smoke, --part and --merge are for projects that use manygpu's CMake functions; "
                "test this one with test-command"
            )
        if others := [each for each in self.matrix.processors if each != X86_64]:
            raise BadInputError(
                f"cannot cross-build this project for {others[0]}: only a project that uses "
                "manygpu's CMake functions can be, as any other's build takes its compilers and "
                f"libraries from the machine that runs it; build with --archs {X86_64}"
            )
        self._made: list[tuple[Job, Sandbox, Made]] = []
        self._mentions = Mentions(self.source)
        admitted = wanted_pythons(self.source.project, self.matrix.pythons, is_release=False)
        default = CALLER if CALLER in admitted else admitted[0]
        targets = self.options.targets
        matrix = self.matrix if targets is None else self.matrix.narrowed(targets)
        return [
            Job(
                "{}-cp{}{}".format(library.name, *python) + (f"-torch{torch}" if torch else ""),
                replace(matrix, libraries=(library,)),
                python,
                torch,
            )
            for library in matrix.libraries
            for torch in matrix.torches or (None,)
            for python in matrix.pythons or (default,)
        ]

    def open_workspace(self) -> AbstractContextManager[Workspace]:
        source, options = self.source, self.options
        return open_workspace(
            source.work,
            source.work / "jobs",
            options.engine,
            options.progress,
            is_fetched=source.is_fetched,
            compiler_cache=source.work / "ccache",
        )

    def build(self, job: Job, workspace: Workspace) -> Built:
        library, torch = self.library_and_torch(job, workspace)
        wanted = library.recipe.vendor_libraries
        if wanted is None:
            wanted = tuple(self._mentions.libraries(library.vendor))
        sandbox = Sandbox.plan(job.name, workspace, library, job.python, wanted, torch)
        oldest = max(self._mentions.oldest_standard(), torch.oldest_standard() if torch else 0)
        sandbox = replace(sandbox, oldest_standard=oldest)
        made = self._earlier_wheel(job, sandbox) or self._make(job, sandbox)
        self._made.append((job, sandbox, made))
        wheel = Wheel(Path(made.path), job.python)
        return Built(
            [wheel],
            wheel.path.stem + ".report.json",
            install=lambda wheel, more: install_in_sandbox(
                sandbox, wheel.path, more, prefer=made.oldest, network=job.matrix.network
            ),
            identity=digest(sandbox.environment.identity, job.python, torch),
            facts={
                "jobs": [_facts(j, s) for j, s, each in self._made if each.path == made.path],
                "settings": digest(library.recipe),
            },
        )

    def describe(self, job: Job, wheel: Path, rows: Sequence[AuditRow]) -> Report:
        declared = {str(target) for target in job.matrix.libraries[0].targets}
        rows = [row for row in rows if row.kernels]
        if extra := [row for row in rows if row.target not in declared]:
            raise CheckFailedError(
                f"{wheel} has code for {', '.join(in_order(row.target for row in extra))}, which "
                f"the matrix does not declare, in {some({row.path for row in extra})}; the project "
                "ships or links prebuilt GPU code, or compiles a file for one GPU of its own choice"
            )
        with zipfile.ZipFile(wheel) as archive:
            hashes = {row.path: member_sha256(archive, row.path) for row in rows}
        return Report(
            {
                "schema": SCHEMA,
                "wheel": {"name": wheel.name, "sha256": sha256(wheel)},
                "libraries": [{"name": name, "sha256": value} for name, value in hashes.items()],
                "targets": [
                    {"library": row.path, "target": row.target, "evidence": "compiled"}
                    for row in rows
                ],
            }
        )

    def library_and_torch(self, job: Job, workspace: Workspace) -> tuple[Library, Torch | None]:
        return job.matrix.libraries[0], None

    def request(self, job: Job) -> Request:
        recipe = job.matrix.libraries[0].recipe
        return plain_request(self.source, recipe, network=job.matrix.network)

    def label(self, sandbox: Sandbox, wheel: Path) -> tuple[str, list[str], bool]:
        """The local version, further requirements, and whether later torches fit."""
        return sandbox.kit.channel, [], False

    def serves(self, earlier: Sandbox, made: Made, sandbox: Sandbox) -> bool:
        """Whether a wheel of the same library, for a Python that fits, is this job's too."""
        return True

    def _earlier_wheel(self, job: Job, sandbox: Sandbox) -> Made | None:
        for _, earlier, made in self._made:
            is_same = earlier.library.name == sandbox.library.name
            fits = Wheel(Path(made.path), earlier.python_version).fits(job.python)
            if is_same and fits and self.serves(earlier, made, sandbox):
                sandbox.workspace.progress(f"{job.name}: {Path(made.path).name} serves it too")
                sandbox.assemble(network=False)
                return made
        return None

    def _make(self, job: Job, sandbox: Sandbox) -> Made:
        progress, folder, library = sandbox.workspace.progress, sandbox.folder, sandbox.library
        source, suffix = self.source, self._suffix(job)
        inputs = (source.digest, source.revision(), library, sandbox.torch, sandbox.kit, suffix)
        tool = tool_digest("builder/**/*", "toolchains/packages.*")
        key = digest(inputs, sandbox.environment.identity, tool, source_date_epoch())
        stamp = Stamp(folder / "stamp.json", key)
        if sandbox.sees_only_its_inputs(network=job.matrix.network) and (known := stamp.recall()):
            progress(f"{job.name}: unchanged")
            return Made(**known)

        targets = " ".join(map(str, library.targets))
        progress(f"{job.name}: building for {targets} with {library.toolchain}")
        emptied(folder)
        sandbox.assemble(network=job.matrix.network)
        raw = run_backend(sandbox, self.request(job), folder / "build")
        _require_own_gpu_code(raw, sandbox, self._mentions.switches(library.vendor))
        repaired, suppliers = repair(sandbox, raw, folder / "build")
        label, requirements, fits_later = self.label(sandbox, repaired)
        wheel = relabel(
            Path(shutil.move(repaired, emptied(folder / "wheel"))),
            local_version=label + suffix,
            requires=[*requirements, *map(_requirement, suppliers)],
        )
        shutil.rmtree(folder / "build", ignore_errors=True)
        oldest = [f"{each.package}=={each.version}" for each in suppliers]
        made = Made(str(wheel), oldest, fits_later)
        stamp.remember(asdict(made), [wheel])
        return made

    def _suffix(self, job: Job) -> str:
        """Two libraries of one vendor need two names."""
        [library] = job.matrix.libraries
        twins = [each for each in self.matrix.libraries if each.vendor == library.vendor]
        return "." + re.sub("[_-]", "", library.name.lower()) if len(twins) > 1 else ""


def _facts(job: Job, sandbox: Sandbox) -> dict[str, object]:
    return {
        "name": job.name,
        "python": "{}.{}".format(*job.python),
        "torch": str(sandbox.torch.version) if sandbox.torch else None,
        "toolchain": str(sandbox.library.toolchain),
    }


def _requirement(supplier: Supplier) -> str:
    return f"{supplier.package}>={supplier.version},<{Version(str(supplier.version)).major + 1}"


def _require_own_gpu_code(wheel: Path, sandbox: Sandbox, switches: Sequence[str]) -> None:
    with WheelArchive(wheel) as archive:
        has_code = any(code.kernels for binary in archive.binaries() for code in binary.code)
    if has_code and sandbox.compiled_for_gpu:
        return
    compiler = "nvcc" if sandbox.library.vendor == "nvidia" else "the HIP compiler"
    log, details = sandbox.folder / "build.log", ""
    if has_code:
        fault = f"GPU code that was not compiled here, as the build never ran {compiler}"
        cause = "it downloads or ships a prebuilt library; set its switch that forces a build"
    elif sandbox.compiled_for_gpu:
        fault = f"no GPU code, though the build ran {compiler}"
        cause = "a GPU source failed and was passed over, has no kernel, or is not installed"
        if error := first_error(log.read_text(encoding="utf-8").splitlines()):
            cause, details = "it went on after a GPU source failed", f"\n\n{error}\n"
    elif switches:
        fault = f"no GPU code, as the build never ran {compiler}"
        cause = (
            f"its GPU build is off by default. Its build files read {', '.join(switches)}; put "
            "the right switch in environment or config-settings under "
            f"[tool.manygpu.libraries.{sandbox.library.name}]"
        )
    else:
        fault = f"no GPU code, as the build never ran {compiler}"
        cause = (
            "it compiles its kernels when it runs, has none for this vendor, or has a switch "
            "that is off by default, which goes in environment or config-settings"
        )
    raise CheckFailedError(
        f"{sandbox.subject}: {wheel.name} has {fault}. Most likely {cause}.{details}\n"
        f"The build's output is in {log}."
    )

"""The project's jobs. `python3 noxfile.py -s build` needs only Python; `nox -s build` works too."""

import argparse
import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent / folder) for folder in (".", "python")]

if __name__ == "__main__" and find_spec("nox") is None:
    from tools.bootstrap import restart_with_nox

    restart_with_nox(__file__)

import nox
from tools import environments
from tools.environments import RELEASE_REPORT, REPORT, ROOT
from tools.release import (
    RUNNERS_SETTING,
    announce,
    image_prefix,
    plan,
    require_emulated,
    require_matching_tag,
)
from tools.sessions import run, session

from manygpu.arch import Target, parse_targets
from manygpu.builder.matrix import Matrix, load_matrix
from manygpu.builder.parallelism import job_count
from manygpu.builder.snapshot import WORKSPACE, Snapshot
from manygpu.builder.sources import project_files
from manygpu.errors import CannotRunError, ManygpuError
from manygpu.records.report import read_report

NATIVE_SUFFIXES = (".c", ".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".inc")

nox.needs_version = ">=2025.5.1"
nox.options.sessions = ["build"]
# nox then stops the running command in the same orderly way as after Ctrl-C.
signal.signal(signal.SIGTERM, signal.default_int_handler)
# Many images set this. The tests start Python hundreds of times, and each would compile afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

try:
    MATRIX, RELEASE_MATRIX = load_matrix(ROOT), load_matrix(ROOT, release=True)
except ManygpuError as error:
    print(f"manygpu: {error}", file=sys.stderr)
    sys.exit(error.exit_status)


@session
def build(session: nox.Session) -> None:
    """Build every target into one audited, smoked wheel in dist/."""
    _build(session, *session.posargs)


@session
def build_cuda(session: nox.Session) -> None:
    """Build the NVIDIA targets, or `-- --targets LIST` of them."""
    _build_part(session, MATRIX.of_vendor("nvidia"))


@session
def build_rocm(session: nox.Session) -> None:
    """Build the AMD targets, or `-- --targets LIST` of them."""
    _build_part(session, MATRIX.of_vendor("amd"))


def _targets(matrix: Matrix) -> list[str]:
    return list(dict.fromkeys(str(t) for library in matrix.libraries for t in library.targets))


@session
@nox.parametrize(
    "target", [nox.param(name, id=name) for name in ("cpu", *_targets(RELEASE_MATRIX))]
)
def smoke(session: nox.Session, target: str) -> None:
    """Run the wheel in dist/ on this target's GPU, or else emulate it; `-- --hardware` insists."""
    parser = argparse.ArgumentParser(prog="nox -s smoke --")
    parser.add_argument("--hardware", action="store_true")
    parser.add_argument("--release", action="store_true", help="the wheel in dist/release/")
    options = parser.parse_args(session.posargs)
    if environments.IS_ARM and target != "cpu" and Target.parse(target).vendor == "amd":
        session.skip("ROCm has no aarch64 runtime")
    report = _report_of_a_wheel(session, release=options.release)
    arguments: list[str | Path] = ["-m", "manygpu", "smoke", "--record", report]
    arguments += [] if target == "cpu" else ["--target", target]
    command = [environments.for_smoke(report), *arguments]
    status = subprocess.run(command).returncode
    if status == CannotRunError.exit_status and target != "cpu" and not options.hardware:
        if Target.parse(target).vendor != "amd":
            session.skip(f"no GPU here loads {target}")
        run(session, environments.for_emulation(report), *arguments, "--emulate")
    elif status != 0:
        session.error(f"the smoke test of {target} did not pass")
    else:
        for library in _fallback_libraries(report, target):
            run(session, "env", f"MANYGPU_CUDA_LIBRARY={library}", *command)


def _fallback_libraries(report: Path, target: str) -> list[str]:
    """A release's CUDA libraries for old drivers, which a new driver runs only when told to."""
    built = read_report(report).evidence
    return [
        library.name
        for library in RELEASE_MATRIX.libraries
        if library.release_only and library.vendor == "nvidia" and (library.name, target) in built
    ]


@session
def quick(session: nox.Session) -> None:
    """Install for the CPU, and run the tests that need no toolchain. Arguments go to pytest."""
    python = environments.for_quick_tests()
    install = ["--python", str(python), "--no-build-isolation", "--no-deps", "--reinstall"]
    install += [f"-Ccmake.define.Python_INCLUDE_DIR={environments.python_headers(python)}"]
    install += [f"-Cbuild-dir={python.parents[1] / 'build'}", "."]
    compilers = ["MANYGPU_TARGETS=", f"CMAKE_BUILD_PARALLEL_LEVEL={job_count()}"]
    run(session, "env", *compilers, python.with_name("uv"), "pip", "install", *install)
    # No folder can be made here, so a test that lacks its mark fails, and downloads nothing.
    no_cache = "MANYGPU_CACHE_DIR=/dev/null/this-test-needs-the-toolchain-mark"
    tests = ["-m", "not full and not toolchain", *session.posargs]
    run(session, "env", no_cache, python, "-m", "pytest", *_workers(4), *tests)


@session
def tests(session: nox.Session) -> None:
    """Bring the wheel up to date, install it, and test it. Arguments go to pytest."""
    _test(session, *session.posargs)


@session
def full(session: nox.Session) -> None:
    """The tests, with every slow check."""
    _test(session, "-m", "", *session.posargs)


@session
def lint(session: nox.Session) -> None:
    """Check style, types, the direction of imports, and the workflows."""
    commands = environments.for_linting().parent
    native = [path for path in project_files(ROOT) if path.suffix in NATIVE_SUFFIXES]
    run(session, commands / "ruff", "check")
    run(session, commands / "ruff", "format", "--check")
    session.log(f"clang-format --dry-run, on {len(native)} files")
    run(session, commands / "clang-format", "--dry-run", "--Werror", *native, log=False)
    run(session, commands / "mypy")
    run(session, commands / "lint-imports")
    workflows = [path for path in project_files(ROOT) if path.match("workflows/*.yml")]
    run(session, environments.actionlint(), *workflows)
    run(session, commands / "zizmor", "--offline", "--pedantic", "--quiet", *workflows)


@session
def bench(session: nox.Session) -> None:
    """Time the wheel in dist/ beside this machine's own PyTorch and peers."""
    _report_of_a_wheel(session)
    run(session, environments.for_benchmarks(), "-m", "manygpu", "bench", *session.posargs)


@session
def release_plan(session: nox.Session) -> None:
    """List the parallel jobs of a release; `-- REGISTRY/OWNER` checks the images' place too."""
    require_matching_tag(environments.VERSION)
    for place in session.posargs:
        image_prefix(place)
    argv = [environments.for_building(), "-m", "manygpu", "targets", "--release", "--json"]
    matrix = json.loads(subprocess.check_output(list(map(str, argv))))
    announce(plan(matrix, os.environ.get(RUNNERS_SETTING, "")))


@session
def release(session: nox.Session) -> None:
    """Build the wheels for every Python and driver, and the sdist, in dist/release/."""
    _build(session, "--release", *session.posargs)
    if not any(word.startswith("--targets") for word in session.posargs):  # which is partial
        require_emulated(read_report(RELEASE_REPORT))
    sdist = ["--sdist", "--no-isolation", "--skip-dependency-check", "--outdir", "dist/release"]
    run(session, environments.for_sdist(), "-m", "build", *sdist)


@session
def images(session: nox.Session) -> None:
    """Build the release's images: `-- REGISTRY/OWNER [--push]`."""
    run(session, environments.for_building(), "-m", "tools.images", *session.posargs)


@session
def site(session: nox.Session) -> None:
    """Build the manual as a web site in build/site/. A broken link is a failure."""
    run(session, environments.for_docs(), "-m", "mkdocs", "build", "--strict")


@session
def docs(session: nox.Session) -> None:
    """Redraw the manual's generated parts: `-- [--reports FILE...] [--bench FILE]`."""
    run(session, environments.for_docs(), "-m", "tools.docs", *session.posargs)


def _build(session: nox.Session, *arguments: str) -> None:
    run(session, environments.for_building(), "-m", "manygpu", "build", *arguments)


def _test(session: nox.Session, *arguments: str) -> None:
    _build(session)
    workers = _workers(min(job_count(), 4))  # a worker may compile, so compilers set the limit
    run(session, environments.for_tests(), "-m", "pytest", *workers, *arguments)


def _workers(most: int) -> list[str]:
    workers = ["--numprocesses=logical", f"--maxprocesses={most}"]  # a number clashes with --pdb
    workers.append("--no-loadscope-reorder")  # sorting by count would leave the slow files last
    return workers


def _build_part(session: nox.Session, matrix: Matrix) -> None:
    parser = argparse.ArgumentParser(prog=session.name, add_help=False)
    parser.add_argument("--targets")
    known, others = parser.parse_known_args(session.posargs)
    if known.targets is not None:
        vendor = matrix.libraries[0].vendor
        if strays := [str(t) for t in parse_targets(known.targets) if t.vendor != vendor]:
            session.error(f"{' '.join(strays)} is another vendor's; use the build session")
        matrix = matrix.narrowed(known.targets)
    _build(session, "--targets", " ".join(_targets(matrix)), *others)


def _report_of_a_wheel(session: nox.Session, *, release: bool = False) -> Path:
    """A wheel that was built elsewhere and copied here is used as it is."""
    report, options = (RELEASE_REPORT, ["--release"]) if release else (REPORT, [])
    if not report.exists():
        _build(session, *options)
    elif read_report(report).document.get("sources") != Snapshot.of(ROOT).digest():
        if (ROOT / WORKSPACE).exists():
            _build(session, *options)
        else:
            session.warn(f"Using {report.parent} as it is. It may not hold this checkout's code.")
    return report


if __name__ == "__main__":
    nox.main()

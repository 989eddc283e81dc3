"""`manygpu build`"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

from manygpu.builder.commands import StepFailedError
from manygpu.builder.jobs import Job
from manygpu.builder.pipeline import Build, build, build_part, job_names
from manygpu.builder.projects import Options
from manygpu.builder.settings import read_processors, read_pythons, read_torches
from manygpu.cli.output import print_error, print_line, print_progress, print_table, print_wrapped
from manygpu.containers.engines import ENGINE_CHOICES
from manygpu.errors import ManygpuError
from manygpu.wording import format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        default=".",
        help="a folder, an sdist, a git URL or a requirement; by default the current folder",
    )
    parser.add_argument("--targets", metavar="LIST", help="build these, in place of the matrix's")
    examples = {"--torch": "2.11,2.14", "--python": "3.12,3.13", "--archs": "x86_64,aarch64"}
    for option, example in examples.items():
        parser.add_argument(
            option, metavar="LIST", action="append", help=f"a wheel for each, such as {example}"
        )
    parser.add_argument(
        "--config-file",
        type=Path,
        metavar="FILE",
        help="read [tool.manygpu] from this file, and not from the project",
    )
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="for wheels and reports; by default dist/"
    )
    parser.add_argument(
        "--engine",
        choices=ENGINE_CHOICES,
        default="auto",
        help="where compilers run; auto takes Docker or Podman, or local for a folder of your own",
    )
    parser.add_argument(
        "--shell", action="store_true", help="when a step fails, open a shell where it ran"
    )
    parser.add_argument(
        "--release",
        action="store_true",
        help="add the release-only libraries and every supported Python, into dist/release/",
    )
    parser.add_argument("--only", metavar="JOB", help="run this job alone")
    stage = parser.add_mutually_exclusive_group()
    stage.add_argument(
        "--list-jobs", action="store_true", help="print the name of each job, and build nothing"
    )
    stage.add_argument(
        "--part", metavar="LIBRARY", help="compile this library alone, into dist/parts/"
    )
    stage.add_argument(
        "--merge", type=Path, metavar="FOLDER", help="take the libraries from this folder of parts"
    )


def run(arguments: argparse.Namespace) -> int:
    options = Options(
        progress=print_progress,
        engine=arguments.engine,
        targets=arguments.targets,
        pythons=read_pythons(arguments.python) if arguments.python else (),
        torches=read_torches(arguments.torch) if arguments.torch else (),
        processors=read_processors(arguments.archs) if arguments.archs else (),
        config_file=arguments.config_file,
        only=arguments.only,
        release=arguments.release,
        parts=arguments.merge,
    )
    if arguments.part is not None:
        folder = arguments.output_dir or Path("dist/parts")
        for record in build_part(arguments.source, arguments.part, folder, options):
            print_line(_short(record))
        return 0
    failures: dict[str, int] = {}

    def on_failure(job: Job, error: ManygpuError) -> None:
        failures[job.name] = error.exit_status
        print_error(str(error))
        if arguments.shell and isinstance(error, StepFailedError):
            print_progress("Opening a shell where that step ran. Leave it with exit.")
            error.open_shell()

    # A release's wheels have the names of the default ones, so they get their own folder.
    output = arguments.output_dir or Path("dist/release" if arguments.release else "dist")
    if arguments.list_jobs:
        print_line("\n".join(job_names(arguments.source, output, options)))
        return 0
    builds = build(arguments.source, output, options, on_failure)
    for each in builds:
        _print(each)
    if failures and builds:
        print_error(f"these jobs failed, for the reasons above: {', '.join(failures)}")
    return min(failures.values(), default=0)


def _print(result: Build) -> None:
    proof = result.proof
    audited = {(row.library, row.target): row for row in proof.rows}
    rows = []
    for (library, target), evidence in proof.report.evidence.items():
        row = audited.get((library, target))
        counts = (str(row.kernels), format_size(row.size)) if row else ("0", "")
        rows.append((library, target, *counts, evidence))
    print_line()
    print_table(("library", "target", "kernels", "size", "evidence"), rows)
    print_line()
    notes = defaultdict(list)  # each once, with all that it is about
    for each in proof.smoke:
        notes[f"{each.status}: {each.detail}"].append(
            "tests" if each.target == "gpu" else each.target
        )
    for load in proof.report.document["loads"]:
        if load["status"] != "loaded":
            notes[f"not loaded: {load['detail']}"].append(load["path"])
    for note, subjects in notes.items():
        print_wrapped(f"{', '.join(dict.fromkeys(subjects))} {note}", indent=2)
    for subject in proof.report.document["unchecked"]:
        print_wrapped(f"not checked: {subject}", indent=2)
    for wheel in result.wheels:
        print_line(f"{_short(wheel)} ({format_size(wheel.stat().st_size)})")
    print_line(_short(result.report_path))


def _short(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)

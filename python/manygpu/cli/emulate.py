"""`manygpu emulate`"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from manygpu.arch import Target
from manygpu.cli.output import print_progress, wrapped
from manygpu.containers.process import describe_ending
from manygpu.emulator import CHECKS, Finding, Options, Session, open_session
from manygpu.emulator.compiling import compile_program
from manygpu.emulator.findings import UNSUPPORTED
from manygpu.errors import BadInputError
from manygpu.interrupts import interruptible, passed_on
from manygpu.wording import count

_LABEL_WIDTH = 21
_LONGEST_DETAIL = 230  # the name of a template's kernel can fill a screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", required=True, help="the AMD GPU to be, such as gfx1151")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the findings and the kernels that ran"
    )
    parser.add_argument(
        "--no-check",
        action="append",
        default=[],
        choices=CHECKS,
        help="turn a checker off; may be repeated",
    )
    parser.add_argument(
        "--instruction-limit",
        type=int,
        default=Options.instruction_limit,
        metavar="N",
        help="a block that runs more wave instructions is an endless loop (default: %(default)s)",
    )
    parser.add_argument(
        "--flags", default="", help="more options for the compiler, as in --flags='-O1 -Iinclude'"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="PROGRAM [ARG...]",
        help="a command or a .hip source, and its arguments",
    )


def run(arguments: argparse.Namespace) -> int:
    target = Target.parse(arguments.target)
    command = arguments.program[arguments.program[:1] == ["--"] :]
    if not command:
        raise BadInputError("name a program or a .hip source to run, after the options")
    if not 0 < arguments.instruction_limit < 1 << 63:
        raise BadInputError(f"--instruction-limit {arguments.instruction_limit} is out of range")
    program, is_source = _find(command[0])
    flags = _flags(arguments.flags, is_source)
    if arguments.json:
        _clear(arguments.json, program)
    options = replace(
        Options(reads_host_files=True),
        checks=tuple(check for check in CHECKS if check not in arguments.no_check),
        instruction_limit=arguments.instruction_limit,
    )
    with interruptible(), open_session(target, options, print_progress, _print_finding) as session:
        if is_source:
            folder = session.folder / "program"
            folder.mkdir()
            program = compile_program(program, target, flags, folder, print_progress)
        own = _execute([program, *command[1:]], session.variables(os.environ))
    status = session.exit_status(own if own >= 0 else 128 - own)
    _print_summary(session, target, own)
    if arguments.json:
        document = {
            "schema": 1,
            "target": str(target),
            "command": command,
            "exit_status": status,
            "program_exit_status": own,
            "checks": options.checks,
            "kernels": sorted({kernel for _, kernel in session.launched}),
            "findings": [asdict(finding) for finding in session.findings],
        }
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return status


def _find(name: str) -> tuple[Path, bool]:
    """The program's file, and whether it is a source. One in this folder needs no `./`."""
    path = Path(name)
    if path.suffix == ".hip" and path.is_file():
        return path, True
    if found := shutil.which(name) or shutil.which(path.absolute()):
        return Path(found).absolute(), False
    if not path.exists():
        raise BadInputError(f"{name} is not a file, nor a command on PATH; check the name")
    advice = f"run it as `python {name}`" if path.suffix == ".py" else "name one of those"
    raise BadInputError(f"{name} is neither executable nor a .hip source; {advice}")


def _flags(text: str, is_source: bool) -> list[str]:
    if text and not is_source:
        raise BadInputError("--flags is for a .hip source, and this program is compiled already")
    try:
        return shlex.split(text)
    except ValueError:
        raise BadInputError(f"--flags has an open quote: {text}") from None


def _clear(report: Path, program: Path) -> None:
    """Now, so that a wrong path costs nothing and an earlier run's report cannot be mistaken."""
    if report.exists() and report.samefile(program):
        raise BadInputError(f"--json {report} would overwrite the program; name another file")
    try:
        report.write_text("")
    except OSError as error:
        raise BadInputError(f"cannot write {report}: {error.strerror}; check the path") from None


def _execute(argv: Sequence[str | Path], variables: Mapping[str, str]) -> int:
    try:
        process = subprocess.Popen(argv, env={**os.environ, **variables}, close_fds=False)
    except OSError as error:
        raise BadInputError(f"cannot start {argv[0]}: {error.strerror}") from None
    with passed_on(process.send_signal):
        return process.wait()


def _print_finding(finding: Finding) -> None:
    print_progress(wrapped(f"{finding.kind}: {finding.message}", "manygpu: ", 2))
    for label, text in finding.details():
        lead = f"  {label}:".ljust(_LABEL_WIDTH)
        if label.endswith(("line", " at")):  # whole, so that an editor can follow it
            print_progress(lead + text.removeprefix(f"{Path.cwd()}/"))
        else:
            short = text[:_LONGEST_DETAIL] + "..." * (len(text) > _LONGEST_DETAIL)
            print_progress(wrapped(short, lead, len(lead)))


def _print_summary(session: Session, target: Target, own: int) -> None:
    lacks = sum(finding.kind == UNSUPPORTED for finding in session.findings)
    faults = len(session.findings) - lacks
    kernels = len({kernel for _, kernel in session.launched})
    parts = [f"{count(kernels, 'kernel') if kernels else 'no kernel'} ran on an emulated {target}"]
    parts.append(f"{count(faults, 'fault') if faults else 'no fault'} found")
    if lacks:
        parts.append(f"{count(lacks, 'thing')} that the emulator lacks")
    if own:
        parts.append(f"the program {describe_ending(own)}")
    print_progress(wrapped("; ".join(parts), "manygpu: ", 2))

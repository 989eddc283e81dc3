"""The `manygpu` command: arguments and printing only."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from manygpu.cli.output import print_error
from manygpu.errors import ManygpuError

# Each has a module here with `add_arguments(parser)` and `run(arguments) -> exit status`.
_COMMANDS = {
    "build": "build every target into one audited, smoked wheel",
    "targets": "show the matrix, resolved",
    "audit": "fail unless a wheel holds code for its targets",
    "inspect": "show what GPU code a package holds, and whether it runs on a GPU",
    "doctor": "hold this machine's GPUs, driver and runtimes against what is installed",
    "smoke": "run every kernel against its reference",
    "bench": "time the kernels beside the card's ceilings and their peers",
    "repro": "reproduce a hardware or compiler bug in a container",
    "init": "start a kernel project",
}


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(import_module("manygpu.cli.version").describe())
        parser.exit()


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="manygpu", description="manylinux for GPUs")
    parser.add_argument(
        "--version", action=_ShowVersion, nargs=0, help="show the version and what was built in"
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported: the others may need extras or a compiled module.
        if words and words[0] == name:
            module = import_module(f"manygpu.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(sys.argv[1:] if words is None else words)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except ManygpuError as error:
        print_error(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        print_error("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout again on exit, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status

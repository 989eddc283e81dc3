"""manygpu audit"""

import argparse
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from manygpu.arch import parse_targets
from manygpu.builder.matrix import Library, load_matrix, read_toml
from manygpu.checks.audit import Audit, audit_wheel
from manygpu.cli.output import print_table, print_wrapped, working
from manygpu.errors import BadInputError, CheckFailedError
from manygpu.toolchains.processors import AARCH64
from manygpu.wording import count, format_size, one_line

_LONGEST_PROBLEM = 4000
_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_UNITS |= {"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
# The labels that a partial build puts last in the local version.
_PARTIAL = re.compile(r"\+(.*\.)?(cuda|rocm|(sm|compute|gfx)[0-9]\w*|[0-9]+targets\.h[0-9a-f]+)$")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL")
    parser.add_argument(
        "--targets",
        metavar="LIST",
        help="the targets that every kernel must have (default: this project's matrix)",
    )
    parser.add_argument(
        "--max-size",
        metavar="SIZE",
        default="100MiB",
        help="the wheel's size budget, such as 15MB (default: %(default)s, PyPI's usual limit)",
    )


def run(arguments: argparse.Namespace) -> int:
    wheel: Path = arguments.wheel
    targets = None if arguments.targets is None else parse_targets(arguments.targets)
    libraries = () if targets else _matrix_libraries(wheel)
    with working(f"Reading {one_line(wheel.name)}"):
        audit = audit_wheel(wheel, targets, libraries=libraries, max_size=_size(arguments.max_size))
    _print_rows(audit)
    for problem in audit.problems:
        print_wrapped(one_line(problem, _LONGEST_PROBLEM), "problem: ", 2)
    for phrase in audit.unchecked:
        print_wrapped(phrase, "not checked: ", 2)
    if audit.problems:
        raise CheckFailedError(f"the wheel fails: {count(len(audit.problems), 'problem')}")
    if targets or libraries:
        ground = f": it holds {'those targets' if targets else 'the matrix'}"
    elif audit.rows:
        ground = " on its own targets; give --targets to require others"
    else:
        ground = " with no device code; give --targets to require some"
    print_wrapped(f"{one_line(wheel.name)} passes{ground}", indent=2)
    return 0


def _matrix_libraries(wheel: Path) -> tuple[Library, ...]:
    """This project's matrix, unless the wheel is another project's or a partial one."""
    path = Path("pyproject.toml")
    project = read_toml(path) if path.exists() else {}
    tools, details = project.get("tool"), project.get("project")
    if not isinstance(tools, dict) or "manygpu" not in tools:
        return ()
    name, _, rest = wheel.name.partition("-")
    own_name = details.get("name", name) if isinstance(details, dict) else name
    is_partial = _PARTIAL.search(rest.partition("-")[0])
    if is_partial or canonicalize_name(name) != canonicalize_name(str(own_name)):
        return ()
    libraries = load_matrix(Path()).libraries
    if AARCH64 in wheel.name.rpartition("-")[2]:  # ROCm has no runtime for it
        return tuple(library for library in libraries if library.vendor != "amd") or libraries
    return libraries


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]*)", text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise BadInputError(f"--max-size {text!r} is not a size; write one such as 15MB or 2GiB")
    return round(float(match[1]) * _UNITS[match[2]])


def _print_rows(audit: Audit) -> None:
    if audit.rows:
        print_table(
            ["library", "target", "kernels", "size"],
            [
                [one_line(row.library), row.target, f"{row.kernels:,}", format_size(row.size)]
                for row in audit.rows
            ],
        )

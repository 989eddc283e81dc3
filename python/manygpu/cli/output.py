"""Printing for people and for programs. Text from users and files is never markup or escapes."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_PIPE_WIDTH = 10_000  # a pipe has no width, so nothing wraps


def plain(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(
        character if character.isprintable() or character in "\n\t" else ascii(character)[1:-1]
        for character in text
    )


def print_line(text: str = "") -> None:
    print(plain(text))


def print_progress(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def working(text: str) -> AbstractContextManager[object]:
    """Show a spinner while slow work runs, if a person is watching."""
    if not sys.stderr.isatty():
        return nullcontext()
    return Console(stderr=True).status(Text(plain(text)))


def print_error(text: str) -> None:
    print_progress(f"manygpu: {text}")


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"schema": 1, **document}, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)

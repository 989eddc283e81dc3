"""How the noxfile declares a session and runs a command."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import nox

from manygpu.errors import ManygpuError

# nox would kill a command 0.2 s after asking it to stop, before it has removed its containers.
_CLEAN_UP_SECONDS = 60


def session(function: Callable[..., None]) -> None:
    """A session that brings its own environment, and whose errors are sentences."""

    @wraps(function)
    def guarded(session: nox.Session, **parameters: Any) -> None:
        try:
            function(session, **parameters)
        except ManygpuError as error:
            session.error(str(error))

    nox.session(name=function.__name__.replace("_", "-"), python=False)(guarded)


def run(session: nox.Session, *argv: str | Path, log: bool = True) -> None:
    session.run(*argv, log=log, terminate_timeout=_CLEAN_UP_SECONDS)

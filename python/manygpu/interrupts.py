"""Stopping cleanly: the one handler of Ctrl-C, SIGTERM and SIGHUP."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_DEFAULTS = (signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn the first stop signal into KeyboardInterrupt. Later ones must not cut the clean-up.

    A signal that has a handler already, from an outer call or from the program, keeps it.
    """
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    with _handled_by(stop, only_defaults=True):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold stop signals back until the end of a step that must happen whole."""
    received: list[int] = []
    with _handled_by(received.append, only_defaults=False):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def passed_on(send: Callable[[int], None]) -> Iterator[None]:
    """Leave stop signals to a child in this process group, which ends in its own way."""

    def pass_on(number: int) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # Ctrl-C reaches the whole group
            send(number)

    with _handled_by(pass_on, only_defaults=False):
        yield


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def _handled_by(handler: Callable[[int], None], *, only_defaults: bool) -> Iterator[None]:
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in _STOP_SIGNALS:
            number = signal.Signals[name]
            current = signal.getsignal(number)
            under_nohup = name == "SIGHUP" and current == signal.SIG_IGN
            if not under_nohup and (current in _DEFAULTS or not only_defaults):
                previous[number] = signal.signal(number, lambda number, _: handler(number))
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)

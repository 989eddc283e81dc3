"""Work for the cores that a stage leaves idle."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


@contextmanager
def in_background(work: Callable[[threading.Event], Result]) -> Iterator[Future[Result]]:
    """Leaving the block, for any reason, sets the work's event and waits for it to stop."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(work, stop)
        finally:
            stop.set()

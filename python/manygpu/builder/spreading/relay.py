"""The socket through which a build hands over steps. It passes bytes on, and reads none of them.

One connection carries one step, in messages that start with their length:

    relay: empty, when its turn has come
    build: the step
    relay: the result, or empty if the build must compile it
    build: the result, if it compiled one
    relay: closes the connection
"""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from manygpu.builder.spreading.inside.exchange import LARGEST_MESSAGE, LENGTH, send
from manygpu.builder.spreading.sccache import OFFERED, RESULT, STEP, Sccache

_BLOCK = 1 << 20


class Relay:
    def __init__(self, sccache: Sccache) -> None:
        self._sccache = sccache
        self._connections: set[socket.socket] = set()
        self.sent_back: list[None] = []  # one item for each step that the build had to compile

    def serve(self, listener: socket.socket) -> None:
        """Until the listener is shut down."""
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self._connections.add(connection)
                with connection, suppress(OSError, EOFError):  # the build then compiles by itself
                    self._pass_on(connection)
                self._connections.discard(connection)

    def hang_up(self) -> None:
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _pass_on(self, connection: socket.socket) -> None:
        with TemporaryDirectory(dir=self._sccache.folder) as name:
            job = Path(name)
            send(connection, b"")
            _receive(connection, job / STEP)
            if self._sccache.look_for(job):
                with (job / RESULT).open("rb") as result:
                    connection.sendall(LENGTH.pack((job / RESULT).stat().st_size))
                    connection.sendfile(result)
                return
            self.sent_back.append(None)
            send(connection, b"")
            _receive(connection, job / OFFERED)
            self._sccache.store(job)


@contextmanager
def relaying(sccache: Sccache, path: Path, at_once: int) -> Iterator[Relay]:
    """Steps past `at_once` wait for their turn."""
    relay = Relay(sccache)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(socket.SOMAXCONN)
        # Leaving does not wait for the threads: one that waits for a worker ends with sccache.
        threads = ThreadPoolExecutor(at_once)
        try:
            for _ in range(at_once):
                threads.submit(relay.serve, listener)
            yield relay
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            relay.hang_up()
            threads.shutdown(wait=False)


def _receive(connection: socket.socket, path: Path) -> None:
    header = connection.recv(LENGTH.size, socket.MSG_WAITALL)
    if len(header) < LENGTH.size or not 0 < (left := LENGTH.unpack(header)[0]) <= LARGEST_MESSAGE:
        raise EOFError
    with path.open("wb") as file:
        while left:
            if not (block := connection.recv(min(left, _BLOCK))):
                raise EOFError
            left -= file.write(block)

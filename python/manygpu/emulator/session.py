"""An emulated GPU for other processes, which reach it through their environment."""

import os
import re
import socketserver
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from manygpu.arch import Target
from manygpu.binary.limits import LARGEST_PIECE
from manygpu.containers.environment import Mount
from manygpu.emulator import native
from manygpu.emulator.findings import UNSUPPORTED, Finding
from manygpu.emulator.supervisor import Options, Supervisor
from manygpu.errors import CannotRunError, CheckFailedError
from manygpu.progress import Progress
from manygpu.toolchains.disassemblers import llvm_objdump

_RUNTIME_NAMES = ("libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7")
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Session:
    folder: Path
    library: Path
    _supervisor: Supervisor

    @property
    def findings(self) -> list[Finding]:
        return self._supervisor.findings

    @property
    def launched(self) -> set[tuple[str, str]]:
        """The file that held each kernel that ran to its end, and the kernel's mangled name."""
        return self._supervisor.launched

    @property
    def preload(self) -> Path:
        return self.folder / self.library.name

    @property
    def mounts(self) -> list[Mount]:
        """All that a container has to see."""
        return [Mount(self.folder), Mount(self.library)]

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """What to add to a process's environment. Its children then use the emulator too."""
        preloaded = inherited.get("LD_PRELOAD"), str(self.preload)
        searched = str(self.folder), inherited.get("LD_LIBRARY_PATH")
        # A shared AddressSanitizer stops a program in which it is not the first library.
        sanitizer = "verify_asan_link_order=0", inherited.get("ASAN_OPTIONS")
        return {
            "ASAN_OPTIONS": ":".join(filter(None, sanitizer)),
            "LD_PRELOAD": ":".join(filter(None, preloaded)),
            "LD_LIBRARY_PATH": ":".join(filter(None, searched)),
        }

    def exit_status(self, programs_own: int) -> int:
        """The first finding decides, as any later one may only follow from it."""
        if not self.findings:
            return programs_own
        is_ours = self.findings[0].kind == UNSUPPORTED
        return (CannotRunError if is_ours else CheckFailedError).exit_status


@contextmanager
def open_session(
    target: Target,
    options: Options,
    progress: Progress,
    on_finding: Callable[[Finding], None] = lambda _: None,
) -> Iterator[Session]:
    supervisor = Supervisor(target, options, progress, on_finding)
    library = native.library_path().resolve()
    native.require_processor()
    llvm_objdump(progress)  # now, so that no launch waits for a download
    with tempfile.TemporaryDirectory(prefix="manygpu-") as name:
        folder = Path(name).resolve()
        if re.search(r"[\s:;$]", str(folder)):  # the loader's variables cannot quote these
            raise CannotRunError(f"{folder} has a space, a colon or a $ in it; set another TMPDIR")
        for link in (library.name, *_RUNTIME_NAMES):
            (folder / link).symlink_to(library)
        with _serving(supervisor, folder):
            yield Session(folder, library, supervisor)
        supervisor.finish()


@contextmanager
def _serving(supervisor: Supervisor, folder: Path) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            request = bytearray()
            with suppress(ConnectionError):  # the program may be killed at any moment
                while len(request) <= LARGEST_PIECE and (piece := self.rfile.read(1 << 16)):
                    request += piece
                self.wfile.write(supervisor.answer(bytes(request)))

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads = True
        request_queue_size = 128

    # By way of a descriptor, as a socket's path may be only 107 bytes long.
    descriptor = os.open(folder, os.O_PATH)
    try:
        server = Server(f"/proc/self/fd/{descriptor}/socket", Handler)
    finally:
        os.close(descriptor)
    with server:
        threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

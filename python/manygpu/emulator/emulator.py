"""Loads the stand-in HIP runtime into this process, as a GPU of one target."""

import ctypes
from pathlib import Path
from typing import Any

from manygpu.arch import Target
from manygpu.emulator import native
from manygpu.emulator.supervisor import CHECKS, Options, Supervisor
from manygpu.errors import BadInputError
from manygpu.progress import Progress

# Wave instructions in one block: a few seconds of work, far more than a smoke case needs.
_INSTRUCTION_LIMIT = 100_000_000


class Emulator:
    """The process has one emulated GPU: making another Emulator replaces it and its records."""

    # The native side calls into the newest supervisor, so that one has to stay alive.
    _callback: object = None

    def __init__(
        self,
        target: Target,
        progress: Progress,
        *,
        instruction_limit: int = _INSTRUCTION_LIMIT,
        checks: tuple[str, ...] = CHECKS,
    ) -> None:
        # One thread: another could not call into Python while the launching one holds the GIL.
        options = Options(checks, threads=1, instruction_limit=instruction_limit, strict=True)
        self._supervisor = Supervisor(target, options, progress)
        self.target = target
        self.runtime_path: Path = native.library_path()
        self.runtime = native.load()
        callback = native.Callback(self._answer)
        self.runtime.manygpu_emulator_connect(callback)
        Emulator._callback = callback

    def _answer(self, request: int, size: int, reply_size: Any) -> int:
        reply = self._supervisor.answer(ctypes.string_at(request, size))
        self._reply = ctypes.create_string_buffer(reply)
        reply_size[0] = len(reply)
        return ctypes.addressof(self._reply)

    def launched_kernels(self) -> set[str]:
        """The mangled names of the kernels that ran to their end."""
        return {kernel for _, kernel in self._supervisor.launched}

    def take_fault(self) -> str | None:
        """The first fault since the last call, which names the kernel and the instruction."""
        findings, self._supervisor.findings = self._supervisor.findings, []
        if not findings:
            return None
        # These give the error once more, and then forget it.
        self.runtime.hipDeviceSynchronize()
        self.runtime.hipGetLastError()
        return findings[0].one_line(str(self.target))

    def confine(self, address: int, size: int) -> None:
        """Let kernels touch only this part of an allocation, so that reading a guard faults."""
        if not self.runtime.manygpu_emulator_confine(address, size):
            raise BadInputError(
                f"{size} bytes at {address:#x} are not inside one allocation. "
                "Pass a part of what hipMalloc returned."
            )

"""Answers the stand-in runtime: which GPU it is, which code to load, and that code as text.

A message is a row of fields, each after its size. `src/emulator/supervisor.h` is the other end.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from struct import Struct

from manygpu.arch import Target
from manygpu.binary.bundle import target_in
from manygpu.binary.files import parse_binary
from manygpu.binary.span import Span
from manygpu.emulator import source_lines
from manygpu.emulator.code_object import DeviceCode
from manygpu.emulator.fat_binary import NoCodeError, best_for
from manygpu.emulator.findings import UNSUPPORTED, Finding, finding_from
from manygpu.errors import BadInputError, CheckFailedError, ManygpuError
from manygpu.progress import Progress

CHECKS = ("lds-race", "missing-wait")

_SIZE = Struct("<Q")

Reply = Iterable[bytes | str | int]


@dataclass(frozen=True)
class Options:
    checks: tuple[str, ...] = CHECKS
    threads: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    instruction_limit: int = 1_000_000_000  # wave instructions in one block
    # An unknown instruction that no wave reaches, and any refused launch or module, are findings.
    strict: bool = False
    # Off for a program in a sandbox, whose paths must not be opened out here.
    reads_host_files: bool = False


class Supervisor:
    def __init__(
        self,
        target: Target,
        options: Options,
        progress: Progress,
        on_finding: Callable[[Finding], None] = lambda _: None,
    ) -> None:
        if target.vendor != "amd" or target.entry is None:
            raise BadInputError(
                f"{target} cannot be emulated, as it is not an AMD target of the catalog; "
                "name one such as gfx942"
            )
        self.target = target
        self.findings: list[Finding] = []
        self.launched: set[tuple[str, str]] = set()  # the file that held a kernel, and its name
        self._options, self._progress, self._on_finding = options, progress, on_finding
        self._code: dict[bytes, DeviceCode] = {}
        self._seen: set[tuple[str | None, ...]] = set()
        self._pending: dict[bytes, tuple[bytes, ...]] = {}  # by thread
        self._reporting = threading.Lock()

    def answer(self, request: bytes) -> bytes:
        handlers: dict[bytes, Callable[..., Reply]] = {
            b"device": self._device,
            b"choose": self._choose,
            b"unpack": self._unpack,
            b"open": self._open,
            b"kernel": self._kernel,
            b"listing": self._listing,
            b"launched": self._launched,
            b"finding": self._finding,
            b"pending": self._pend,
            b"withdraw": self._withdraw,
        }
        try:
            name, *fields = _fields_of(request)
            reply = ["", *handlers[name](*fields)]
        except (CheckFailedError, BadInputError) as error:
            reply = ["no-code" if isinstance(error, NoCodeError) else "fault", str(error)]
        except Exception as error:  # it cannot pass through the runtime, so it goes back as text
            reply = [UNSUPPORTED, str(error) if isinstance(error, ManygpuError) else repr(error)]
        parts = (each if isinstance(each, bytes) else os.fsencode(str(each)) for each in reply)
        return b"".join(piece for part in parts for piece in (_SIZE.pack(len(part)), part))

    def finish(self) -> None:
        """What the program never withdrew now counts."""
        for pairs in list(self._pending.values()):
            self._finding(*pairs)

    def _device(self) -> Reply:
        entry, options = self.target.entry, self._options
        assert entry
        # A generic target is emulated as the first processor that runs it.
        name = str(Target(entry.runs_on[0], self.target.features))
        flags = map(int, (options.strict, *(check in options.checks for check in CHECKS)))
        limits = entry.warp_size, entry.shared_memory, options.instruction_limit, options.threads
        return name, *limits, *flags

    def _choose(self, *entries: bytes) -> Reply:
        built = [target_in(each.decode("latin-1")) for each in entries]
        return [best_for(self.target, built, has_spirv=any(b"spirv" in each for each in entries))]

    def _unpack(self, bundle: bytes) -> Reply:
        found = parse_binary(Span.of_bytes("its bundle", bundle), "bundle")
        built = [each.target for each in found.code]
        has_spirv = any("SPIR-V" in each.what for each in found.unread)
        return [found.code[best_for(self.target, built, has_spirv=has_spirv)].data()]

    def _open(self, data: bytes) -> Reply:
        name = hashlib.sha256(data).hexdigest().encode()
        if name not in self._code:
            found = parse_binary(Span.of_bytes("its code object", data), "code").code
            best_for(self.target, [each.target for each in found])
            self._code[name] = DeviceCode(data, self._progress)
        return [name]

    def _kernel(self, code: bytes, name: bytes) -> Reply:
        kernel = self._code[code].kernels[os.fsdecode(name)]
        arguments = kernel.get(".args", ())
        facts = (each[key] for each in arguments for key in (".value_kind", ".offset", ".size"))
        return kernel[".max_flat_workgroup_size"], *facts

    def _listing(self, code: bytes, start: bytes) -> Reply:
        return [self._code[code].listing(int(start))]

    def _launched(self, file: bytes, kernel: bytes) -> Reply:
        self.launched.add((os.fsdecode(file), os.fsdecode(kernel)))
        return ()

    def _pend(self, thread: bytes, *pairs: bytes) -> Reply:
        self._pending[thread] = pairs
        return ()

    def _withdraw(self, thread: bytes) -> Reply:
        self._pending.pop(thread, None)
        return ()

    def _finding(self, *pairs: bytes) -> Reply:
        texts = [os.fsdecode(each) for each in pairs]
        fields = dict(zip(texts[::2], texts[1::2], strict=True))
        with self._reporting:
            # One instruction that goes wrong in every launch is one finding.
            same = tuple(map(fields.get, ("kind", "symbol", "code", "address")))
            same += () if "address" in fields else (fields["message"],)
            if not self._is_new(same):
                return ()
            finding = self._with_lines(fields)
            # So are the copies of one line in a loop that was unrolled.
            lines = [site.source for site in (finding.site, finding.other) if site]
            if not (lines and all(lines)) or self._is_new((finding.kind, finding.symbol, *lines)):
                self.findings.append(finding)
                self._on_finding(finding)
        return ()

    def _is_new(self, key: tuple[str | None, ...]) -> bool:
        is_new = key not in self._seen or self._options.strict
        self._seen.add(key)
        return is_new

    def _with_lines(self, fields: dict[str, str]) -> Finding:
        def device_line(address: int) -> str | None:
            data = self._code[fields["code"].encode()].data
            has_lines = b".debug_line" in data
            return source_lines.device_line(data, address, self._progress) if has_lines else None

        def host_line(callers: str) -> str | None:
            allowed = self._options.reads_host_files
            return source_lines.host_line(callers, self._progress) if allowed else None

        try:
            return finding_from(fields, device_line, host_line)
        except (ManygpuError, OSError, ValueError):  # a finding counts without its lines too
            return finding_from(fields, lambda _: None, lambda _: None)


def _fields_of(message: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        (size,) = _SIZE.unpack_from(message, at)
        at += _SIZE.size + size
        yield message[at - size : at]

"""What the emulator found wrong with a program, or could not do for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Site:
    """One instruction of a kernel, and who ran it."""

    instruction: str
    address: int  # in the code object
    source: str | None  # FILE:LINE
    wave: int | None
    thread: tuple[int, ...] | None

    def __str__(self) -> str:
        return f"at `{self.instruction}` ({self.address:#x})"


@dataclass(frozen=True)
class Allocation:
    address: int
    size: int
    offset: int  # of the access
    allocated_at: str | None
    freed_at: str | None


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    kernel: str | None = None  # as in the source
    symbol: str | None = None
    block: tuple[int, ...] | None = None
    site: Site | None = None
    other: Site | None = None  # the other side of a race, or the load that was not waited for
    allocation: Allocation | None = None
    launched_at: str | None = None  # for a launch that failed

    def one_line(self, target: str) -> str:
        where = f"kernel {self.symbol} on {target}: " if self.symbol else ""
        if site := self.site:
            where += f"{site.source}, {site}" if site.source else str(site)
            where += f" in block {self.block}, thread {site.thread}: " if self.block else ": "
        return where + self.message + (f"; the other is {self.other}" if self.other else "")

    def details(self) -> list[tuple[str, str]]:
        """Pairs of a label and a text, for a person to read below the message."""
        rows = [("kernel", self.kernel), ("launched at", self.launched_at)]
        if site := self.site:
            rows.append(("line", site.source or "not known; compile with -gline-tables-only"))
            rows.append(("thread", f"{site.thread} of block {self.block}" if self.block else None))
            rows.append(("instruction", site.instruction))
        if other := self.other:
            label = "other" if other.thread else "load"
            rows.append((f"{label} line", other.source))
            rows.append(("other thread", str(other.thread) if other.thread else None))
            rows.append((f"{label} instruction", other.instruction))
        if memory := self.allocation:
            rows.append(("allocation", f"{memory.size} bytes at {memory.address:#x}"))
            rows += [("allocated at", memory.allocated_at), ("freed at", memory.freed_at)]
        return [(label, text) for label, text in rows if text]


def finding_from(
    fields: Mapping[str, str],
    device_line: Callable[[int], str | None],
    host_line: Callable[[str], str | None],
) -> Finding:
    """`fields` are those of a `Fault` in src/emulator."""

    def index(key: str) -> tuple[int, ...] | None:
        return tuple(map(int, fields[key].split())) if key in fields else None

    def site(prefix: str) -> Site | None:
        if (instruction := fields.get(f"{prefix}instruction")) is None:
            return None
        address, wave = int(fields[f"{prefix}address"]), index(f"{prefix}wave")
        source, thread = device_line(address), index(f"{prefix}thread")
        return Site(instruction, address, source, wave[0] if wave else None, thread)

    allocation = None
    if "allocation_size" in fields:
        allocation = Allocation(
            int(fields["allocation_address"]),
            int(fields["allocation_size"]),
            int(fields["allocation_offset"]),
            host_line(fields["allocated_by"]),
            host_line(fields["freed_by"]),
        )
    names = fields.get("kernel"), fields.get("symbol")
    sites = site(""), site("other_")
    launched_at = host_line(fields.get("launched_by", ""))
    return Finding(
        fields["kind"], fields["message"], *names, index("block"), *sites, allocation, launched_at
    )

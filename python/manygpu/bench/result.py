from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """One row of a table. A peer that is not installed has no figure."""

    table: str
    case: str
    figures: dict[str, float] = field(default_factory=dict)  # each name carries its unit
    variant: str = ""  # the code path that manygpu took


def against_peers(ours: float, peers: dict[str, float]) -> dict[str, float]:
    """Times in microseconds, and how many times faster manygpu is than each peer."""
    figures = {"manygpu us": ours}
    for name, time in peers.items():
        figures |= {f"{name} us": time, f"x {name}": time / ours}
    return figures

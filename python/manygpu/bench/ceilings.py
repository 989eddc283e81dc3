"""The fastest that this card reads and copies memory, measured in the same run as the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from manygpu.bench.result import Result
from manygpu.bench.timing import time_graph

_BYTES = 2**31


@dataclass(frozen=True)
class Ceilings:
    """In bytes per microsecond. A copy counts the bytes read and the bytes written."""

    card: str
    read: float
    copy: float

    def results(self) -> Iterator[Result]:
        figures = {"read TB/s": self.read / 1e6, "copy TB/s": self.copy / 1e6}
        yield Result("ceilings", self.card, figures)


def measure_ceilings() -> Ceilings | None:
    """Each is the best of several ways that PyTorch has to do it. None without a GPU."""
    if not torch.cuda.is_available():
        return None
    size = min(_BYTES, 1 << (torch.cuda.mem_get_info()[0] // 4).bit_length() - 1)
    source = torch.randn(size // 4, device="cuda")
    destination = torch.empty_like(source)
    reads = [source.sum, source.amax, lambda: source.view(8192, -1).sum(1)]
    copies = [lambda: destination.copy_(source), lambda: torch.neg(source, out=destination)]
    return Ceilings(
        card=torch.cuda.get_device_name(),
        read=size / min(time_graph([read], launches=4) for read in reads),
        copy=2 * size / min(time_graph([copy], launches=4) for copy in copies),
    )

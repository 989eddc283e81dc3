"""A wheel's GPU code, in the terms of NVIDIA's variant provider.

On a GPU of compute capability 8.6, the provider offers 86_real down to 80_real, and 80_virtual. So
one value matches several GPUs, and a wheel may claim it only if it runs on all of them.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from manygpu.arch import Target, compatibility
from manygpu.arch.cards import CARDS, host_processor
from manygpu.arch.catalog import PROCESSORS
from manygpu.arch.target import nvidia_parts
from manygpu.arch.versions import Version, format_version
from manygpu.binary.code import as_target
from manygpu.binary.formats import runtime_needs
from manygpu.binary.wheel import Wheel

LOWEST_CUDA = "cuda_version_lower_bound"
_FIRST_CUDA = (11, 0)  # that the provider knows


def properties_of(wheel: Path) -> dict[str, list[str]]:
    """Empty if no value of the provider's is true of the wheel."""
    needs = _cuda_by_target(wheel)
    cubins = [target for target in needs if not target.is_ptx]
    cuda = max((needs[target] for target in cubins or needs), default=_FIRST_CUDA)
    # PTX can need a later driver than the cubins do, and a variant has only one bound.
    usable = [target for target in needs if needs[target] <= cuda]
    gpus = _gpus(is_arm="aarch64" in wheel.name.rpartition("-")[2])
    numbers = sorted({nvidia_parts(target)[0] for target in cubins})
    values = [f"{number}_real" for number in numbers if _runs_from(number, usable, gpus)]
    if ptx := [target for target in usable if target.is_ptx]:
        firsts = sorted({number // 10 * 10 for number in gpus})
        values += [f"{first}_virtual" for first in firsts if _runs_from(first, ptx, gpus)]
    return {LOWEST_CUDA: [format_version(cuda)], "sm_arch": values} if values else {}


def _cuda_by_target(wheel: Path) -> dict[Target, Version]:
    """The CUDA version of the oldest driver that reads all of each target's code."""
    needs: dict[Target, Version] = {}
    with Wheel(wheel) as archive:
        for binary in archive.binaries():
            for code in binary.code:
                if code.vendor == "nvidia" and code.kernels:
                    target = as_target(code.target)
                    releases = (need.release for need in runtime_needs(code))
                    needs[target] = max([needs.get(target, _FIRST_CUDA), *releases])
    return needs


def _runs_from(first: int, code: Iterable[Target], gpus: Iterable[int]) -> bool:
    matched = {number for number in gpus if first <= number < first // 10 * 10 + 10} or {first}
    return all(any(compatibility(each, f"sm_{gpu}") for each in code) for gpu in matched)


@cache
def _gpus(*, is_arm: bool) -> list[int]:
    """The compute capabilities, as in 86, of the GPUs that are sold with such a processor."""
    return [nvidia_parts(Target(name))[0] for name in _sold_with(is_arm=is_arm)]


def _sold_with(*, is_arm: bool) -> Iterator[str]:
    for name, entry in PROCESSORS.items():
        cards = [card for card, target in CARDS.items() if target == name]
        is_sold = entry.vendor == "nvidia" and cards and not entry.is_upcoming
        if is_sold and (is_arm or not all(map(host_processor, cards))):
            yield name

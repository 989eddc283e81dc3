"""The one list of cases that the CPU, real GPUs and the emulator all run."""

from collections.abc import Iterator

from manygpu.ops.cases import cross_entropy, four_bit, int8_matmul, minmax_relu
from manygpu.ops.cases.case import Case


def cases() -> Iterator[Case]:
    yield from cross_entropy.cases()
    yield from four_bit.cases()
    yield from int8_matmul.cases()
    yield from minmax_relu.cases()

"""What of a matrix can be built for another processor, and why a cross-build failed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from manygpu.builder.commands import StepFailedError
from manygpu.builder.matrix import Matrix
from manygpu.errors import BadInputError
from manygpu.toolchains.processors import X86_64

_CAUSES = (
    (
        r"(\w*intrin|cpuid)\.h: No such file|impossible constraint in|unknown mnemonic",
        "The project has x86 intrinsics or assembly; put them under #if defined(__x86_64__).",
    ),
    (
        r"unrecognized command-line option .{1,3}m|unknown value .{1,40} for .{1,3}m",
        "The project passes an option for x86 or for this machine; "
        'give it only if CMAKE_SYSTEM_PROCESSOR is "x86_64".',
    ),
    (
        r"file in wrong format|Relocations in generic ELF|skipping incompatible",
        "The project links a library that was compiled for x86-64; "
        "build that library from source in its CMakeLists.txt.",
    ),
    (
        r"Exec format error",
        "The build starts a program that it compiled for {processor}; name that program's "
        "target in the COMMAND, and CMake runs it under qemu.",
    ),
)


def matrix_for(matrix: Matrix, processor: str) -> Matrix:
    """AMD makes ROCm for x86-64 alone, so no machine could load an AMD library for another."""
    if processor == X86_64:
        return matrix
    libraries = [library for library in matrix.libraries if library.vendor != "amd"]
    if not libraries:
        raise BadInputError(
            f"cannot build for {processor}: the targets are all AMD's, and ROCm has no "
            f"{processor} runtime; add an NVIDIA target, or build with --archs {X86_64}"
        )
    for library in libraries:
        if not library.toolchain.is_pinned:
            raise BadInputError(
                f"cannot build for {processor}: library {library.name} has your own toolchain "
                f"{library.toolchain}, and only a pinned one comes with CUDA's runtime for "
                f"{processor}; name one such as cuda-13.4, or build with --archs {X86_64}"
            )
    crossed = (
        replace(each, toolchain=replace(each.toolchain, processor=processor)) for each in libraries
    )
    return replace(matrix, libraries=tuple(crossed))


@contextmanager
def explaining_failures(processor: str) -> Iterator[None]:
    """Adds the cause to the error of a step that could work for x86-64 alone."""
    try:
        yield
    except StepFailedError as error:
        output = "\n".join(error.output) if processor != X86_64 else ""
        for pattern, cause in _CAUSES:
            if re.search(pattern, output):
                advice = cause.format(processor=processor)
                error.args = (f"{error}\n\nIt cannot be cross-built for {processor}. {advice}",)
                break
        raise

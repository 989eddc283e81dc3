"""Makes a program for the emulator from one HIP source."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from manygpu.arch import Target
from manygpu.containers.toolkits import pinned_toolkit
from manygpu.emulator.native import library_path
from manygpu.errors import BadInputError
from manygpu.progress import Progress
from manygpu.toolchains.components import component_named
from manygpu.toolchains.pins import preferred_toolchains
from manygpu.toolchains.store import unpacked

# As hipcc does, but with the lines that a finding needs.
_COMPILING = ("-std=c++17", "-O3", "-gline-tables-only", "-D__HIP_PLATFORM_AMD__=1")
_LINKING = ("-no-hip-rt", "-pthread", "-ldl", "-static-libstdc++", "-static-libgcc")
_MISSING_ROCM_HEADER = re.compile(rb"'(hip[a-z]+|roc[a-z]+|thrust)/[^']+' file not found")


def compile_program(
    source: Path, target: Target, flags: Sequence[str], folder: Path, progress: Progress
) -> Path:
    """The compiler's messages go to `progress`."""
    toolchain = preferred_toolchains("amd")[0]
    toolkit = pinned_toolkit(toolchain, unpacked(component_named(toolchain.name), progress))
    compiler = toolkit.command(unpacked(component_named("host"), progress))
    program = folder / source.stem
    inputs: list[str | Path] = ["-x", "hip", source.absolute(), "-Xlinker", library_path()]
    options = [*_COMPILING, f"--offload-arch={target}", *flags, *_LINKING]
    command = [*compiler, *inputs, *options, "-o", program]
    done = subprocess.run(command, stderr=subprocess.PIPE, check=False)
    if _MISSING_ROCM_HEADER.search(done.stderr):  # a large download, which few sources need
        headers = unpacked(component_named(f"{toolchain.name}-headers"), progress) / "usr/include"
        done = subprocess.run([*command, "-isystem", headers], stderr=subprocess.PIPE, check=False)
    for line in done.stderr.decode(errors="replace").splitlines():
        progress(line)
    if done.returncode:
        raise BadInputError(f"{source} does not compile for {target}; the compiler says why above")
    return program

"""What a case's image holds, and where."""

from pathlib import Path

from manygpu.repro.trial import Trial
from manygpu.toolchains.components import component_named

CASE = Path("/case")
WORK = Path("/tmp/build")
USER = "65534:65534"  # nobody
HIP_RUNTIME = "hip-runtime-6"  # the newest of AMD's runtimes that runs on the image's glibc
WITH_OBJDUMP = "rocm-7.2"  # this toolchain has the very disassembler that manygpu pins

_PYTHON = component_named("repro")
PACKAGE = _PYTHON.home / _PYTHON.site / "manygpu"
JUDGE = (str(_PYTHON.home / "bin/python"), "-I", "-m", "manygpu.repro.inside")


def tools(trial: Trial) -> list[str]:
    """The components that go on top of the toolchain."""
    if trial.vendor == "nvidia":
        return ["repro", "nvdisasm"]
    if trial.vendor == "amd" and trial.toolchain.name != WITH_OBJDUMP:
        return ["repro", "llvm-objdump"]
    return ["repro"]

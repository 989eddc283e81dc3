"""Building for another processor: a cross gcc for the host code, and qemu to run the result."""

from dataclasses import dataclass
from pathlib import Path

from manygpu.toolchains.components import Component, component_named
from manygpu.toolchains.processors import for_processor

# Armv8.2, as in a Jetson Orin. Every later machine with an NVIDIA GPU has its instructions.
_EMULATED_MODEL = "neoverse-n1"


def cross_component(processor: str) -> Component:
    return component_named(for_processor("host", processor))


@dataclass(frozen=True)
class CrossTools:
    processor: str
    folder: Path  # where a command sees the component

    @property
    def qemu(self) -> list[str]:
        """Goes before a program, which then runs on the glibc 2.28 of the sysroot."""
        program = self.folder / "bin" / f"qemu-execve-{self.processor}"
        return [str(program), "-cpu", _EMULATED_MODEL, "-L", str(self.folder / "sysroot")]

    @property
    def runtime_libraries(self) -> Path:
        """gcc's own, such as libgomp."""
        return self.folder / "runtime"

    @property
    def emulator(self) -> list[str]:
        """For a program that a build compiles for its own use, and may link to those."""
        return [*self.qemu, "-E", f"LD_LIBRARY_PATH={self.runtime_libraries}"]

    @property
    def cmake_settings(self) -> dict[str, object]:
        """Each name lacks its CMAKE_."""
        return {
            "SYSTEM_NAME": "Linux",
            "SYSTEM_PROCESSOR": self.processor,
            "CROSSCOMPILING_EMULATOR": ";".join(self.emulator),
        }

    def tool(self, name: str) -> Path:
        return self.folder / "bin" / f"{self.processor}-conda-linux-gnu-{name}"

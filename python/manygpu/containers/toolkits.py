"""Where a GPU compiler's parts are, and what CMake must be told to use them.

Host code is always compiled against the pinned gcc's libstdc++ and its glibc 2.28 sysroot, so a
library's platform tag does not depend on the toolkit, the image or the host.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from manygpu.containers.cross import CrossTools
from manygpu.containers.environment import Environment
from manygpu.toolchains.components import digest_of
from manygpu.toolchains.pins import Toolchain

_TRIPLE = "x86_64-conda-linux-gnu"

# glibc 2.28 systems have a far older libstdc++ than gcc 14's.
_STATIC_RUNTIMES = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"


@dataclass(frozen=True)
class Toolkit:
    compiler: Path  # nvcc or clang++
    root: Path
    cuda_version: tuple[int, int] | None = None
    clang_major: int | None = None
    device_libraries: Path | None = None  # None where clang finds them by itself

    def added_to(self, environment: Environment, host: Path, fingerprint: str) -> Environment:
        """`host` is where `environment` sees the host component."""
        settings = self._cuda(host) if self.cuda_version else self._hip(host)
        arguments = (*host_cmake_arguments(host), *_definitions(settings))
        return replace(
            environment,
            identity=digest_of(fingerprint, arguments),
            fingerprint=fingerprint,
            cmake_arguments=arguments,
            cuda_version=self.cuda_version,
            clang_major=self.clang_major,
        )

    def crossing(self, environment: Environment, cross: CrossTools) -> Environment:
        """`environment` is an engine's `cross_environment`, and sees this toolkit of CUDA's."""
        settings = {"CUDA_COMPILER": self.compiler, "CUDA_HOST_COMPILER": cross.tool("g++")}
        arguments = (*environment.cmake_arguments, *_definitions(settings))
        return replace(
            environment,
            identity=digest_of(environment.identity, environment.fingerprint, arguments),
            cmake_arguments=arguments,
            cuda_version=self.cuda_version,
        )

    def command(self, host: Path | None) -> list[str]:
        """The compiler with its flags. With no `host`, it uses the system's C++ compiler."""
        if host is None:
            return [
                str(self.compiler),
                *([] if self.cuda_version else [f"--rocm-path={self.root}"]),
            ]
        flags = [f"-ccbin={_tool(host, 'g++')}"] if self.cuda_version else self._hip_flags(host)
        return [str(self.compiler), *flags]

    def _cuda(self, host: Path) -> dict[str, object]:
        return {"CUDA_COMPILER": self.compiler, "CUDA_HOST_COMPILER": _tool(host, "g++")}

    def _hip_flags(self, host: Path) -> list[str]:
        flags = [
            f"--rocm-path={self.root}",
            f"--target={_TRIPLE}",
            f"--sysroot={host / _TRIPLE / 'sysroot'}",
            f"--gcc-toolchain={host}",
            # CMake's compiler check links the HIP runtime, which needs a newer glibc than this.
            "-Wl,--allow-shlib-undefined",
            "-Wno-unused-command-line-argument",
        ]
        if self.device_libraries:
            flags.append(f"--rocm-device-lib-path={self.device_libraries}")
        return flags

    def _hip(self, host: Path) -> dict[str, object]:
        return {
            "HIP_COMPILER": self.compiler,
            "HIP_PLATFORM": "amd",
            "HIP_COMPILER_ROCM_ROOT": self.root,
            "HIP_FLAGS": shlex.join(self._hip_flags(host)),
            # Debian's HIP keeps its CMake files in a folder of this name.
            "LIBRARY_ARCHITECTURE": "x86_64-linux-gnu",
        }


@dataclass(frozen=True)
class Compilers:
    """An environment's tools, at the paths that its commands see."""

    host: Path  # the host component
    device: Path  # nvcc or clang++
    root: Path  # of the toolkit
    device_flags: tuple[str, ...]

    @classmethod
    def of(cls, environment: Environment) -> "Compilers":
        pairs = (word.removeprefix("-DCMAKE_") for word in environment.cmake_arguments)
        settings = dict(pair.split("=", 1) for pair in pairs)
        device = Path(settings.get("CUDA_COMPILER") or settings["HIP_COMPILER"])
        return cls(
            host=Path(settings["CXX_COMPILER"]).parents[1],
            device=device,
            root=Path(settings.get("HIP_COMPILER_ROCM_ROOT", device.parents[1])),
            device_flags=tuple(shlex.split(settings.get("HIP_FLAGS", ""))),
        )

    def host_tool(self, name: str) -> Path:
        return _tool(self.host, name)


def pinned_toolkit(toolchain: Toolchain, folder: Path) -> Toolkit:
    """The layout that the links in packages.toml give every pinned toolchain."""
    root = folder / "toolkit"
    if toolchain.cuda:
        return Toolkit(root / "bin/nvcc", root, cuda_version=toolchain.cuda)
    return Toolkit(
        folder / "bin/clang++",
        root,
        clang_major=toolchain.clang,
        device_libraries=folder / "bitcode",
    )


def host_cmake_arguments(host: Path) -> tuple[str, ...]:
    return _definitions({"C_COMPILER": _tool(host, "gcc"), "CXX_COMPILER": _tool(host, "g++")})


def host_variables(host: Path) -> dict[str, str]:
    """For a build back end, which takes no CMake arguments from the caller."""
    compilers = {"CC": str(_tool(host, "gcc")), "CXX": str(_tool(host, "g++"))}
    return compilers | {"LDFLAGS": _STATIC_RUNTIMES}


def cross_cmake_arguments(cross: CrossTools) -> tuple[str, ...]:
    compilers = {"C_COMPILER": cross.tool("gcc"), "CXX_COMPILER": cross.tool("g++")}
    return _definitions(cross.cmake_settings | compilers)


def cross_variables(cross: CrossTools) -> dict[str, str]:
    compilers = {"CC": str(cross.tool("gcc")), "CXX": str(cross.tool("g++"))}
    return compilers | {"LDFLAGS": _STATIC_RUNTIMES}


def _tool(host: Path, name: str) -> Path:
    return host / "bin" / f"{_TRIPLE}-{name}"


def _definitions(settings: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(f"-DCMAKE_{name}={value}" for name, value in settings.items())

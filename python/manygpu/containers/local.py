"""The local engine: the pinned toolchains run from the user's cache, with no container."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from manygpu.containers.cross import CrossTools, cross_component
from manygpu.containers.engine import Engine
from manygpu.containers.environment import Argv, Environment, Mount
from manygpu.containers.probe import find_toolkit, no_toolkit
from manygpu.containers.process import LIFELINE, stream
from manygpu.containers.toolkits import (
    cross_cmake_arguments,
    cross_variables,
    host_cmake_arguments,
    host_variables,
    pinned_toolkit,
)
from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.toolchains.components import component_named, digest_of
from manygpu.toolchains.pins import Toolchain
from manygpu.toolchains.processors import X86_64
from manygpu.toolchains.store import unpacked

# Variables that would steer a compiler here, and that a container would not see.
_COMPILER_VARIABLES = re.compile(
    r"(C|CXX|CPP|LD|CUDA|HIP)FLAGS|CC|CXX|CUDACXX|CUDAHOSTCXX|CUDAARCHS|HIPCXX|NVCC_\w+"
    r"|CPATH|(C|CPLUS)_INCLUDE_PATH|(LIBRARY|COMPILER|LD_RUN|ROCM|HIP|HIP_DEVICE_LIB)_PATH"
    r"|GCC_EXEC_PREFIX|CMAKE_(PREFIX_PATH|TOOLCHAIN_FILE)"
)
_OLDEST_GLIBC = (2, 28)


@dataclass(frozen=True, kw_only=True)
class LocalEnvironment(Environment):
    commands: Path  # goes first on PATH
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        on_line: Callable[[str], None],
    ) -> int:
        kept = {name: os.environ[name] for name in os.environ.keys() - _steering_variables()}
        variables = {**kept, **self.variables, **(env or {})}
        variables["PATH"] = f"{self.commands}:{variables.get('PATH', os.defpath)}"
        return stream([*LIFELINE, *argv], on_line, env=variables, cwd=cwd)

    def command_line(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> str:
        options = [f"--unset={name}" for name in _steering_variables()]
        options += [f"--chdir={cwd}"] if cwd else []
        variables = {**self.variables, **(env or {})}
        inherited = shlex.quote(variables.pop("PATH")) if "PATH" in variables else '"$PATH"'
        words = [*(f"{name}={value}" for name, value in variables.items()), *map(str, argv)]
        path = f"PATH={shlex.quote(str(self.commands))}:{inherited}"
        return f"{shlex.join(['env', *options])} {path} {shlex.join(words)}"


def _steering_variables() -> list[str]:
    return sorted(filter(_COMPILER_VARIABLES.fullmatch, os.environ))


class LocalEngine(Engine):
    name = "local"
    is_container = False

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def prepare(self, toolchain: Toolchain, progress: Progress) -> Environment:
        if toolchain.image:
            raise CannotRunError(
                f"The toolchain image {toolchain.image!r} needs Docker or Podman, and the engine "
                f"is local because {self.reason}; use one of them, or name a pinned toolchain."
            )
        if toolchain.processor != X86_64:
            return self._prepare_cross(toolchain, progress)
        host = _host_folder(progress)
        bare = LocalEnvironment(identity=host.name, commands=host / "commands")
        if toolchain.root:
            if not (found := find_toolkit(toolchain, bare)):
                raise no_toolkit(toolchain)
            toolkit, fingerprint = found
        else:
            folder = unpacked(component_named(toolchain.name), progress)
            toolkit, fingerprint = pinned_toolkit(toolchain, folder), folder.name
        return toolkit.added_to(bare, host, fingerprint)

    def host_environment(self, progress: Progress) -> Environment:
        host = _host_folder(progress)
        return LocalEnvironment(
            identity=digest_of(str(host)),
            cmake_arguments=host_cmake_arguments(host),
            commands=host / "commands",
            variables=host_variables(host),
        )

    def cross_environment(self, processor: str, progress: Progress) -> LocalEnvironment:
        host, cross = _host_folder(progress), _cross_tools(processor, progress)
        return LocalEnvironment(
            identity=digest_of(str(host), str(cross.folder)),
            cmake_arguments=cross_cmake_arguments(cross),
            commands=host / "commands",
            variables=cross_variables(cross),
        )

    def _prepare_cross(self, toolchain: Toolchain, progress: Progress) -> Environment:
        folder = unpacked(component_named(toolchain.component), progress)
        bare = self.cross_environment(toolchain.processor, progress)
        return pinned_toolkit(toolchain, folder).crossing(
            replace(bare, fingerprint=folder.name, variables={}),
            _cross_tools(toolchain.processor, progress),
        )

    def wheel_image(self, python: tuple[int, int], progress: Progress) -> str:
        raise CannotRunError("The local engine has no images; use Docker or Podman for one.")

    def cibuildwheel_environment(self) -> dict[str, str]:
        raise CannotRunError("The local engine cannot run cibuildwheel; use Docker or Podman.")


def _cross_tools(processor: str, progress: Progress) -> CrossTools:
    return CrossTools(processor, unpacked(cross_component(processor), progress))


def _host_folder(progress: Progress) -> Path:
    _require_glibc()
    return unpacked(component_named("host"), progress)


def _require_glibc() -> None:
    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or "no glibc"
    except (OSError, ValueError):
        libc = "no glibc"
    if tuple(map(int, re.findall(r"\d+", libc))) < _OLDEST_GLIBC:
        raise CannotRunError(
            f"This host has {libc}, and the pinned compilers need glibc 2.28; use Docker or Podman."
        )

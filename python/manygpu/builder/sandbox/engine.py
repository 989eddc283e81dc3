"""An engine for a fetched project's CMake build, whose folders the host reads afterwards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from manygpu.builder.fetching.trees import remove_links_out_of
from manygpu.containers.engine import Engine
from manygpu.containers.environment import Argv, Environment, Mount
from manygpu.progress import Progress
from manygpu.toolchains.pins import Toolchain


class IsolatingEngine(Engine):
    def __init__(self, engine: Engine, *, network: bool) -> None:
        self._engine, self._network = engine, network
        self.name, self.reason, self.is_container = engine.name, engine.reason, engine.is_container

    def prepare(self, toolchain: Toolchain, progress: Progress) -> Environment:
        inner = self._engine.prepare(toolchain, progress).isolated(network=self._network)
        shared = {field.name: getattr(inner, field.name) for field in fields(Environment)}
        return _WithoutLinks(inner=inner, **shared)

    def host_environment(self, progress: Progress) -> Environment:
        return self._engine.host_environment(progress)

    def cross_environment(self, processor: str, progress: Progress) -> Environment:
        return self._engine.cross_environment(processor, progress).isolated(network=self._network)

    def wheel_image(self, python: tuple[int, int], progress: Progress) -> str:
        return self._engine.wheel_image(python, progress)

    def cibuildwheel_environment(self) -> dict[str, str]:
        return self._engine.cibuildwheel_environment()


@dataclass(frozen=True, kw_only=True)
class _WithoutLinks(Environment):
    """A link that a command leaves behind would lead the host to a file of its own."""

    inner: Environment

    def run(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        on_line: Callable[[str], None],
    ) -> int:
        try:
            return self.inner.run(argv, mounts=mounts, env=env, cwd=cwd, on_line=on_line)
        finally:
            for mount in mounts:
                if mount.writable:
                    remove_links_out_of(mount.path)

    def command_line(
        self,
        argv: Argv,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> str:
        return self.inner.command_line(argv, mounts=mounts, env=env, cwd=cwd)

    def shell(
        self,
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        wrapper: Argv = (),
    ) -> int:
        return self.inner.shell(mounts=mounts, env=env, cwd=cwd, wrapper=wrapper)

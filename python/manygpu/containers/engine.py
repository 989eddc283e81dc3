"""What the builder asks of a way to run toolchains."""

from abc import ABC, abstractmethod

from manygpu.containers.environment import Environment
from manygpu.progress import Progress
from manygpu.toolchains.pins import Toolchain


class Engine(ABC):
    name: str  # "docker", "podman" or "local"
    reason: str  # why it was chosen, as a clause: "Docker 20.10.24 is running"
    is_container: bool

    @abstractmethod
    def prepare(self, toolchain: Toolchain, progress: Progress) -> Environment:
        """Build the toolchain's image, or unpack it into the cache, unless that is done."""

    @abstractmethod
    def host_environment(self, progress: Progress) -> Environment:
        """gcc with a glibc 2.28 sysroot, on this host. CC and CXX name it, and it has patchelf."""

    @abstractmethod
    def cross_environment(self, processor: str, progress: Progress) -> Environment:
        """gcc for another processor, with a glibc 2.28 sysroot. CC and CXX name it."""

    @abstractmethod
    def wheel_image(self, python: tuple[int, int], progress: Progress) -> str:
        """The name of a manylinux_2_28 image for cibuildwheel, with CPython 3.12 and `python`."""

    @abstractmethod
    def cibuildwheel_environment(self) -> dict[str, str]:
        """Variables to add to cibuildwheel's own, so that its container reaches the index.

        They set CIBW_CONTAINER_ENGINE, CIBW_ENVIRONMENT_PASS_LINUX and the variables it names.
        The image needs the `build[uv]` front end.
        """

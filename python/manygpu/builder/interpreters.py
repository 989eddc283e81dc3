"""The Pythons that wheels are built for."""

import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from manygpu.errors import CannotRunError
from manygpu.toolchains.components import component_named, recipes
from manygpu.toolchains.environment import Progress
from manygpu.toolchains.store import unpacked

STABLE_ABI = (3, 12)  # nanobind's starts here
CALLER = (sys.version_info.major, sys.version_info.minor)


@dataclass(frozen=True)
class Wheel:
    path: Path
    python: tuple[int, int]  # the version that built it

    @property
    def fits_caller(self) -> bool:
        return not parse_wheel_filename(self.path.name)[3].isdisjoint(sys_tags())


def host_python(version: tuple[int, int], progress: Progress) -> Path:
    """An interpreter on this host: the calling one, or else a pinned one from the cache."""
    return Path(sys.executable) if version == CALLER else pinned_python(version, progress)


def pinned_python(version: tuple[int, int], progress: Progress) -> Path:
    name = "python-{}.{}".format(*version)
    if name not in recipes():
        raise CannotRunError(f"{name} is not pinned, so it gets no wheel; build with Python 3.12")
    return unpacked(component_named(name), progress) / "bin" / "python3"

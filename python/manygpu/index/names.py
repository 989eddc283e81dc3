"""What a wheel's file name says: its project, its toolkit and the torch that it fits."""

import re
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

from manygpu.errors import BadInputError

# The name goes into paths, links and commands, and `packaging` lets any text pass as a tag.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+!-]*")
_TOOLKIT = re.compile(r"(?<![a-z0-9])(cu[0-9]{3,4}|rocm[0-9]+(\.[0-9]+)?)(?=$|\.|torch)")
_TORCH = re.compile(r"torch(?P<version>[0-9]+\.[0-9]+(\.[0-9]+)?)(?P<stable>stable)?")
# A project's own label can stand before the build's, and a library's name after it.
_BUILDS_LABEL = re.compile(rf".*({_TOOLKIT.pattern}{_TORCH.pattern})(?=$|\.)")


@dataclass(frozen=True)
class WheelName:
    project: str  # normalized, as in an index's URLs
    version: Version
    build: BuildTag
    tags: frozenset[Tag]
    toolkit: str | None  # cu130 or rocm7.2
    torch: str | None
    fits_later_torches: bool

    @classmethod
    def parse(cls, file: str) -> "WheelName":
        try:
            if not _PLAIN.fullmatch(file):
                raise ValueError
            project, version, build, tags = parse_wheel_filename(file)
        except ValueError:
            raise BadInputError(
                "its file name is not that of a wheel; give it the name that the build gave it"
            ) from None
        label = version.local or ""
        label = found[1] if (found := _BUILDS_LABEL.match(label)) else label
        toolkit, torch = _TOOLKIT.search(label), _TORCH.search(label)
        return cls(
            project,
            version,
            build,
            tags,
            toolkit[0] if toolkit else None,
            torch["version"] if torch else None,
            bool(torch and torch["stable"]),
        )

    def fits_torch(self, torch: str) -> bool:
        """`torch` is 2.11 for a whole series, or 2.11.1 for one release."""
        if self.torch is None:
            return True
        if self.fits_later_torches:
            return Version(torch) >= Version(self.torch)
        return f"{torch}.".startswith(f"{self.torch}.")

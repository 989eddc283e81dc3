"""What a reporter's `manygpu doctor --json` says, and how near the pinned toolchains come to it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manygpu.arch import Target
from manygpu.errors import BadInputError
from manygpu.toolchains.pins import Toolchain

# Best first: AMD's clang names its ROCm release, and another clang has only its own version.
_COMPILERS = {
    "nvidia": {"cuda": r"CUDA (\d{1,3}\.\d{1,2})"},
    "amd": {"rocm": r"ROCm (\d{1,3}\.\d{1,2})", "clang": r"clang (\d{1,3})"},
}
_RUNTIMES = {
    "nvidia": {"cuda": r"libcudart[-\w]*\.so\.(\d{1,3}(?:\.\d{1,2})?)"},
    "amd": {"rocm": r"libamdhip64[-\w]*\.so\.(\d{1,3}(?:\.\d{1,2})?)"},
}


@dataclass(frozen=True)
class Report:
    gpus: list[Target]
    compilers: list[str]
    runtimes: list[str]

    def version(self, vendor: str) -> str | None:
        """The compiler that built most of the reporter's libraries, or else their runtime."""
        for texts, patterns in ((self.compilers, _COMPILERS), (self.runtimes, _RUNTIMES)):
            for kind, pattern in patterns[vendor].items():
                if found := Counter(re.findall(pattern, "\n".join(texts))):
                    return f"{kind}-{found.most_common(1)[0][0]}"
        return None


def read_doctor(path: Path) -> Report:
    try:
        return _report(json.loads(path.read_bytes()))
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}; check its name") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadInputError(
            f"{path} is not a report that this manygpu reads; make one with manygpu doctor --json"
        ) from None


def _report(document: Any) -> Report:
    if document["schema"] != 1:
        raise ValueError
    # manygpu is installed to write the report, so it is rarely what the report is about.
    others = [package for package in document["packages"] if package["name"] != "manygpu"]
    libraries = [
        each for package in others or document["packages"] for each in package["libraries"]
    ]
    gpus = sorted(document["gpus"], key=lambda gpu: gpu["hidden_by"] is not None)
    return Report(
        gpus=[Target(Target.parse(gpu["target"]).name) for gpu in gpus],
        compilers=[str(compiler) for library in libraries for compiler in library["compilers"]],
        runtimes=[f"{runtime['path']}" for runtime in document["runtimes"]],
    )


def distance(reported: str, toolchain: Toolchain) -> int:
    kind, _, version = reported.partition("-")
    major, minor, *_ = (*map(int, version.split(".")), 0)
    ours = (toolchain.clang or 0, 0) if kind == "clang" else toolchain.cuda or toolchain.hip
    assert ours is not None
    return abs(100 * (ours[0] - major) + ours[1] - minor)


def near_match(reported: str | None, toolchain: Toolchain) -> list[str]:
    """A note, unless this is the reporter's compiler or an image that the user chose."""
    if not (reported and toolchain.is_pinned):
        return []
    # The pinned ROCm toolchains have upstream's clang, where ROCm itself has AMD's fork.
    if reported in (toolchain.cuda and toolchain.name, f"clang-{toolchain.clang}"):
        return []
    ours = f"{toolchain}" + f" with upstream clang {toolchain.clang}" * bool(toolchain.clang)
    return [
        f"{ours} is only a near match for the reporter's {reported}; "
        "for that very compiler, name the vendor's image as the toolchain"
    ]

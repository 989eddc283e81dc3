"""Components: the recipes in packages.toml, with the files that packages.lock pins for them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from manygpu._toml import tomllib
from manygpu.toolchains.processors import AARCH64, X86_64

RECIPES = Path(__file__).with_name("packages.toml")
LOCK = Path(__file__).with_name("packages.lock")
SNAPSHOT_LOCK = Path(__file__).with_name("snapshot.lock")

_LAYOUT = 1  # raise it when the same packages are unpacked in a new way


@dataclass(frozen=True)
class PinnedFile:
    source: str  # "conda", "debian" or "wheels"
    path: str  # below the mirror's root; for a wheel, its file name
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def processor(self) -> str:
        is_arm = self.path.startswith(f"linux-{AARCH64}/") or self.path.endswith(f"{AARCH64}.whl")
        return AARCH64 if is_arm else X86_64


@dataclass(frozen=True)
class Component:
    name: str
    files: tuple[PinnedFile, ...]
    home: Path
    site: str
    omit: tuple[str, ...]
    keep: tuple[str, ...]
    links: Mapping[str, str]

    @property
    def digest(self) -> str:
        hashes = sorted(file.sha256 for file in self.files)
        layout = (_LAYOUT, str(self.home), self.site, self.omit, self.keep, self.links)
        return digest_of(hashes, layout)


def digest_of(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


@cache
def recipes() -> dict[str, Any]:
    return tomllib.loads(RECIPES.read_text(encoding="utf-8"))


@cache
def snapshot_hashes() -> dict[str, str]:
    """From each Debian file's SHA-256 to its SHA-1, which only says where to find it."""
    return dict(json.loads(SNAPSHOT_LOCK.read_text(encoding="utf-8")))


def pinned_pythons() -> list[tuple[int, int]]:
    versions = (re.fullmatch(r"python-(\d+)\.(\d+)", name) for name in recipes())
    return [(int(version[1]), int(version[2])) for version in versions if version]


@cache
def component_named(name: str) -> Component:
    recipe = recipes()[name]
    pinned = json.loads(LOCK.read_text(encoding="utf-8"))[name]
    own = (
        PinnedFile(source, path, sha256)
        for source, files in pinned.items()
        for path, sha256 in files.items()
    )
    base = component_named(recipe["extends"]) if "extends" in recipe else None
    return Component(
        name=name,
        files=(*(base.files if base else ()), *own),
        home=Path(recipe.get("home", f"/opt/manygpu/{name}")),
        site=recipe.get("site", "."),
        omit=tuple(recipe.get("omit", ())),
        keep=tuple(recipe.get("keep", ())),
        links={**(base.links if base else {}), **recipe.get("links", {})},
    )

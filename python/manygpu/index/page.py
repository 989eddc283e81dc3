"""The page for people. What fits what is worked out here, so its script only has to filter."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict
from functools import cache
from html import escape
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.version import Version

from manygpu.arch import Target, compatibility
from manygpu.arch.cards import CARDS, host_processor
from manygpu.arch.catalog import CUBIN_DRIVERS, PROCESSORS
from manygpu.arch.compatible import load_order
from manygpu.binary.code import as_target
from manygpu.errors import BadInputError
from manygpu.index.channels import narrowest_channel
from manygpu.index.entry import VARIANTS, Entry
from manygpu.index.listings import GENERATOR
from manygpu.wording import format_size, in_order

_HERE = Path(__file__).parent
_PYTHON_MINORS = range(10, 15)  # offered even when no wheel names them
_LATER_TORCH = "later"
_RARE_SETTINGS = {"xnack+", "sramecc-"}  # a GPU has these only where somebody has changed them


def page_for_people(
    entries: Sequence[Entry], channels: Iterable[str], partial: Container[str]
) -> str:
    wheels = [entry for entry in entries if entry.channel != VARIANTS]
    wheels.sort(key=lambda entry: (entry.path not in partial, entry.name.version), reverse=True)
    pythons = _pythons({tag for entry in wheels for tag in entry.name.tags})
    torches = _torches_by_project(wheels)
    data = {
        "gpus": _gpus({row.target for entry in wheels for row in entry.targets}),
        "armCards": [card for card in CARDS if host_processor(card)],
        "pythons": pythons,
        "torches": [*sorted(set().union(*torches.values()), key=_torch_order), _LATER_TORCH],
        "wheels": [_wheel(entry, pythons, torches[entry.name.project]) for entry in wheels],
    }
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    parts = {
        "generator": GENERATOR,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "script": script,
        # With no < in it, a wheel's text cannot end the element that holds it.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "channels": "\n".join(f'<li><a href="{c}/">{c}</a></li>' for c in map(escape, channels)),
    }
    template = (_HERE / "page.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], template)


def _torches_by_project(wheels: Iterable[Entry]) -> defaultdict[str, set[str]]:
    """Another project's torch may not exist for this one's toolkit."""
    torches = defaultdict(set)
    for entry in wheels:
        if entry.name.torch:
            torches[entry.name.project].add(entry.name.torch)
    return torches


def _torch_order(torch: str) -> tuple[int, ...]:
    return Version(torch).release


def _wheel(entry: Entry, pythons: tuple[str, ...], torches: set[str]) -> dict[str, object]:
    name = entry.name
    fitting = [torch for torch in sorted(torches) if name.torch and name.fits_torch(torch)]
    cuda = re.fullmatch(r"cu([0-9]+)[0-9]", entry.channel)
    return {
        "project": name.project,
        "version": str(name.version),
        "release": name.version.public,
        "isPrerelease": name.version.is_prerelease,
        "summary": entry.summary,
        "path": entry.path,
        "sha256": entry.sha256,
        "size": format_size(entry.size),
        "toolkit": name.toolkit,
        "channel": narrowest_channel(entry),
        "driver": cuda and CUBIN_DRIVERS.get(int(cuda[1])),
        "torches": fitting + [_LATER_TORCH] * name.fits_later_torches,
        "pythons": _pythons_of(name.tags, entry.requires_python, pythons),
        "processors": sorted({_processor(tag) for tag in name.tags}),
        "targets": list(map(asdict, entry.targets)),
        "unchecked": entry.unchecked,
    }


def _gpus(held: set[str]) -> list[dict[str, object]]:
    """Each GPU, with the targets in the index that it runs, the one that it prefers first."""
    code = [each for each in map(as_target, held) if _RARE_SETTINGS.isdisjoint(each.features)]
    code.sort(key=lambda each: (load_order(each), str(each)))
    names = {
        each.name if each.vendor == "amd" else each.name.rstrip("af")
        for each in code
        if not (each.is_ptx or each.is_generic)
    }
    sold = (name for name, entry in PROCESSORS.items() if not entry.is_upcoming)
    return [
        {
            "target": name,
            "cards": [card for card, target in CARDS.items() if target == name],
            "runs": [str(each) for each in code if _runs(each, name)],
        }
        for name in reversed(in_order([*sold, *names]))
    ]


def _runs(code: Target, gpu: str) -> bool:
    try:
        return bool(compatibility(code, gpu))
    except BadInputError:  # a wheel can hold a target that the catalog refuses
        return False


def _pythons(tags: Iterable[Tag]) -> tuple[str, ...]:
    named = (re.fullmatch(r"cp3([0-9]{1,2})(t?)", tag.abi) for tag in tags)
    versions = {(minor, "") for minor in _PYTHON_MINORS}
    versions |= {(int(match[1]), match[2]) for match in named if match}
    return tuple(f"3.{minor}{suffix}" for minor, suffix in sorted(versions))


@cache
def _pythons_of(tags: frozenset[Tag], required: str | None, pythons: tuple[str, ...]) -> list[str]:
    own = {(tag.interpreter, tag.abi) for tag in tags}
    allowed = SpecifierSet(required or "")
    return [python for python in pythons if own & _tags_of(python) and _admits(allowed, python)]


def _admits(allowed: SpecifierSet, python: str) -> bool:
    """Whether its first or its last bug-fix release is allowed."""
    return any(f"{python.removesuffix('t')}.{patch}" in allowed for patch in (0, 99))


@cache
def _tags_of(python: str) -> set[tuple[str, str]]:
    abi = "cp" + python.replace(".", "")
    version = 3, int(python.removesuffix("t").partition(".")[2])
    tags = [*cpython_tags(version, [abi], ["any"]), *compatible_tags(version, None, ["any"])]
    return {(tag.interpreter, tag.abi) for tag in tags}


def _processor(tag: Tag) -> str:
    return re.sub(r"^(many)?linux(_[0-9]+_[0-9]+|[0-9]*)_", "", tag.platform)

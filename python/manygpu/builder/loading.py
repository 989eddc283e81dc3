"""Loads each library of an installed wheel, with all its symbols bound."""

import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, TypedDict

from manygpu.builder.audits import require_none
from manygpu.builder.commands import answer
from manygpu.builder.jobs import Installed
from manygpu.builder.sandbox.inside import SCRIPTS
from manygpu.builder.sandbox.inside.load import RESULTS
from manygpu.containers.environment import Mount
from manygpu.records.manifest import manifests_by_library
from manygpu.toolchains.processors import AARCH64, X86_64

_LIBRARY_NAME = re.compile(r".*\.so(\.\d+)*")
_PLUGIN_NAME = re.compile(r"(.*/)?lib[^./]*\.so[.\d]*")
_IN_SITE = re.compile(r"[^/]+\.data/(?:platlib|purelib)/(.*)|(?![^/]+\.data/)(.*)")
_MISSING = re.compile(r"([^\s:]+): cannot open shared object file")
_SHARED = {X86_64: b"\x03\x00\x3e\x00", AARCH64: b"\x03\x00\xb7\x00"}  # e_type and e_machine


class Load(TypedDict):
    path: str
    status: Literal["loaded", "not loaded"]
    detail: str


def load_libraries(wheel: Path, installed: Installed) -> list[Load]:
    """Raises for a library that would load on no machine."""
    places = dict(_libraries(wheel, installed.processor))
    request = wheel.with_name("load.json")
    paths = [installed.site / place if place else None for place in places.values()]
    libraries = list(filter(None, paths))
    details = {"libraries": libraries, "modules": installed.modules, "runtimes": installed.runtimes}
    request.write_text(json.dumps(details, default=str))
    commands = installed.commands("loading")
    commands = replace(
        commands,
        mounts=[*commands.mounts, Mount(request), *(Mount(path) for path in installed.runtimes)],
        env={**(commands.env or {}), "LD_LIBRARY_PATH": ":".join(map(str, installed.stand_ins))},
    )
    lines = commands.run(
        "load its libraries", [installed.python, "-I", SCRIPTS / "load.py", request]
    )
    results = dict(zip(libraries, answer(lines, RESULTS), strict=True))
    loads, problems = [], []
    bound = "all its symbols were bound" + (", under qemu" if installed.processor != X86_64 else "")
    for name, path in zip(places, paths, strict=True):
        if path is None:
            loads.append(Load(path=name, status="not loaded", detail="it installs outside Python"))
            continue
        error, could_borrow = results[path]
        cause = (error or "").replace(f"{installed.site}/", "").removeprefix(f"{name}: ")
        # Our own back ends share the names of their functions, and must each stand alone.
        may_borrow = could_borrow and name not in manifests_by_library(wheel)
        if error is None or (may_borrow and _opens_libraries_globally(wheel)):
            loads.append(Load(path=name, status="loaded", detail=bound))
        elif may_borrow and _PLUGIN_NAME.fullmatch(name):  # native code may open them globally
            detail = f"it loads only if another library of the wheel is opened globally ({cause})"
            loads.append(Load(path=name, status="not loaded", detail=detail))
        elif (missing := _MISSING.search(error)) and any(
            fnmatch(missing[1], pattern) for pattern in installed.machine_libraries
        ):
            detail = f"it needs {missing[1]}, which comes with a GPU machine's own software"
            loads.append(Load(path=name, status="not loaded", detail=detail))
        else:
            problems.append(f"{name} does not load: {cause}")
    require_none(problems, wheel, "the loading of its libraries")
    return loads


def _opens_libraries_globally(wheel: Path) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        sources = (name for name in archive.namelist() if name.endswith(".py"))
        return any(b"RTLD_GLOBAL" in archive.read(name) for name in sources)


def _libraries(wheel: Path, processor: str) -> Iterator[tuple[str, str | None]]:
    """Each shared library's name in the wheel, and its place below site-packages."""
    with zipfile.ZipFile(wheel) as archive:
        for name in filter(_LIBRARY_NAME.fullmatch, sorted(archive.namelist())):
            with archive.open(name) as member:
                head = member.read(20)
            if head.startswith(b"\x7fELF") and head[16:] == _SHARED[processor]:
                place = _IN_SITE.fullmatch(name)
                yield name, (place[1] or place[2]) if place else None

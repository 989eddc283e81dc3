"""Whether the dynamic loader can load a wheel's binaries, as far as the wheel alone decides it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from manygpu.binary.limits import check_entries
from manygpu.binary.search import Closure, Loaded, Search, own_folders
from manygpu.binary.wheel import Wheel
from manygpu.checks.audit.files import HostFile
from manygpu.checks.audit.symbols import Symbols, Unbound
from manygpu.inspection.packages import role_of
from manygpu.wording import some

_SITE = "/prefix/lib/python3/site-packages"
_DATA_FOLDER = re.compile(r"[^/]+\.data/(\w+)/(.*)", re.S)
_INSTALLED_IN = {"data": "/prefix", "scripts": "/prefix/bin", "headers": "/prefix/include"}
_OPENS_LIBRARIES = re.compile(rb"CDLL|LoadLibrary|load_library|dlopen")
_LIBRARY_WORD = re.compile(rb"""(?:\blib|["'])(?:lib)?([\w+-]{1,200})([{%*]|["'] ?\+)?""")
_SHORTEST_START = 3
_PLAIN_LIBRARY = re.compile(r"lib[^.]*\.so[.0-9]*")
_MODULE_NAME = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")
_BUNDLED_NAME = re.compile(r"-[0-9a-f]{8}\.")
_DEBUG_SUFFIXES = (".debug", ".dbg")


def mapping_problems(file: HostFile) -> Iterator[str]:
    if file.path.endswith(_DEBUG_SUFFIXES):
        return
    suffix = _MODULE_NAME.search(file.path)
    if suffix and "linux" in suffix[0] and file.platform.system not in ("Linux", None):
        yield f"{file.path} is named as a module for Linux, but it is made for {file.platform}"
    for fault in file.linkage.damage:
        yield (
            f"{file.path} cannot be loaded: {fault}; a tool that rewrote it, such as patchelf or "
            "strip, may have broken it, so repair the wheel with a newer one"
        )
    if file.linkage.needs_small_pages and not file.linkage.damage:
        yield (
            f"{file.path} cannot be loaded where memory pages have 64 KiB, as on many GH200 and "
            "GB200 machines; link it with -z max-page-size=65536"
        )
    if file.linkage.kind == "library" and file.linkage.needs_executable_stack:
        yield (
            f"{file.path} asks for an executable stack, which glibc 2.41 and later refuse; "
            "link it with -z noexecstack, or run patchelf --clear-execstack"
        )


@dataclass
class Needs:
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def check_needs(wheel: Wheel, files: Sequence[HostFile], symbols: Symbols) -> Needs:
    """A library that the wheel holds must be found. Any other is left to the environment."""
    shown = {_installed_path(file.path): file.path for file in files}
    held = {
        name: file.path
        for file in files
        if file.linkage.kind == "library"
        for name in (file.linkage.soname, posixpath.basename(file.path))
        # A renamed copy of a vendor's library is private. Its usual name comes from elsewhere.
        if name and (name == posixpath.basename(file.path) or not role_of(name))
    }
    sources, needs, outside = _PythonSources(wheel), Needs(), set()
    missing, imported = defaultdict(list), set[str]()
    for closure in _closures(wheel, files):
        root = closure.files[0]
        for user, lacked in closure.missing:
            missing[lacked].append(user)
        needs.problems += symbols.version_problems(closure, shown)
        if root.linkage.kind == "library" and not _is_opened_as_plugin(root):
            imported.update(closure.names)
        if _MODULE_NAME.search(root.path):
            _check_module(shown[root.path], root, symbols.unbound(closure, shown), sources, needs)
    for name, users in missing.items():
        who = some({shown[user.path] for user in users})
        if role_of(name) == "system" and not _BUNDLED_NAME.search(name):
            continue
        if "/" in name and not name.startswith("$"):
            needs.problems.append(
                f"{who} needs a library by its path on the build machine, {name}; "
                "give that library a soname, and link again"
            )
        elif name in held and sources.may_open(name):
            needs.unchecked.append(
                f"that the package's Python code opens {held[name]} before {who} needs it"
            )
        elif name in imported and all(map(_is_opened_as_plugin, users)):
            needs.unchecked.append(f"that a module has loaded {name} before {who} needs it")
        elif name in held:
            needs.problems.append(_unreached(who, name, held[name], users[0]))
        elif _BUNDLED_NAME.search(name) and _searches_own_bundle(users[0], wheel):
            needs.problems.append(
                f"{who} needs {name}, a bundled library that is not in the wheel; "
                "repair the wheel again"
            )
        else:
            outside.add(name)
    if outside:
        needs.unchecked.append(
            f"{some(outside, 8)}, which must come from other packages or the system; "
            "`manygpu doctor` checks those once the wheel is installed"
        )
    if symbols.unread:
        needs.unchecked.append(f"the symbols of {some(symbols.unread)}, which could not be read")
    return needs


def _check_module(
    path: str, module: Loaded, symbols: Unbound, sources: "_PythonSources", needs: Needs
) -> None:
    unbound = symbols.nowhere
    if symbols.in_unlinked_files:
        needs.unchecked.append(
            f"that the package opens another of its libraries globally before {path} needs "
            f"{some(symbols.in_unlinked_files)}, as the module does not link that library"
        )
    if module.linkage.kind == "program":
        needs.problems.append(f"{path} is a program, which Python cannot import; link with -shared")
    elif unbound and sources.may_borrow_symbols:
        needs.unchecked.append(
            f"that another package gives {path} the symbols that no library in the wheel has "
            f"({some(unbound)}); `manygpu doctor` checks that once the wheel is installed"
        )
    elif unbound:
        needs.problems.append(
            f"{path} needs symbols that no library in the wheel has ({some(unbound)}); "
            "link it with the source or the library that defines them"
        )


def _installed_path(name: str) -> str:
    if match := _DATA_FOLDER.fullmatch(name):
        return posixpath.normpath(f"{_INSTALLED_IN.get(match[1], _SITE)}/{match[2]}")
    return posixpath.normpath(f"{_SITE}/{name}")


def _closures(wheel: Wheel, files: Sequence[HostFile]) -> Iterator[Closure]:
    """Loading starts at each module, and at each file that no other needs."""
    linkages = {
        _installed_path(file.path): file.linkage
        for file in files
        if file.linkage.kind and not file.path.endswith(_DEBUG_SUFFIXES)
    }
    needed = {name for linkage in linkages.values() for name in linkage.needed}
    search, steps = Search(linkages.get), 0
    for path, linkage in linkages.items():
        name = posixpath.basename(path)
        if needed.isdisjoint((name, linkage.soname)) or not name.startswith("lib"):
            closure = search.closure(Loaded(path, linkage))
            steps += len(closure.files)
            check_entries(f"{wheel.path}, by modules times their libraries,", steps)
            yield closure


def _is_opened_as_plugin(file: Loaded) -> bool:
    """Neither Python nor the user starts it, so it joins a process that has other libraries."""
    while file.needed_by:
        file = file.needed_by
    return bool(_PLAIN_LIBRARY.fullmatch(posixpath.basename(file.path)))


def _unreached(who: str, name: str, holder: str, user: Loaded) -> str:
    if posixpath.basename(holder) != name:
        return (
            f"{who} needs {name}, and the wheel has it only as {holder}; "
            "a wheel holds no links, so give the file the name that is needed"
        )
    paths = ":".join(user.linkage.search_path) or "empty"
    step = posixpath.relpath(
        posixpath.dirname(_installed_path(holder)), posixpath.dirname(user.path)
    )
    folder = "$ORIGIN" if step == "." else f"$ORIGIN/{step}"
    return (
        f"{who} needs {name}, and its search path ({paths}) does not reach {holder}; "
        f"add the folder {folder} to its RPATH"
    )


def _searches_own_bundle(user: Loaded, wheel: Wheel) -> bool:
    """auditwheel puts what it bundles in a folder named after the package."""
    bundle = f"{_SITE}/{wheel.path.name.partition('-')[0]}.libs".lower()
    return bundle in (posixpath.normpath(folder).lower() for folder in own_folders(user))


class _PythonSources:
    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel

    def may_open(self, library: str) -> bool:
        """A library that is loaded already is taken by its name, wherever it lies."""
        stem = library.partition(".")[0].removeprefix("lib").encode()
        starts = (stem[:length] + b"*" for length in range(_SHORTEST_START, min(len(stem), 200)))
        return not self._words.isdisjoint((stem, *starts))

    @cached_property
    def may_borrow_symbols(self) -> bool:
        """From a package that it requires, or from a library that it opens for all to use."""
        signs = {".py": b"RTLD_GLOBAL", ".dist-info/METADATA": b"\nRequires-Dist:"}
        return any(
            sign in self._wheel.read(name)
            for ending, sign in signs.items()
            for name in self._wheel.names
            if name.endswith(ending)
        )

    @cached_property
    def _words(self) -> set[bytes]:
        """The library names in the files that open libraries. A `*` ends one that is computed."""
        texts = (self._wheel.read(name) for name in self._wheel.names if name.endswith(".py"))
        return {
            word + (b"*" if is_computed else b"")
            for text in texts
            if _OPENS_LIBRARIES.search(text)
            for word, is_computed in _LIBRARY_WORD.findall(text)
        }

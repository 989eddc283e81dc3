"""AMD's real HIP runtimes. With no GPU they load, and answer that there is no device."""

import platform
import sys
from pathlib import Path

from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked

_LIBRARIES = {6: "lib/libamdhip64.so.6", 7: "usr/lib/x86_64-linux-gnu/libamdhip64.so.7"}
_GLIBC_FOR_7 = (2, 38)


def _folder(major):
    return unpacked(component_named(f"hip-runtime-{major}"), print)


def runtime(major) -> Path:
    return _folder(major) / _LIBRARIES[major]


def python_for(major) -> list[str]:
    """A command that starts this Python so that a plain dlopen would find that runtime."""
    folders = [_folder(major) / "lib", runtime(major).parent]
    glibc = tuple(map(int, platform.libc_ver()[1].split(".")))
    if major == 6 or glibc >= _GLIBC_FOR_7:
        return ["env", f"LD_LIBRARY_PATH={_joined(folders)}", sys.executable]
    newer = _folder(major) / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = str(newer / "ld-linux-x86-64.so.2")
    return [loader, "--library-path", _joined([newer, *folders]), sys.executable]


def _joined(folders):
    return ":".join(map(str, folders))

"""The one installer. The local engine runs what it unpacks, and images copy the same folders."""

import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.resources import cache_dir
from manygpu.toolchains import archives
from manygpu.toolchains.components import Component, PinnedFile
from manygpu.toolchains.downloads import download
from manygpu.toolchains.locks import locked


def unpacked(component: Component, progress: Progress) -> Path:
    """The component's folder in the cache. It appears there whole, or not at all."""
    require_supported_host()  # first, as machines of both kinds can share a home folder
    folder = cache_dir() / "toolchains" / f"{component.name}-{component.digest}"
    if folder.is_dir():
        return folder
    with locked(component.name, progress):
        if not folder.is_dir():
            files = download(component.files, progress)
            progress(f"Unpacking {component.name} into {folder}")
            _install(component, files, folder)
    return folder


def require_supported_host() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise CannotRunError(
            f"This host is {sys.platform} on {platform.machine()}, and the pinned toolchains are "
            "for Linux on x86_64; run this on such a machine, which can build a wheel for Arm "
            "with --archs aarch64."
        )


def _install(component: Component, files: Mapping[PinnedFile, Path], folder: Path) -> None:
    staging = folder.with_name(f".{component.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
    tree = staging / "tree"
    tree.mkdir(parents=True)
    try:
        if condas := [path for file, path in files.items() if file.source == "conda"]:
            archives.unpack_conda(condas, tree, home=component.home, scratch=staging / "conda")
        for file, path in files.items():
            if file.source == "debian":
                archives.unpack_deb(path, tree)
            elif file.source == "wheels":
                archives.unpack_wheel(path, tree / component.site)
        _finish(component, tree)
        tree.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _finish(component: Component, tree: Path) -> None:
    # conda-meta records where each package came from, which an image must not keep.
    omitted = _matching(tree, ("conda-meta", *component.omit)) - _matching(tree, component.keep)
    for path in omitted:
        _remove(path)
    for name, target in component.links.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).symlink_to(target)
    _open_to_everyone(tree)


def _matching(tree: Path, patterns: tuple[str, ...]) -> set[Path]:
    return {path for pattern in patterns for path in tree.glob(pattern)}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _open_to_everyone(tree: Path) -> None:
    """In an image root owns the files and another user runs them, whatever the umask was here."""
    for path in (tree, *tree.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)

"""Which of several CUDA libraries serves a GPU. The compiled module asks, once for each GPU.

The choice is made before any is loaded, as a smoke test credits the libraries that were.
"""

import ctypes
import os
import re

from manygpu.arch.compatible import compatibility
from manygpu.arch.native import InstalledLibrary, installed_libraries

SETTING = "MANYGPU_CUDA_LIBRARY"

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NATIVE, _JIT, _UNUSABLE = 2, 1, 0


def candidates(device: int) -> list[str]:
    """Library names, best first: the GPU's own code before PTX, then the newest toolkit."""
    libraries = [each for each in installed_libraries() if each.vendor == "nvidia"]
    names = [library.name for library in libraries]
    if forced := os.environ.get(SETTING):
        if forced not in names:
            raise RuntimeError(
                f"{SETTING} is {forced!r}, which this install lacks; "
                f"it has {', '.join(names) or 'no CUDA library'}"
            )
        return [forced]
    if len(libraries) < 2 or not (answer := _ask_driver(device)):
        return names
    libraries.sort(key=lambda each: (_fit(each, *answer), _toolkit(each)), reverse=True)
    return [library.name for library in libraries]


def _fit(library: InstalledLibrary, gpu: str, driver: tuple[int, int]) -> int:
    """A driver loads the cubins of every toolkit of its major version, but no newer PTX."""
    kinds = {compatibility(target, gpu).kind for target in library.targets}
    toolkit = _toolkit(library)
    if "native" in kinds and toolkit[0] <= driver[0]:
        return _NATIVE
    return _JIT if "jit" in kinds and toolkit <= driver else _UNUSABLE


def _toolkit(library: InstalledLibrary) -> tuple[int, int]:
    """A user's own toolkit has no version here, and is tried after the pinned ones that fit."""
    pinned = re.fullmatch(r"cuda-(\d+)\.(\d+)", library.toolchain)
    return (int(pinned[1]), int(pinned[2])) if pinned else (0, 0)


def _ask_driver(index: int) -> tuple[str, tuple[int, int]] | None:
    """The GPU's target and the driver's CUDA version. On None, a library will name the fault."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, device, major, minor = (ctypes.c_int() for _ in range(4))
    if (
        driver.cuDriverGetVersion(ctypes.byref(version))
        or driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), index)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    ):
        return None
    return f"sm_{major.value}{minor.value}", (version.value // 1000, version.value % 1000 // 10)

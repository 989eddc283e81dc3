"""Which of several CUDA libraries serves a GPU. The compiled module asks, once for each GPU.

The choice is made before any is loaded, as a smoke test credits the libraries that were.
"""

import ctypes
import os

from manygpu.arch.compatible import compatibility
from manygpu.arch.native import InstalledLibrary, installed_libraries
from manygpu.arch.versions import Version, driver_version, loads_cubins, toolkit_version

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
    libraries.sort(
        key=lambda each: (_fit(each, *answer), toolkit_version(each.toolchain)), reverse=True
    )
    return [library.name for library in libraries]


def _fit(library: InstalledLibrary, gpu: str, driver: Version) -> int:
    """Unlike cubins, PTX needs a driver as new as its toolkit. A user's own has no version."""
    kinds = {compatibility(target, gpu).kind for target in library.targets}
    toolkit = toolkit_version(library.toolchain)
    if "native" in kinds and loads_cubins(driver, toolkit):
        return _NATIVE
    return _JIT if "jit" in kinds and toolkit <= driver else _UNUSABLE


def _ask_driver(index: int) -> tuple[str, Version] | None:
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
    return f"sm_{major.value}{minor.value}", driver_version(version.value)

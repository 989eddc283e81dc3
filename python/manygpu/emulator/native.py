"""Finds and loads the stand-in runtime, which is built from `src/emulator`."""

import ctypes
import functools
import platform
from ctypes import POINTER, c_bool, c_size_t, c_uint64, c_void_p
from pathlib import Path

import manygpu
from manygpu.errors import CannotRunError

_FILE_NAME = "libmanygpu_emulator.so"
_X86_FEATURES = {"avx2", "fma", "bmi1", "bmi2", "f16c"}

# (the request, its size, where the reply's size goes) -> the reply
Callback = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_uint64, POINTER(c_uint64))


def library_path() -> Path:
    for folder in manygpu.__path__:
        if (path := Path(folder, "lib", _FILE_NAME)).exists():
            return path
    if platform.machine() != "x86_64":
        raise CannotRunError(
            f"The emulator runs only on x86-64, as ROCm does, and this machine is "
            f"{platform.machine()}. Test AMD code on an x86-64 machine."
        )
    raise CannotRunError(
        f"This copy of manygpu has no {_FILE_NAME}, as it was never compiled. "
        "Install a wheel, or run `pip install .` in the checkout."
    )


def require_processor() -> None:
    if missing := _X86_FEATURES - set(Path("/proc/cpuinfo").read_text().split()):
        raise CannotRunError(
            f"The emulator needs a processor with {', '.join(sorted(missing))}, which this one "
            "lacks. In a virtual machine, pass the host's processor through."
        )


@functools.cache
def load() -> ctypes.CDLL:
    path = library_path()
    require_processor()
    # Global, so that a library with undefined HIP symbols finds them here.
    library = ctypes.CDLL(str(path), mode=ctypes.RTLD_GLOBAL)
    library.manygpu_emulator_connect.argtypes = (Callback,)
    library.manygpu_emulator_confine.argtypes = (c_void_p, c_size_t)
    library.manygpu_emulator_confine.restype = c_bool
    return library

"""A project that is not manygpu, small enough to build in seconds."""

import ctypes
from pathlib import Path

_LIBRARIES = {1: "cpu", 2: "cuda", 10: "rocm"}  # by DLPack device type


def apply(function, array):
    """Run one of the exported functions, in place, on a row of floats."""
    name = _LIBRARIES[array.__dlpack_device__()[0]]
    library = ctypes.CDLL(str(Path(__file__).with_name(f"libtiny_{name}.so")))
    capsule = array.__dlpack__()
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    library[function](ctypes.c_void_p.from_address(tensor), array.shape[0])

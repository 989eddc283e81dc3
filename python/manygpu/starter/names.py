"""A project's name, which must serve pip, Python and CMake alike."""

import keyword
import re
import sys
import unicodedata

from manygpu.errors import BadInputError

_LONGEST = 48
_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
# The wheel would displace one of these where it is built, smoked or used.
_NEIGHBOURS = {
    *("build", "manygpu", "nanobind", "nox", "packaging", "pip", "setuptools", "uv", "wheel"),
    *("elftools", "lz4", "msgpack", "numpy", "rich", "tomli", "zstandard"),
    *("cuda", "cupy", "jax", "test", "tests", "torch", "triton"),
}


def package_named(name: str) -> str:
    """The import name for a name that the user chose."""
    package = name.lower().replace("-", "_")
    if not (name.isascii() and _NAME.fullmatch(package)) or len(package) > _LONGEST:
        raise BadInputError(
            f"{name!r} cannot name a project; start with a letter, and use up to {_LONGEST} "
            "ASCII letters and digits, with - or _ between words"
        )
    if _is_taken(package):
        raise BadInputError(
            f"{name!r} is a Python keyword or a well-known module; try {package}_kernels"
        )
    return package


def package_for_folder(folder_name: str) -> str:
    """The nearest usable import name. Every folder has one."""
    letters = unicodedata.normalize("NFKD", folder_name.casefold())
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    package = "_".join(re.findall(r"[a-z0-9]+", unaccented.lower().replace("'", "")))
    if not package[:1].isalpha():
        package = f"kernels_{package}"
    package = package[:_LONGEST].rstrip("_")
    return f"{package}_kernels" if _is_taken(package) else package


def _is_taken(package: str) -> bool:
    return (
        keyword.iskeyword(package) or package in sys.stdlib_module_names or package in _NEIGHBOURS
    )

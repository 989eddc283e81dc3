"""The libraries that manygpu stands in for: this machine's own, or else the published wheel."""

import sys
import zipfile
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from support.frameworks import torch_on


def package_folder(name, scratch, is_wanted=lambda member: True):
    if spec := find_spec(name):
        return Path(spec.origin).parent
    from support.published import published_wheel

    with zipfile.ZipFile(published_wheel(name)) as wheel:
        wheel.extractall(scratch, filter(is_wanted, wheel.namelist()))
    return scratch / name


@contextmanager
def imported(folder):
    path = sys.path.copy()
    sys.path.append(str(folder.parent))
    try:
        yield import_module(folder.name)
    finally:
        sys.path[:] = path


def bitsandbytes_folder(scratch):
    builds = ("cpu", "cuda", "rocm") if torch_on("cpu").cuda.is_available() else ("cpu",)
    return package_folder(
        "bitsandbytes",
        scratch,
        lambda name: not name.endswith(".so") or any(build in name for build in builds),
    )


@contextmanager
def bitsandbytes(scratch):
    with (
        torch_on("cpu").compiler.set_stance("force_eager"),  # it would compile its CPU code
        imported(bitsandbytes_folder(scratch)) as module,
    ):
        yield module

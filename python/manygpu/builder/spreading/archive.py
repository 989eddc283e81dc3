"""The files that a worker needs to run a step. sccache sends them to each worker once."""

import gzip
import tarfile
from pathlib import Path

from manygpu.progress import Progress
from manygpu.resources import cache_dir
from manygpu.toolchains.components import Component, component_named, digest_of
from manygpu.toolchains.locks import locked
from manygpu.toolchains.store import unpacked

PROGRAM = "/run-step.sh"

_SCRIPT = Path(__file__).with_name("run-step.sh")
_CUDA = {"bin/cicc": "nvvm/bin/cicc", "bin/ptxas": "bin/ptxas", "libdevice": "nvvm/libdevice"}


def compilers_identity(toolchain: Component) -> str:
    return digest_of(toolchain.digest, component_named("base").digest, _SCRIPT.read_text())


def worker_archive(toolchain: Component, progress: Progress) -> Path:
    path = cache_dir() / "sccache" / f"{toolchain.name}-{compilers_identity(toolchain)}.tar.gz"
    base = unpacked(component_named("base"), progress)
    compilers = _compilers(unpacked(toolchain, progress))
    with locked(path.name, progress):
        if not path.exists():
            progress(f"Packing {toolchain.name} for the workers")
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(".partial")
            with (
                gzip.GzipFile(partial, "wb", compresslevel=1, mtime=0) as packed,
                tarfile.open(fileobj=packed, mode="w") as archive,
            ):
                archive.add(base, ".", filter=_as_on_any_machine)
                archive.add(_SCRIPT, PROGRAM, filter=_as_on_any_machine)
                for name, file in compilers.items():
                    archive.add(file, f"compiler/{name}", filter=_as_on_any_machine)
            partial.rename(path)
    return path


def _compilers(folder: Path) -> dict[str, Path]:
    if (folder / "toolkit/nvvm").exists():
        return {name: (folder / "toolkit" / place).resolve() for name, place in _CUDA.items()}
    libraries = {f"lib/{path.name}": path for path in sorted(folder.glob("lib/*.so*"))}
    return {"bin/clang": (folder / "bin/clang++").resolve(), **libraries}


def _as_on_any_machine(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Workers know an archive by its hash."""
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    member.mode = 0o755
    return member

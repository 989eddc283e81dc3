"""ccache's settings, the same for every compiler."""

from pathlib import Path

from manygpu.resources import cache_dir


def ccache_folder(name: str) -> Path:
    parent = cache_dir() / "ccache"
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (parent / name).mkdir(exist_ok=True)
    return parent / name


def ccache_variables(folder: Path, base: Path, toolchain_identity: str) -> dict[str, str]:
    return {
        "CCACHE_DIR": str(folder),
        # Compilers then see relative paths, so another checkout gets the same objects.
        "CCACHE_BASEDIR": str(base),
        "CCACHE_NOHASHDIR": "1",
        # nvcc's own file says nothing of the ptxas that it runs.
        "CCACHE_COMPILERCHECK": f"string:{toolchain_identity}",
    }

"""ccache's settings, the same for every compiler."""

from collections import Counter
from pathlib import Path

from manygpu.resources import cache_dir
from manygpu.toolchains.network import REMOTE_CACHE


def ccache_folder(name: str) -> Path:
    parent = cache_dir() / "ccache"
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (parent / name).mkdir(exist_ok=True)
    return parent / name


def ccache_variables(folder: Path, base: Path, toolchain_identity: str) -> dict[str, str]:
    return {
        "CCACHE_DIR": str(folder),
        # Compilers then see relative paths, so another checkout gets the same objects.
        # ccache would read a colon as a separator.
        "CCACHE_BASEDIR": "" if ":" in str(base) else str(base),
        "CCACHE_NOHASHDIR": "1",
        # nvcc's own file says nothing of the ptxas that it runs.
        "CCACHE_COMPILERCHECK": f"string:{toolchain_identity}",
        # What this machine has from before it joined a remote cache goes there too.
        "CCACHE_RESHARE": "1",
    }


def cache_summary(stats_log: Path) -> str:
    """What ccache did, as it goes on in silence when its remote storage is out of reach."""
    counts = Counter(stats_log.read_text().splitlines() if stats_log.exists() else ())
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    summary = f"{counts['cache_miss'] + counts['recache']} compiled, {hits} from ccache"
    if remote := counts["remote_storage_hit"]:
        summary += f" ({remote} remote)"
    if counts["remote_storage_error"] or counts["remote_storage_timeout"]:
        summary += f"; its remote storage failed to answer, so check {REMOTE_CACHE}"
    return summary

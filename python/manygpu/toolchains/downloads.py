"""Fetching pinned files into the cache. A file gets its name there only once its hash is right."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.resources import cache_dir
from manygpu.toolchains import mirrors
from manygpu.toolchains.components import PinnedFile, snapshot_hashes
from manygpu.toolchains.extras import require_build_extra
from manygpu.toolchains.locks import locked
from manygpu.toolchains.network import without_credentials
from manygpu.toolchains.processors import PROCESSORS, for_processor
from manygpu.toolchains.transfer import ServerDownError, TransferError, hash_of, transfer


def wheel_options(processor: str) -> list[str]:
    """Wheels are for the toolchain's platform, whichever Python fetches them."""
    return [
        "--only-binary=:all:",
        "--python-version=3.12",
        *(f"--platform=manylinux_2_{minor}_{processor}" for minor in range(28, 16, -1)),
        f"--platform=manylinux2014_{processor}",
    ]


def download(files: Sequence[PinnedFile], progress: Progress) -> dict[PinnedFile, Path]:
    """Where each file is. Those in the cache, the user's own copies too, are checked again."""
    paths: dict[PinnedFile, Path] = {}
    for processor in PROCESSORS:
        if own := [file for file in files if file.processor == processor]:
            paths |= _download_for(processor, own, progress)
    return {file: paths[file] for file in files}


def _download_for(
    processor: str, files: Sequence[PinnedFile], progress: Progress
) -> dict[PinnedFile, Path]:
    # conda-forge can give two processors' packages the same file name.
    folder = cache_dir() / for_processor("downloads", processor)
    with locked("downloads", progress):
        folder.mkdir(exist_ok=True)
        missing = [file for file in files if not _is_intact(folder / file.name, file)]
        if missing:
            progress(f"Downloading packages into {folder}: {len(missing)} to go")
        if debs := [file for file in missing if file.source == "debian"]:
            _from_debian(debs, folder, progress)
        if condas := [file for file in missing if file.source == "conda"]:
            _from_conda(condas, folder)
        if wheels := [file for file in missing if file.source == "wheels"]:
            _from_index(wheels, folder, processor)
    return {file: folder / file.name for file in files}


def _is_intact(path: Path, file: PinnedFile) -> bool:
    return path.is_file() and hash_of(path) == file.sha256


def _from_debian(files: Sequence[PinnedFile], folder: Path, progress: Progress) -> None:
    """Mirrors drop a file when Debian moves on. The snapshot archive keeps it, by its SHA-1."""
    servers, snapshot = mirrors.debian_mirrors(), mirrors.debian_snapshot()
    advice = f"check the network, set {mirrors.DEBIAN_SETTING} to a mirror that has it"
    fetcher = _Fetcher(folder, mirrors.apt_proxies(), advice)
    for file in files:
        urls = {server: f"{server}/{file.path}" for server in servers}
        if snapshot and (sha1 := snapshot_hashes().get(file.sha256)):
            urls[snapshot] = f"{snapshot}/file/{sha1}"
        if fetcher.fetch(file, urls) == snapshot:
            progress(f"Took {file.name} from Debian's snapshot archive")


def _from_conda(files: Sequence[PinnedFile], folder: Path) -> None:
    """conda-forge deletes no file: one that it withdraws only leaves the index."""
    servers = mirrors.conda_mirrors()
    fetcher = _Fetcher(folder, {}, "check the network and conda's channel_alias")
    for file in files:
        fetcher.fetch(file, {server: f"{server}/{file.path}" for server in servers})


@dataclass
class _Fetcher:
    folder: Path
    proxies: Mapping[str, str]
    advice: str
    down: set[str] = field(default_factory=set)  # tried last, or each file would wait for them

    def fetch(self, file: PinnedFile, urls: Mapping[str, str]) -> str:
        """`urls` has the file's address on each server. Return the server that had it."""
        failures = []
        for server in sorted(urls, key=lambda server: server in self.down):
            try:
                transfer(urls[server], self.folder / file.name, file.sha256, self.proxies)
                return server
            except TransferError as error:
                failures.append(without_credentials(f"{server}: {error}"))
                if isinstance(error, ServerDownError):
                    self.down.add(server)
        cause = "; ".join(failures) or "this host's settings name no Debian mirror"
        raise CannotRunError(
            f"Cannot fetch {file.name} ({cause}); {self.advice}, "
            f"or put the file, whose SHA-256 is {file.sha256}, in {self.folder}."
        )


def _from_index(wheels: Sequence[PinnedFile], folder: Path, processor: str) -> None:
    """pip knows the host's index, proxy and CA settings, and checks the hashes."""
    require_build_extra("pip")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text("".join(map(_requirement, wheels)))
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-input"]
        pip += wheel_options(processor)
        argv = [*pip, f"--dest={scratch}", f"--requirement={requirements}"]
        result = subprocess.run(argv, capture_output=True, text=True)
        if result.returncode != 0:
            cause = without_credentials(" ".join(result.stderr.split())[-400:])
            raise CannotRunError(
                f"pip cannot fetch {', '.join(wheel.name for wheel in wheels)} ({cause}); "
                f"check the network and pip's index-url, or put the files in {folder}."
            )
        for wheel in wheels:
            Path(scratch, wheel.name).replace(folder / wheel.name)


def _requirement(wheel: PinnedFile) -> str:
    project, version, *_ = wheel.name.split("-")
    return f"{project}=={version} --hash=sha256:{wheel.sha256}\n"

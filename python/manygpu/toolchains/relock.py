"""Pin the recipes' files: `python -m manygpu.toolchains.relock [COMPONENT...]`.

For maintainers, on a host with apt and Debian's keyring. Debian's hashes come from indexes that
apt has verified under the host's own settings, so installing needs no keys and no dates.

Each run also completes snapshot.lock, for which it downloads the new Debian files.
`--snapshot` does that alone.
"""

import asyncio
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

import rattler
from rattler.package import BuildString

from manygpu.toolchains.components import LOCK, SNAPSHOT_LOCK, PinnedFile, recipes, snapshot_hashes
from manygpu.toolchains.downloads import download, wheel_options
from manygpu.toolchains.mirrors import conda_mirrors, debian_mirrors
from manygpu.toolchains.processors import AARCH64, X86_64
from manygpu.toolchains.transfer import hash_of

_OLDEST_HOST = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_CONDA_PLATFORMS = {X86_64: "linux-64", AARCH64: "linux-aarch64"}
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

Pins = Iterator[tuple[str, str]]


def _conda(specs: Sequence[str], processor: str) -> Pins:
    host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString("0")
        )
        for name, version in _OLDEST_HOST.items()
    ]
    platforms = [rattler.Platform(name) for name in (_CONDA_PLATFORMS[processor], "noarch")]
    solving = rattler.solve(conda_mirrors()[:1], specs, platforms=platforms, virtual_packages=host)
    for record in asyncio.run(solving):
        assert record.sha256 is not None
        yield f"{record.subdir}/{record.file_name}", record.sha256.hex()


def _wheels(requirements: Sequence[str], processor: str) -> Pins:
    with tempfile.TemporaryDirectory() as target:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--report=-"]
        report = _output([*pip, f"--target={target}", *wheel_options(processor), *requirements])
    for wheel in json.loads(report)["install"]:
        download = wheel["download_info"]
        name = unquote(urlsplit(download["url"]).path).rpartition("/")[2]
        yield name, download["archive_info"]["hashes"]["sha256"]


def _debian(suites: Mapping[str, Sequence[str]]) -> Pins:
    mirror = debian_mirrors()[0]
    for suite, packages in suites.items():
        with tempfile.TemporaryDirectory() as state:
            Path(state).chmod(0o755)  # apt downloads as a user of its own
            Path(state, "lists/partial").mkdir(parents=True)
            sources = Path(state, "sources.list")
            sources.write_text(f"deb [arch=amd64 signed-by={_KEYRING}] {mirror} {suite} main\n")
            apt = [
                "apt-get",
                f"-oDir::Etc::SourceList={sources}",
                "-oDir::Etc::SourceParts=/dev/null",
                f"-oDir::State::Lists={state}/lists",
                "-oDir::State::Status=/dev/null",
                f"-oDir::Cache={state}",
            ]
            _output([*apt, "update", "--error-on=any"])
            listing = _output(
                [*apt, "download", "--print-uris", "-oAcquire::ForceHash=SHA256", *packages]
            )
        for url, _, _, checksum in map(shlex.split, listing.splitlines()):
            yield unquote(url[url.index("pool/") :]), checksum.removeprefix("SHA256:")


def _output(argv: Sequence[str]) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def _pins(name: str) -> dict[str, dict[str, str]]:
    recipe = recipes()[name]
    processor = recipe.get("processor", X86_64)
    found = {
        "conda": _conda(recipe["conda"], processor) if "conda" in recipe else None,
        "debian": _debian(recipe["debian"]) if "debian" in recipe else None,
        "wheels": _wheels(recipe["wheels"], processor) if "wheels" in recipe else None,
    }
    return {source: dict(pins) for source, pins in found.items() if pins is not None}


def relock(names: Sequence[str]) -> None:
    old = json.loads(LOCK.read_text()) if LOCK.exists() else {}
    new = {name: _pins(name) for name in names or recipes()}
    lock = {name: pins for name, pins in (old | new).items() if name in recipes()}
    _write(LOCK, lock)


def lock_snapshot() -> None:
    """Debian's indexes no longer give the SHA-1 by which its snapshot archive names a file."""
    files = {
        sha256: PinnedFile("debian", path, sha256)
        for pins in json.loads(LOCK.read_text()).values()
        for path, sha256 in pins.get("debian", {}).items()
    }
    known = snapshot_hashes()
    new = download([file for sha256, file in files.items() if sha256 not in known], print)
    hashes = known | {file.sha256: hash_of(path, "sha1") for file, path in new.items()}
    _write(SNAPSHOT_LOCK, {sha256: hashes[sha256] for sha256 in files})


def _write(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    if sys.argv[1:] != ["--snapshot"]:
        relock(sys.argv[1:])
    lock_snapshot()

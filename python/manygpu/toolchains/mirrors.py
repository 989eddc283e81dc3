"""Where packages come from: the host's own settings, then the defaults of its tools."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from manygpu.errors import BadInputError
from manygpu.toolchains.extras import require_build_extra

DEBIAN_SETTING = "MANYGPU_DEBIAN_MIRROR"

_CHANNEL = "conda-forge"
_CONDA_FILES = (
    "~/.mambarc",
    "~/.condarc",
    "~/.conda/.condarc",
    "~/.config/conda/.condarc",
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
)
_DEBIAN_RELEASES = {"bullseye", "bookworm", "trixie", "forky", "duke", "sid"}

# Files of other tools that state Debian's default mirror. Ubuntu has the first.
_DEBIAN_DEFAULTS = {
    Path("/usr/share/python-apt/templates/Debian.info"): r"^BaseURI: (\S+/debian)/?$",
    Path("/usr/sbin/debootstrap"): r'^DEF_MIRROR="(\S+)"',
}


def debian_mirrors() -> list[str]:
    """The mirrors to try, in order; none on a host that knows nothing of Debian."""
    if named := os.environ.get(DEBIAN_SETTING, "").split():
        if not all(map(_is_web_address, named)):
            raise BadInputError(
                f"{DEBIAN_SETTING} holds something other than web addresses; "
                "give one or more that start with http:// or https://."
            )
        return _addresses(named)
    return _addresses(_apt_sources()) or _addresses(_tool_defaults())


def _apt_sources() -> Iterator[str]:
    fields = "--format=$(REPO_URI) $(RELEASE) $(COMPONENT)"
    for line in _ask("apt-get", "indextargets", "--no-release-info", fields).splitlines():
        match line.split():
            case [url, release, "main"] if release in _DEBIAN_RELEASES or url.endswith("/debian/"):
                yield url


def _tool_defaults() -> Iterator[str]:
    for path, pattern in _DEBIAN_DEFAULTS.items():
        if path.is_file():
            yield from re.findall(pattern, path.read_text(errors="replace"), re.MULTILINE)[:1]


def apt_proxies() -> dict[str, str]:
    """The proxies that apt is told to use, by scheme."""
    settings = _ask("apt-config", "dump", "--format=%f %v%n")
    pattern = r"^Acquire::(https?)::Proxy (https?://\S+)$"
    return dict(re.findall(pattern, settings, re.MULTILINE | re.IGNORECASE))


def _ask(program: str, *arguments: str) -> str:
    if shutil.which(program) is None:
        return ""
    return subprocess.run([program, *arguments], capture_output=True, text=True).stdout


def conda_mirrors() -> list[str]:
    """The addresses of the conda-forge channel, by conda's, mamba's or pixi's settings."""
    require_build_extra("rattler", "yaml")
    import rattler

    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")
    if found := _addresses(_channels_in({"channel_alias": alias})):
        return found
    for name in (os.environ.get("MAMBARC", ""), os.environ.get("CONDARC", ""), *_CONDA_FILES):
        path = Path(name).expanduser()
        if path.is_file() and (found := _channels_in_file(path)):
            return found
    default = rattler.Channel(_CHANNEL).base_url.rstrip("/")
    pixi = rattler.Config.load_from_default_locations("pixi").mirrors
    return _addresses(pixi.get(default) or pixi.get(f"{default}/") or ()) or [default]


def _channels_in_file(path: Path) -> list[str]:
    import yaml

    try:
        return _addresses(_channels_in(yaml.safe_load(path.read_bytes()) or {}))
    except (yaml.YAMLError, AttributeError, TypeError):  # the last two: a value of the wrong type
        raise BadInputError(f"{path} does not hold valid conda settings; correct it.") from None


def _channels_in(settings: Mapping[str, Any]) -> Iterator[str]:
    yield from (settings.get("mirrored_channels") or {}).get(_CHANNEL, ())
    for channel in settings.get("channels") or ():
        if str(channel).rstrip("/").endswith(f"/{_CHANNEL}"):
            yield channel
    custom = (settings.get("custom_channels") or {}).get(_CHANNEL)
    if server := custom or settings.get("channel_alias"):
        yield f"{server.rstrip('/')}/{_CHANNEL}"


def _is_web_address(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _addresses(urls: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(url.rstrip("/") for url in urls if _is_web_address(url)))

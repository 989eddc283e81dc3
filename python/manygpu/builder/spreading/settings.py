"""Whether this machine uses sccache, and where its scheduler is."""

import os
import re
from dataclasses import dataclass, field

from manygpu.errors import BadInputError
from manygpu.toolchains.network import without_credentials

SCCACHE_SETTING = "MANYGPU_SCCACHE"
TOKEN_SETTING = "MANYGPU_SCCACHE_TOKEN"

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?/?", re.A | re.I)


@dataclass(frozen=True)
class Settings:
    scheduler: str | None = None
    token: str = field(default="", repr=False)


def sccache_settings() -> Settings | None:
    """None if sccache is off."""
    value = os.environ.get(SCCACHE_SETTING, "").strip()
    if value.lower() in ("", "off"):
        return None
    if value.lower() == "local":
        return Settings()
    address = _ADDRESS.fullmatch(value)
    if not address or int(address["port"] or 0) >= 2**16:
        raise BadInputError(
            f"{SCCACHE_SETTING} is {without_credentials(value)!r}; set it to off, to local, or to "
            "a scheduler's address with no login or path, such as https://scheduler.example:10600"
        )
    token = os.environ.get(TOKEN_SETTING, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInputError(
            f"{SCCACHE_SETTING} names a scheduler, so set {TOKEN_SETTING} to the token in its "
            "[client_auth], which must be ASCII with no spaces"
        )
    return Settings(value, token)

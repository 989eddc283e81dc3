"""Unpacking conda packages, Debian packages and wheels, with no root and no install scripts.

Every archive has matched its pinned hash before it gets here.
"""

import asyncio
import io
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from manygpu.errors import CannotRunError
from manygpu.toolchains.extras import require_build_extra

_AR_MAGIC_BYTES = 8
_AR_HEADER_BYTES = 60
_AR_SIZE_FIELD = slice(48, 58)


def unpack_conda(packages: Sequence[Path], folder: Path, *, home: Path, scratch: Path) -> None:
    """Paths that packages embed are set to `home`, so no file names this host's cache."""
    require_build_extra("rattler")
    import rattler
    from rattler.exceptions import InstallerError

    async def install() -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(path) for path in packages]
        await rattler.install(
            records,
            folder,
            cache_dir=scratch,
            alternative_target_prefix=home,
            execute_link_scripts=False,
            show_progress=False,
        )

    try:
        asyncio.run(install())
    except InstallerError as error:
        raise OSError(str(error)) from error


def unpack_wheel(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & 0o111:
                path.chmod(0o755)


def unpack_deb(package: Path, folder: Path) -> None:
    with open_deb(package) as archive:
        if hasattr(tarfile, "tar_filter"):  # from Python 3.10.12
            archive.extraction_filter = tarfile.tar_filter
        archive.extractall(folder)


def open_deb(package: Path) -> tarfile.TarFile:
    """The files that a Debian package installs."""
    with package.open("rb") as stream:
        stream.seek(_AR_MAGIC_BYTES)
        while header := stream.read(_AR_HEADER_BYTES):
            size = int(header[_AR_SIZE_FIELD])
            if header.startswith(b"data.tar"):
                return tarfile.open(fileobj=io.BytesIO(stream.read(size)))
            stream.seek(size + size % 2, io.SEEK_CUR)
    raise CannotRunError(f"{package} holds no files; pin another version in packages.toml.")

"""The toolchains that a matrix can name. Their packages are listed in packages.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from manygpu.errors import BadInputError
from manygpu.toolchains.processors import X86_64, for_processor


@dataclass(frozen=True)
class Toolchain:
    """A pinned compiler, or the user's own `image` or host `root`.

    The versions of the user's own are None: `Environment` has them, once probed.
    """

    name: str
    vendor: str | None  # "nvidia" or "amd"
    cuda: tuple[int, int] | None = None
    clang: int | None = None
    hip: tuple[int, int] | None = None
    image: str | None = None
    root: Path | None = None
    processor: str = X86_64  # that its host code is for

    @property
    def component(self) -> str:
        """The name of a pinned one's packages."""
        return for_processor(self.name, self.processor)

    @property
    def is_pinned(self) -> bool:
        return self.image is None and self.root is None

    def __str__(self) -> str:
        return self.name


_CUDA_VERSIONS = ((12, 9), (13, 0), (13, 1), (13, 2), (13, 3), (13, 4), (13, 5))

# Oldest first within a vendor.
TOOLCHAINS = (
    *(Toolchain(f"cuda-{x}.{y}", "nvidia", cuda=(x, y)) for x, y in _CUDA_VERSIONS),
    Toolchain("rocm-6.4", "amd", clang=19, hip=(6, 4)),
    Toolchain("rocm-7.2", "amd", clang=22, hip=(7, 2)),
)

IMAGE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/@-]*")


# The libraries that both vendors have, each with the names that a source mentions it by.
VENDOR_LIBRARIES = {
    "blas": {"nvidia": "cublas", "amd": "hipblas|rocblas"},
    "blaslt": {"amd": "hipblaslt"},
    "fft": {"nvidia": "cufft", "amd": "hipfft|rocfft"},
    "nccl": {"nvidia": "nccl", "amd": "rccl"},
    "rand": {"nvidia": "curand", "amd": "hiprand|rocrand"},
    "rtc": {"nvidia": "nvrtc"},
    "solver": {"nvidia": "cusolver", "amd": "hipsolver|rocsolver"},
    "sparse": {"nvidia": "cusparse", "amd": "hipsparse|rocsparse"},
}

_DEFAULTS = ("cuda-13.4", "rocm-7.2")  # those that manygpu's own wheel proves


def preferred_toolchains(vendor: str) -> list[Toolchain]:
    """The vendor's pinned toolchains: the default one, then the others from the newest down."""
    own = [toolchain for toolchain in reversed(TOOLCHAINS) if toolchain.vendor == vendor]
    return sorted(own, key=lambda toolchain: toolchain.name not in _DEFAULTS)


def toolchain_named(name: str) -> Toolchain:
    for toolchain in TOOLCHAINS:
        if toolchain.name == re.sub(r"(?<=[a-z])[\s_-]*(?=\d)", "-", name.strip().lower()):
            return toolchain
    names = ", ".join(toolchain.name for toolchain in TOOLCHAINS)
    raise BadInputError(f"{name!r} is not a pinned toolchain; choose one of {names}.")


def toolchain_from_setting(value: object, vendor: str | None = None) -> Toolchain:
    """Read a library's `toolchain` setting.

    `vendor` says which compiler to look for in an image or a root; without it, either will do.
    """
    if isinstance(value, str):
        return toolchain_named(value)
    if isinstance(value, Mapping) and len(value) == 1:
        if isinstance(image := value.get("image"), str):
            return Toolchain(image, vendor, image=checked_image_name(image))
        if isinstance(root := value.get("root"), str):
            return Toolchain(root, vendor, root=_checked_root(root))
    raise BadInputError(
        f"{value!r} is not a toolchain; give a pinned name such as 'rocm-7.2', "
        '{ image = "NAME:TAG" } or { root = "/opt/rocm" }.'
    )


def checked_image_name(name: str) -> str:
    """Refuse text that a command line or a Dockerfile would read as more than a name."""
    if not IMAGE_NAME.fullmatch(name):
        raise BadInputError(f"{name!r} is not an image name; write it as NAME:TAG or NAME@DIGEST.")
    return name


def _checked_root(root: str) -> Path:
    if not root.startswith("/") or not root.isprintable():
        raise BadInputError(f"The toolkit root {root!r} is not an absolute path; start it with /.")
    return Path(root)

"""Images as stacks of layers: a Dockerfile from docker/ and one component each.

A tag is a hash of everything below it, so an image that is present is also up to date.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from manygpu.containers.client import Client
from manygpu.errors import BadInputError, CannotRunError
from manygpu.progress import Progress
from manygpu.resources import resource_dir
from manygpu.toolchains.components import Component, component_named, digest_of, pinned_pythons
from manygpu.toolchains.locks import locked
from manygpu.toolchains.pins import Toolchain, checked_image_name
from manygpu.toolchains.store import unpacked

BASE_SETTING = "MANYGPU_BASE_IMAGE"

DEBIAN_IMAGE = "debian:bookworm-slim"
_ABI3_PYTHON = (3, 12)


@dataclass(frozen=True)
class Image:
    """With no `component`, this is someone else's image, and `digest` is its id."""

    name: str
    digest: str
    parent: "Image | None" = None
    dockerfile: Path | None = None
    component: Component | None = None


def _layer(parent: Image | None, kind: str, component_name: str, title: str | None = None) -> Image:
    dockerfile = resource_dir("docker") / f"{kind}.Dockerfile"
    component = component_named(component_name)
    digest = digest_of(parent and parent.digest, dockerfile.read_text(), component.digest)
    # Under localhost/, no public registry can ever supply an image of this name.
    name = f"localhost/manygpu/{title or component_name}:{digest}"
    return Image(name, digest, parent, dockerfile, component)


class Images:
    def __init__(self, client: Client, progress: Progress) -> None:
        self._client = client
        self._base = _choose_base(client, progress)

    def base(self, progress: Progress) -> str:
        return self._built(self._base, progress)

    def host(self, progress: Progress) -> str:
        return self._built(self._host(), progress)

    def toolchain(self, toolchain: Toolchain, progress: Progress) -> str:
        return self._built(self._pinned(toolchain), progress)

    def repro(self, toolchain: Toolchain, components: Sequence[str], progress: Progress) -> str:
        """A pinned toolchain's image, or the user's, with these components on top."""
        image = (
            self._foreign(toolchain.image, progress) if toolchain.image else self._pinned(toolchain)
        )
        for name in components:
            image = _layer(image, "repro", name, "repro")
        return self._built(image, progress)

    def manylinux(self, python: tuple[int, int], progress: Progress) -> str:
        abi3 = _layer(self._host(), "python", _python_component(_ABI3_PYTHON))
        image = _layer(abi3, "manylinux", "wheel-tools", "manylinux_2_28")
        if python != _ABI3_PYTHON:
            title = "manylinux_2_28-cp{}{}".format(*python)
            image = _layer(image, "python", _python_component(python), title)
        return self._built(image, progress)

    def _host(self) -> Image:
        return _layer(self._base, "host", "host")

    def _pinned(self, toolchain: Toolchain) -> Image:
        return _layer(self._host(), "cuda" if toolchain.cuda else "rocm", toolchain.name)

    def _foreign(self, name: str, progress: Progress) -> Image:
        image_id = self._client.image_id(name, progress)
        config = self._config(name)
        if config.get("OnBuild"):
            raise BadInputError(
                f"The image {name!r} has ONBUILD steps, which would run outside the sandbox; "
                "name an image without them."
            )
        if config.get("Volumes"):
            raise BadInputError(
                f"The image {name!r} has a VOLUME, in which a case could fill this host's disk; "
                "name an image without one."
            )
        return Image(name, image_id)

    def _config(self, name: str) -> dict[str, object]:
        """An image whose settings cannot be seen is refused, as it may have either."""
        if self._client.name == "podman":
            raise CannotRunError(
                f"Podman does not show whether the image {name!r} has ONBUILD steps, and would "
                "run them outside the sandbox; use --engine docker, or a pinned toolchain."
            )
        with suppress(ValueError):
            config = json.loads(self._client.inspect(name, "{{json .Config}}") or "")
            if isinstance(config, dict):
                return config
        raise CannotRunError(
            f"{self._client.name} does not say whether the image {name!r} has ONBUILD steps or a "
            "VOLUME; check that it can inspect the image."
        )

    def _built(self, image: Image, progress: Progress) -> str:
        if image.component is None or image.dockerfile is None or self._is_present(image):
            return image.name
        values = {"BASE": self._built(image.parent, progress)} if image.parent else {}
        values["FOLDER"] = str(image.component.home)
        context = unpacked(image.component, progress)
        with locked(f"{self._client.name}-{image.component.name}", progress):
            if not self._is_present(image):
                progress(f"Building the image {image.name}")
                self._client.build(image.name, image.dockerfile, context, values)
        return image.name

    def _is_present(self, image: Image) -> bool:
        return self._client.inspect(image.name, "{{.Id}}") is not None


def _choose_base(client: Client, progress: Progress) -> Image:
    """Bootstrapped unless the user names one: its files are pinned, and a registry's tag moves."""
    if named := os.environ.get(BASE_SETTING):
        return Image(named, client.image_id(checked_image_name(named), progress))
    return _layer(None, "base", "base")


def _python_component(python: tuple[int, int]) -> str:
    name = "python-{}.{}".format(*python)
    if python not in pinned_pythons():
        pinned = ["{}.{}".format(*version) for version in pinned_pythons()]
        raise BadInputError(
            f"The manylinux image has no Python {name.removeprefix('python-')}; "
            f"build with one of {', '.join(pinned)}."
        )
    return name

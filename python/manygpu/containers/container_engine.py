"""The Docker and Podman engines."""

import atexit
import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from manygpu.containers.client import Client
from manygpu.containers.container import ContainerEnvironment, network_options
from manygpu.containers.cross import CrossTools, cross_component
from manygpu.containers.engine import Engine
from manygpu.containers.environment import Environment, Mount
from manygpu.containers.images import Images
from manygpu.containers.local import LocalEngine
from manygpu.containers.probe import find_toolkit, no_toolkit
from manygpu.containers.toolkits import cross_cmake_arguments, cross_variables, pinned_toolkit
from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.resources import cache_dir
from manygpu.toolchains.components import component_named, digest_of
from manygpu.toolchains.locks import locked
from manygpu.toolchains.network import index_variables
from manygpu.toolchains.pins import Toolchain
from manygpu.toolchains.processors import X86_64
from manygpu.toolchains.store import require_supported_host, unpacked


class ContainerEngine(Engine):
    is_container = True

    def __init__(self, client: Client, progress: Progress) -> None:
        """Raises CannotRunError unless a container really runs here."""
        require_supported_host()
        self.name = client.name
        self.reason = f"{client.name} {client.version} runs containers here"
        self.client = client
        self.images = Images(client, progress)
        self._local = LocalEngine("the toolkit is on this host")
        self._check_mounts(progress)

    def prepare(self, toolchain: Toolchain, progress: Progress) -> Environment:
        if toolchain.root:
            return self._local.prepare(toolchain, progress)
        if toolchain.image:
            return self._users_image(toolchain, toolchain.image, progress)
        if toolchain.processor != X86_64:
            return self._prepare_cross(toolchain, progress)
        image = self.images.toolchain(toolchain, progress)
        toolkit = pinned_toolkit(toolchain, component_named(toolchain.name).home)
        return toolkit.added_to(self._environment(image), component_named("host").home, image)

    def host_environment(self, progress: Progress) -> Environment:
        return self._local.host_environment(progress)

    def cross_environment(self, processor: str, progress: Progress) -> ContainerEnvironment:
        """The compiler is mounted, at the same place on every machine, and needs no image."""
        image, component = self.images.host(progress), cross_component(processor)
        cross = CrossTools(processor, component.home)
        return replace(
            self._environment(image),
            identity=digest_of(image, component.digest),
            cmake_arguments=cross_cmake_arguments(cross),
            tool_mounts=(Mount(unpacked(component, progress), target=component.home),),
            variables=cross_variables(cross),
        )

    def wheel_image(self, python: tuple[int, int], progress: Progress) -> str:
        return self.images.manylinux(python, progress)

    def cibuildwheel_environment(self) -> dict[str, str]:
        # cibuildwheel leaves its container behind when it is killed.
        atexit.register(self.client.remove_containers, self.client.label)
        options = shlex.join([*network_options(), f"--label={self.client.label}"])
        engine = f"{self.name}; disable_host_mount: true; create_args: {options}"
        index = index_variables()
        return {
            **index,
            "CIBW_CONTAINER_ENGINE": engine,
            "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(index),
        }

    def _environment(self, image: str) -> ContainerEnvironment:
        return ContainerEnvironment(identity=digest_of(image), client=self.client, image=image)

    def _prepare_cross(self, toolchain: Toolchain, progress: Progress) -> Environment:
        processor, component = toolchain.processor, component_named(toolchain.component)
        bare = self.cross_environment(processor, progress)
        mounts = (*bare.tool_mounts, Mount(unpacked(component, progress), target=component.home))
        return pinned_toolkit(toolchain, component.home).crossing(
            replace(bare, fingerprint=component.digest, tool_mounts=mounts, variables={}),
            CrossTools(processor, cross_component(processor).home),
        )

    def _users_image(self, toolchain: Toolchain, image: str, progress: Progress) -> Environment:
        """The image supplies the GPU compiler. gcc, CMake, Ninja and ccache are mounted into it."""
        image_id = self.client.image_id(image, progress)
        folder = unpacked(component_named("host"), progress)
        as_user = replace(
            self._environment(image),
            tool_mounts=(Mount(folder),),
            variables={"PATH": f"{folder / 'commands'}:{self.client.search_path(image)}"},
        )
        # A fetched project can name the image, so the search runs its programs in isolation.
        isolated = as_user.isolated(network=False)
        for as_root in (False, True):
            if found := find_toolkit(toolchain, replace(isolated, as_root=as_root)):
                return found[0].added_to(replace(as_user, as_root=as_root), folder, image_id)
        raise no_toolkit(toolchain)

    def _check_mounts(self, progress: Progress) -> None:
        """A daemon can answer and still be on another machine, or unable to start a container."""
        image = self.images.base(progress)
        lines: list[str] = []
        with (
            locked(f"{self.name}-check", progress),
            tempfile.TemporaryDirectory(dir=cache_dir()) as folder,
        ):
            witness = Path(folder, "written")
            mounts = [Mount(Path(folder), writable=True)]
            self._environment(image).run(["touch", witness], mounts=mounts, on_line=lines.append)
            if witness.exists() and witness.stat().st_uid == os.getuid():
                return
        cause = " ".join(lines).strip() or "it writes elsewhere, or as another user"
        raise CannotRunError(f"{self.name} cannot run a container on this host's files ({cause})")

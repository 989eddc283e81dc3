"""Runs a project's build back end in a sandbox, and makes its wheel a manylinux one."""

import json
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from manygpu.builder.commands import StepFailedError, answer
from manygpu.builder.fetching import Source, open_source
from manygpu.builder.interpreters import STABLE_ABI, pinned_python
from manygpu.builder.matrix import Recipe, read_toml
from manygpu.builder.sandbox.failures import undeclared_tool, with_advice
from manygpu.builder.sandbox.inside import SCRIPTS
from manygpu.builder.sandbox.inside.backend import REQUIRES
from manygpu.builder.sandbox.inside.repair import NEEDS
from manygpu.builder.sandbox.kit import Supplier
from manygpu.builder.sandbox.packages import Installer, Pins
from manygpu.builder.sandbox.sandbox import Sandbox
from manygpu.builder.spreading.environment import with_sccache
from manygpu.builder.stamps import digest
from manygpu.builder.workspace import emptied
from manygpu.containers.environment import Argv, Mount
from manygpu.errors import BadInputError, CheckFailedError
from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked

# A project with no pyproject.toml is often old enough to import pkg_resources.
_LEGACY_REQUIREMENTS = ("setuptools<81", "wheel")
_MOST_NESTED_BUILDS = 5


@dataclass(frozen=True)
class Request:
    copy_source: Callable[[Path], Path]  # given a folder, returns the project's place in it
    identity: str  # changes with any file of the source
    requirements: Sequence[str]
    recipe: Recipe
    network: bool = False


def declared_requirements(project: Path) -> list[str]:
    path = project / "pyproject.toml"
    system = read_toml(path).get("build-system") if path.exists() else None
    if system is None:
        return list(_LEGACY_REQUIREMENTS)
    listed = system.get("requires") if isinstance(system, dict) else None
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise BadInputError(f"{path} has a [build-system] with no list of requires")
    return listed if "build-backend" in system else [*listed, "setuptools"]


def installer_for(sandbox: Sandbox, folder: Path, depth: int = 0) -> Installer:
    """A requirement that has only an sdist is built in the sandbox too."""

    def build_dependency(requirement: Requirement, wheels: Path) -> Path:
        if depth >= _MOST_NESTED_BUILDS:
            raise BadInputError(f"building {requirement} needs a chain of sdists that has no end")
        progress = sandbox.workspace.progress
        progress(f"{sandbox.subject}: {requirement.name} has no wheel, so it is built first")
        with open_source(str(requirement), None, progress, below=folder) as source:
            request = plain_request(source, Recipe())
            wheel = run_backend(sandbox, request, folder / "dependency", depth + 1)
        return Path(shutil.copy(wheel, wheels))

    torch = sandbox.torch
    return Installer(
        sandbox.python,
        folder,
        sandbox.subject,
        sandbox.workspace.progress,
        options=torch.index_options if torch else (),
        provided=torch.pins if torch else {},
        build_wheel=build_dependency,
    )


def plain_request(source: Source, recipe: Recipe, *, network: bool = False) -> Request:
    requirements = [*declared_requirements(source.project), *recipe.build_requires]
    identity = digest(source.digest, source.revision())
    return Request(source.copy_to, identity, requirements, recipe, network)


def run_backend(sandbox: Sandbox, request: Request, folder: Path, depth: int = 0) -> Path:
    """The wheel as the back end made it."""
    installer = installer_for(sandbox, emptied(folder / "requirements"), depth)
    venv, output, recipe = folder / "venv", folder / "raw", request.recipe
    settings = defaultdict(list)
    for name, value in recipe.config_settings:
        settings[name].append(value)
    config = json.dumps({name: v[0] if len(v) == 1 else v for name, v in settings.items()})
    backend: Argv = [sandbox.python, "-I", SCRIPTS / "backend.py", venv / "bin/python", config]
    requirements = [*request.requirements, *(["pip"] if recipe.before_build else [])]
    while True:
        pins = installer.resolve(requirements)
        site = installer.make_venv(venv, pins.values(), is_writable=True)
        sandbox.add_to_site(site, for_build=True)
        project = request.copy_source(folder / "source")
        # ccache misses a header that only device code includes, so any change empties it.
        key = digest(request.identity, recipe, pins, sandbox.environment.identity)
        commands = sandbox.compiling(
            venv,
            *(Mount(each, writable=True) for each in (folder / "source", emptied(output))),
            settings=[("CCACHE_COMPILERCHECK", f"string:{key}"), *recipe.environment],
            network=request.network,
        )
        commands = replace(commands, cwd=project)
        try:
            for command in recipe.before_build:
                filled = re.sub(r"\{(project|package)\}", ".", command)
                commands.run(f"run before-build ({shlex.quote(command)})", ["sh", "-c", filled])
            asked = answer(commands.run("ask for its build requirements", backend), REQUIRES)
            more = [str(each) for each in asked if each not in requirements]
            if all(_is_met(each, pins) for each in more):
                building = with_sccache(commands, sandbox.workspace, sandbox.library)
                building.run("build the wheel", [*backend, output])
                return _only_wheel(output)
        except StepFailedError as error:
            tool = undeclared_tool(error.output)
            if tool is None or tool in requirements:
                raise with_advice(error, sandbox.library.vendor, network=request.network) from None
            sandbox.workspace.progress(f"{sandbox.subject}: adding {tool}, which the build needs")
            more = [tool]
        requirements += more


def repair(sandbox: Sandbox, wheel: Path, folder: Path) -> tuple[Path, list[Supplier]]:
    """The manylinux wheel, and the packages that it now needs for its libraries."""
    progress = sandbox.workspace.progress
    suppliers = dict(sandbox.kit.suppliers)
    if torch := sandbox.torch:
        for path in (
            *torch.site.glob("nvidia/*/lib/lib*.so*"),
            *torch.site.glob("torch/lib/*.so*"),
        ):
            suppliers[path.name] = Supplier(str(path.parent.relative_to(torch.site)))
    is_pinned = sandbox.library.toolchain.is_pinned
    output, request = emptied(folder / "repaired"), folder / "repair.json"
    details = {
        "wheel": str(wheel),
        "output": str(output),
        "venv": str(folder / "venv"),
        "python": "cp{}{}".format(*sandbox.python_version),
        "supplied": {name: supplier.folder for name, supplier in suppliers.items()},
        # A user's own toolkit may need a later glibc, so its wheel gets the tag that it earns.
        "options": ["--plat=manylinux_2_28_x86_64", "--only-plat"] if is_pinned else [],
    }
    request.write_text(json.dumps(details))
    python = pinned_python(STABLE_ABI, progress)
    tools = unpacked(component_named("wheel-tools"), progress) / "site"
    shown = map(Mount, (python.parents[1], tools, request, wheel))
    # The source has the build's own libraries, which are bundled if the wheel lacks them.
    built = [Mount(path) for path in (folder / "source", folder / "venv")]
    commands = sandbox.plain(*shown, *built, Mount(output, writable=True))
    env = {"PYTHONPATH": str(tools), "LD_LIBRARY_PATH": str(sandbox.toolkit / "lib")}
    commands = replace(commands, env={**(commands.env or {}), **env}, cwd=output)
    lines = commands.run(
        "give the wheel its platform tag", [python, "-P", SCRIPTS / "repair.py", request]
    )
    needed = [suppliers[name] for name in answer(lines, NEEDS) if name in suppliers]
    return _only_wheel(output), sorted({each for each in needed if each.package})


def _is_met(text: str, pins: Pins) -> bool:
    requirement = Requirement(text)
    version = pins.get(canonicalize_name(requirement.name), "").partition("==")[2]
    is_plain = not (requirement.url or requirement.extras)
    return is_plain and bool(version) and requirement.specifier.contains(version, prereleases=True)


def _only_wheel(folder: Path) -> Path:
    """A link would make the host read one of its own files."""
    wheels = [path for path in folder.glob("*.whl") if path.is_file() and not path.is_symlink()]
    if len(wheels) != 1:
        raise CheckFailedError(f"the build left {len(wheels)} wheels in {folder}, and not one")
    try:
        parse_wheel_filename(wheels[0].name)
    except InvalidWheelFilename as error:
        raise CheckFailedError(f"the build's wheel has a bad name: {error}") from None
    return wheels[0]

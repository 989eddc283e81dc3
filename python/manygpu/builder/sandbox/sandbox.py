"""One job's compilers, Python and folders. Only the folders that a step names are writable."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

from manygpu.arch.requirements import check_buildable
from manygpu.builder.ccache import PREPROCESS_SCRIPT
from manygpu.builder.commands import Commands
from manygpu.builder.interpreters import pinned_python
from manygpu.builder.matrix import Library
from manygpu.builder.parallelism import job_variables
from manygpu.builder.sandbox import amd, nvidia
from manygpu.builder.sandbox.inside import SCRIPTS
from manygpu.builder.sandbox.inside.compiler import COMPILED_MARK
from manygpu.builder.sandbox.kit import Kit, Layer, Order
from manygpu.builder.sandbox.stubs import cxx_runtime
from manygpu.builder.sandbox.torches import Torch
from manygpu.builder.workspace import Workspace, emptied, source_date_epoch
from manygpu.containers.environment import Argv, Environment, Mount
from manygpu.containers.toolkits import Compilers
from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked

_MAKE_KIT: dict[str, Callable[[Order], Kit]] = {"nvidia": nvidia.make_kit, "amd": amd.make_kit}
_HOST_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}
_HOST_RUNTIMES = r"lib(gomp|atomic|quadmath)\.so\.\d+(\.\d+)*"
# The compilers call ccache themselves. In front of them, it would hide what they did.
_NO_CCACHE = '#!/bin/sh\ncase "$1" in -*) exit 0;; esac\nexec "$@"\n'
_PREPROCESSOR = "manygpu-preprocess"  # found on PATH, as ccache would split a path at its spaces


@dataclass(frozen=True)
class Sandbox:
    subject: str
    folder: Path
    workspace: Workspace
    library: Library
    environment: Environment  # not yet isolated
    python_version: tuple[int, int]
    torch: Torch | None
    kit: Kit
    oldest_standard: int = 0  # of C++, that the project's headers compile with

    @classmethod
    def plan(
        cls,
        subject: str,
        workspace: Workspace,
        library: Library,
        python: tuple[int, int],
        vendor_libraries: Sequence[str],
        torch: Torch | None = None,
    ) -> "Sandbox":
        """Fetch what it needs. Nothing is written to its folder before `assemble`."""
        folder, progress = workspace.folder / subject, workspace.progress
        environment = workspace.engine.prepare(library.toolchain, progress)
        for target in library.targets:
            check_buildable(target, cuda=environment.cuda_version, clang=environment.clang_major)
        order = Order(library, environment, folder / "toolkit", vendor_libraries, torch, progress)
        kit = _MAKE_KIT[library.vendor](order)
        return cls(subject, folder, workspace, library, environment, python, torch, kit)

    @property
    def python(self) -> Path:
        return pinned_python(self.python_version, self.workspace.progress)

    @property
    def toolkit(self) -> Path:
        return self.folder / "toolkit"

    @property
    def compiled_for_gpu(self) -> bool:
        return (self.folder / "state" / COMPILED_MARK).exists()

    def sees_only_its_inputs(self, *, network: bool) -> bool:
        """Otherwise the build can read a download or a file of this host, which no key covers."""
        return self.workspace.engine.is_container and not network

    def plain(self, *mounts: Mount, network: bool = False, gpus: Sequence[str] = ()) -> Commands:
        """Commands that see Python, torch and the toolkit's files, with none of them on a path."""
        folders = [SCRIPTS, self.python.parents[1], self.toolkit, *self.kit.folders]
        folders += [self.torch.site] if self.torch else []
        # The image has no name for the caller's user id, and Python's getpass would raise.
        user = {"LOGNAME": "builder"} if self.workspace.engine.is_container else {}
        return Commands(
            self.subject,
            self.environment.isolated(network=network, gpus=gpus),
            self.folder / "build.log",
            self.workspace.progress,
            mounts=[*map(Mount, folders), *mounts],
            env={**user, "PYTHONPATH": "", "SOURCE_DATE_EPOCH": source_date_epoch()},
        )

    def compiling(
        self, venv: Path, *mounts: Mount, settings: Sequence[tuple[str, str]], network: bool
    ) -> Commands:
        """Commands that run in `venv`, with the compilers. `settings` are the table's variables."""
        progress = self.workspace.progress
        tools = unpacked(component_named("build-tools"), progress)
        folders = (venv / "bin", self.toolkit / "host", self.toolkit / "bin", tools / "commands")
        variables = {**self._variables(venv), **self._caching(network)}
        exports = [f"PATH={shlex.quote(':'.join(map(str, folders)))}:$PATH"]
        exports += [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        exports += [f"{name}={_with_references(value)}" for name, value in settings]
        entry = venv.with_name(f"{venv.name}.sh")
        entry.write_text("".join(f"export {line}\n" for line in exports) + 'exec "$@"\n')
        shown = [
            *map(Mount, (entry, tools, cxx_runtime(progress))),
            *(
                Mount(path, writable=True)
                for path in (self.folder / "state", self.workspace.compiler_cache, venv)
            ),
        ]
        if self.library.toolchain.is_pinned:
            shown.append(Mount(self.toolkit, target=self.kit.usual_place))
        commands = self.plain(*shown, *mounts, network=network)
        env = {**(commands.env or {}), **job_variables(self.workspace.jobs)}
        return replace(commands, env=env, wrapper=["sh", entry])

    def assemble(self, *, network: bool) -> None:
        """Make the toolkit: our stand-ins for its programs first, then links to all the rest."""
        emptied(self.folder / "state")
        emptied(self.toolkit)
        kit, compilers = self.kit, Compilers.of(self.environment)
        settings = self.toolkit / "manygpu.json"
        settings.write_text(json.dumps(self._settings(compilers, network), indent=1))
        roles = {f"host/{name}": role for name, role in _HOST_COMPILERS.items()}
        files = {**kit.files, "host/ccache": _NO_CCACHE}
        files[f"host/{_PREPROCESSOR}"] = PREPROCESS_SCRIPT.read_text()
        config = shlex.quote(f"{self.python}-config")
        for name in ("python", "python3", "python{}.{}".format(*self.python_version)):
            files[f"host/{name}-config"] = f'#!/bin/sh\nexec {config} "$@"\n'
        for name, role in (roles | dict(kit.compiler_names)).items():
            files[name] = self._launcher("compiler.py", settings, role)
        for name in kit.tool_names:
            files[name] = self._launcher("gpu_tools.py", settings, Path(name).name)
        for name in (*files, *kit.links):
            (self.toolkit / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.toolkit / name).write_text(text)
            (self.toolkit / name).chmod(0o755)
        for name, target in kit.links.items():
            (self.toolkit / name).symlink_to(target)
        layers = [*kit.layers, Layer(compilers.host / "lib", "lib", _HOST_RUNTIMES)]
        merge: Argv = [SCRIPTS / "merge.py", self.toolkit, json.dumps(layers, default=str)]
        commands = self.plain(Mount(self.toolkit, writable=True))
        commands.run("put its toolkit together", [self.python, "-IS", *merge])

    def add_to_site(self, site: Path, *, for_build: bool) -> None:
        """Let an environment import torch and, for a build, see the matrix's GPUs."""
        lines = []
        if self.torch:
            lines.append(f"import site; site.addsitedir({str(self.torch.site)!a})")
            for name in ("torch", "nvidia"):  # CMake's and a wheel's search paths lead here
                _link_beside(self.torch.site / name, site / name)
        if for_build:
            (site / "_manygpu_machine.py").write_bytes((SCRIPTS / "machine.py").read_bytes())
            settings = str(self.toolkit / "manygpu.json")
            lines.append(f"import _manygpu_machine; _manygpu_machine.pretend({settings!a})")
        (site / "zz_manygpu.pth").write_text("\n".join(lines) + "\n")

    def _launcher(self, script: str, settings: Path, role: str) -> str:
        words = map(str, (self.python, "-IS", SCRIPTS / script, settings, role))
        return f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'

    def _settings(self, compilers: Compilers, network: bool) -> Mapping[str, object]:
        kit, lib = self.kit, self.toolkit / "lib"
        host = {role: [str(compilers.host_tool(role))] for role in ("gcc", "g++")}
        searched = (lib, lib / "stubs")
        return {
            "compilers": {**host, **kit.compilers},
            "device_flags": kit.device_flags,
            "target_flags": kit.target_flags,
            "probe_flags": kit.probe_flags,
            "oldest_standard": self.oldest_standard,
            "host_flags": [
                *(f"-idirafter{self.toolkit / name}" for name in ("include", "include/cccl")),
                f"-ffile-prefix-map={self.folder}=.",
            ],
            "first_link_flags": [f"-L{cxx_runtime(self.workspace.progress)}"],
            "last_link_flags": [
                *(f"-L{folder}" for folder in searched),
                *(word for folder in searched for word in ("-Xlinker", f"-rpath-link={folder}")),
                "-Wl,--exclude-libs=libstdc++.a:libmanygpu_cxx.a",
            ],
            "ccache": str(compilers.host / "bin/ccache"),
            "folder": str(self.folder),
            "state": str(self.folder / "state"),
            "slots": self.workspace.jobs,
            "toolkit": str(self.toolkit),
            "version": kit.version,
            "gpus": kit.gpus,
            "network": network,
            "python_home": str(component_named("python-{}.{}".format(*self.python_version)).home),
        }

    def _variables(self, venv: Path) -> dict[str, str]:
        site = venv / "lib/python{}.{}/site-packages".format(*self.python_version)
        return {
            "VIRTUAL_ENV": str(venv),
            "CC": "gcc",
            "CXX": "g++",
            "LDSHARED": "gcc -pthread -shared",
            "LDCXXSHARED": "g++ -pthread -shared",
            "LD_LIBRARY_PATH": f"{self.toolkit / 'lib'}:{self.toolkit / 'lib/stubs'}",
            "CMAKE_PREFIX_PATH": f"{self.toolkit}:{site}",
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 would refuse an older project
            "FORCE_CUDA": "1",
            "CCACHE_DIR": str(self.workspace.compiler_cache),
            **self.kit.variables,
        }

    def _caching(self, network: bool) -> dict[str, str]:
        if self.sees_only_its_inputs(network=network):
            return {"CCACHE_DEPEND": "1"}
        # Only the text that each pass of the preprocessor gives is sure to hold every header.
        return {"CCACHE_NODIRECT": "1", "CCACHE_NODEPEND": "1", "CCACHE_PREFIX_CPP": _PREPROCESSOR}


def _link_beside(shared: Path, place: Path) -> None:
    if not place.exists():
        if shared.exists():
            place.symlink_to(shared)
    elif place.is_dir() and shared.is_dir():
        for path in shared.iterdir():
            _link_beside(path, place / path.name)


def _with_references(text: str) -> str:
    """A shell word in which $NAME and ${NAME} are variables, and all else is text."""
    word, end = "", 0
    for found in Template.pattern.finditer(text):
        if name := found["named"] or found["braced"]:
            word += f'{shlex.quote(text[end : found.start()])}"${{{name}}}"'
            end = found.end()
    return word + shlex.quote(text[end:])

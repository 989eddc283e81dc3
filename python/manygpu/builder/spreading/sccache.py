"""One sccache server of our own, which turns a step into its result.

sccache runs the compiler by itself when no worker does, with this account and the token in reach.
So its "compiler" is a script that compiles nothing. sccache takes that for ptxas, whose one input
it hashes and sends as it is, and puts archive.py's program in its place on a worker.
"""

import json
import math
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from manygpu.builder.spreading.archive import PROGRAM, compilers_identity, worker_archive
from manygpu.builder.spreading.settings import TOKEN_SETTING, Settings
from manygpu.containers.process import LIFELINE, supervised
from manygpu.errors import CannotRunError
from manygpu.progress import Progress
from manygpu.toolchains.components import Component, component_named
from manygpu.toolchains.network import ca_bundle, ca_variables, proxy_variables
from manygpu.toolchains.store import unpacked
from manygpu.wording import one_line

STEP, RESULT, OFFERED = "step.ptx", "result", "offered"

# sccache hashes this text, and not its path, so both copies have the same cache entries.
_COMPILER = f"#!/bin/sh\n# {{identity}}\nexec /bin/mv {OFFERED} {RESULT} 2>/dev/null\n"
_ASKING, _STORING = "asking/ptxas", "storing/ptxas"
_FALLBACK = re.compile(r"falling back to local: (?!Toolchain distribution)(.*)")
_ANSWER_SECONDS = 20


@dataclass
class Sccache:
    program: Path
    folder: Path  # no build sees it
    variables: dict[str, str]  # they go to the workers too
    failures: list[str] = field(default_factory=list)

    def look_for(self, job: Path) -> bool:
        """Whether the cache or a worker has put RESULT beside the STEP in this folder."""
        done = self._call(self.folder / _ASKING, STEP, "-o", RESULT, cwd=job)
        if re.search(r"\b401\b", done.stderr):
            self.failures.append(f"the scheduler refused {TOKEN_SETTING}")
        elif done.returncode and done.stderr.startswith("sccache: Job failed"):
            self.failures.append(" ".join(done.stderr.split()[1:]))
        return done.returncode == 0

    def store(self, job: Path) -> None:
        """Remember OFFERED as the result of the STEP in this folder."""
        self._call(self.folder / _STORING, STEP, "-o", RESULT, cwd=job)

    def workers(self) -> tuple[int, int] | None:
        """How many there are, and their cores. None if the scheduler does not answer."""
        match self._answer("--dist-status"):
            case {"SchedulerStatus": [_, {"num_servers": int(servers), "num_cpus": int(cores)}]}:
                return servers, cores
        return None

    def statistics(self) -> tuple[int, dict[str, int]]:
        """The hits, and the steps that each worker ran."""
        match self._answer("--show-stats", "--stats-format=json"):
            case {"stats": {"cache_hits": {"counts": hits}, "dist_compiles": by_worker}}:
                return sum(hits.values()), by_worker
        return 0, {}

    def first_failure(self) -> str | None:
        logged = _FALLBACK.findall((self.folder / "log").read_text(errors="replace"))
        return next((one_line(each, 300) for each in (*self.failures, *logged)), None)

    def _answer(self, *arguments: str) -> Any:
        try:
            return json.loads(self._call(*arguments, timeout=_ANSWER_SECONDS).stdout)
        except (ValueError, subprocess.TimeoutExpired):
            return None

    def _call(
        self, *arguments: str | Path, cwd: Path | None = None, timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.program, *arguments],
            cwd=cwd or self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )


@contextmanager
def short_name(folder: Path) -> Iterator[Path]:
    """A socket's path may have only 107 bytes, and ccache and nvcc split a path at its spaces."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    finally:
        os.close(descriptor)


@contextmanager
def running_sccache(
    settings: Settings, toolchain: Component, cache: Path, progress: Progress
) -> Iterator[Sccache]:
    """Without the scheduler if that does not answer, or each step would wait for it again."""
    program = unpacked(component_named("sccache"), progress) / "bin/sccache"
    if settings.scheduler:
        archive = worker_archive(toolchain, progress)
        with _server(program, settings, toolchain, cache, archive) as sccache:
            if sccache and sccache.workers():
                yield sccache
                return
    with _server(program, settings, toolchain, cache, None) as sccache:
        assert sccache
        yield sccache


@contextmanager
def _server(
    program: Path, settings: Settings, toolchain: Component, cache: Path, archive: Path | None
) -> Iterator[Sccache | None]:
    """With an archive, it first waits for the scheduler. None if that takes too long."""
    with (
        TemporaryDirectory(prefix="manygpu-sccache-", ignore_cleanup_errors=True) as name,
        short_name(folder := Path(name).resolve()) as short,
        TemporaryFile(buffering=0) as configuration,  # it has the token, and so it has no name
        (folder / "log").open("wb") as log,
    ):
        for place in (folder / _ASKING, folder / _STORING):
            place.parent.mkdir()
            place.write_text(_COMPILER.format(identity=compilers_identity(toolchain)))
            place.chmod(0o700)
        if archive:
            configuration.write(_configuration(settings, folder, archive).encode())
        variables = {
            "HOME": str(folder),
            "SCCACHE_SERVER_UDS": str(short / "socket"),
            "SCCACHE_IDLE_TIMEOUT": "1",  # for a server that a client starts, should ours die
        }
        for_server = {
            **variables,
            **proxy_variables(),
            **(ca_variables(bundle) if (bundle := ca_bundle()) else {}),
            "SCCACHE_CONF": f"/proc/self/fd/{configuration.fileno()}",
            "SCCACHE_DIR": str(cache),
            "SCCACHE_DIRECT": "false",
            "SCCACHE_IDLE_TIMEOUT": "0",
            "SCCACHE_LOG": "warn",
            "SCCACHE_NO_DAEMON": "1",
            "SCCACHE_START_SERVER": "1",
        }
        with supervised(
            [*LIFELINE, program], env=for_server, output=log, pass_fds=[configuration.fileno()]
        ) as server:
            deadline = time.monotonic() + (_ANSWER_SECONDS if archive else math.inf)
            while not (is_up := _is_listening(short / "socket")) and time.monotonic() < deadline:
                if server.poll() is not None:
                    said = one_line((folder / "log").read_text(errors="replace").strip(), 300)
                    raise CannotRunError(f"sccache did not start ({said})")
                time.sleep(0.02)
            yield Sccache(program, folder, variables) if is_up else None


def _configuration(settings: Settings, folder: Path, archive: Path) -> str:
    def text(value: object) -> str:
        return json.dumps(str(value), ensure_ascii=False)

    return f"""\
[dist]
scheduler_url = {text(settings.scheduler)}
cache_dir = {text(folder / "dist")}
auth = {{ type = "token", token = {text(settings.token)} }}

[[dist.toolchains]]
type = "path_override"
compiler_executable = {text(folder / _ASKING)}
archive = {text(archive)}
archive_compiler_executable = {text(PROGRAM)}

[[dist.toolchains]]
type = "no_dist"
compiler_executable = {text(folder / _STORING)}
"""


def _is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(str(path)) == 0

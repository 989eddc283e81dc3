"""sccache's real scheduler and workers, each in a container, on a network of their own."""

import json
import os
import re
import secrets
import shutil
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from manygpu.containers.client import mount_option
from manygpu.containers.environment import Mount
from manygpu.containers.process import LIFELINE, supervised
from manygpu.resources import cache_dir
from manygpu.toolchains.components import component_named
from manygpu.toolchains.locks import locked
from manygpu.toolchains.store import unpacked
from support.engines import running_engine

_VERSION = "0.19.0"  # its Cargo.lock pins every other crate by hash
_SCHEDULER = """\
public_addr = "0.0.0.0:10600"
client_auth = {{ type = "token", token = "{token}" }}
server_auth = {{ type = "token", token = "{workers_token}" }}
"""
_WORKER = """\
public_addr = "OWN_ADDRESS:10501"
scheduler_url = "{scheduler}"
scheduler_auth = {{ type = "token", token = "{workers_token}" }}
cache_dir = "/work/toolchains"
builder = {{ type = "overlay", build_dir = "/work/build", bwrap_path = "/bubblewrap/bin/bwrap" }}
"""
# A worker mounts an overlay for each step, and bubblewrap then makes namespaces and a /proc.
_FOR_BUBBLEWRAP = [
    *("--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN"),
    *(f"--security-opt={each}=unconfined" for each in ("seccomp", "apparmor", "systempaths")),
]
_START = """\
printf %s "$1" | sed "s/OWN_ADDRESS/$(tail -n 1 /etc/hosts | cut -f 1)/" >/work/config
exec /server/ld-linux*.so.* --library-path /server /server/sccache-dist "$0" --config /work/config
"""
_PATIENCE_SECONDS = 300


def _server_program():
    """Debian and conda-forge package only the client. Optimising would take far longer."""
    root = cache_dir() / f"sccache-dist-{_VERSION}"
    program = root / "bin/sccache-dist"
    with locked(root.name, print):
        if not program.exists():
            if not shutil.which("cargo"):
                pytest.skip("this builds sccache-dist from its crate, and there is no cargo")
            argv = ["cargo", "install", "sccache", f"--version={_VERSION}", "--locked", "--debug"]
            argv += ["--no-default-features", "--features=dist-server", "--bin=sccache-dist"]
            env = {**os.environ, "CARGO_PROFILE_DEV_DEBUG": "false", "CARGO_INCREMENTAL": "0"}
            subprocess.run([*argv, f"--root={root}"], env=env, check=True)
    return program


def _mounts():
    """The server brings this host's libraries, which it was linked against."""
    program = _server_program()
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    files = [program, *map(Path, re.findall(r"(/\S+) \(0x", listing))]
    mounts = [Mount(file.resolve(), target=Path("/server", file.name)) for file in files]
    bubblewrap = unpacked(component_named("bubblewrap"), print)
    return [*mounts, Mount(bubblewrap, target=Path("/bubblewrap"))]


def _docker(*words):
    return subprocess.run(["docker", *words], capture_output=True, text=True, check=True).stdout


def wait_until(condition, what):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return found


@dataclass(frozen=True)
class Machine:
    name: str
    address: str
    log: Path

    @property
    def steps_begun(self):
        return self.log.read_text().count("Preparing overlay")

    @property
    def steps_finished(self):
        return self.log.read_text().count("Returning result")

    def kill(self):
        _docker("kill", self.name)


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    token: str
    workers: list[Machine]

    @property
    def variables(self):
        return {"MANYGPU_SCCACHE": self.scheduler, "MANYGPU_SCCACHE_TOKEN": self.token}


def _registered(scheduler):
    request = urllib.request.Request(
        f"{scheduler}/api/v1/scheduler/status", headers={"Accept": "application/json"}
    )
    with suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=10) as answer:
            return json.load(answer)["num_servers"]
    return None


@contextmanager
def running_cluster(logs, workers=2):
    engine, network = running_engine("docker"), f"manygpu-test-{secrets.token_hex(4)}"
    shared = ["docker", "run", "--rm", "--interactive", "--pull=never", f"--network={network}"]
    shared += [f"--label={network}", "--tmpfs=/work:exec", *map(mount_option, _mounts())]
    shared += ["--env=SCCACHE_NO_DAEMON=1", "--env=SCCACHE_LOG=sccache_dist=debug"]
    shared += ["--env=NO_PROXY=*", "--env=no_proxy=*"]
    image = engine.images.base(print)
    tokens = {"token": secrets.token_hex(16), "workers_token": secrets.token_hex(16)}

    def start(title, role, configuration, *options):
        name, log = f"{network}-{title}", logs / f"{title}.log"
        argv = [*shared, *options, f"--name={name}", image, *LIFELINE]
        argv += ["sh", "-c", _START, role, configuration]
        process = stack.enter_context(supervised(argv, output=stack.enter_context(log.open("wb"))))

        def address():
            assert process.poll() is None, log.read_text()
            return engine.client.call(
                "inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", name
            ).stdout.strip()

        return Machine(name, wait_until(address, f"the {title} has an address"), log)

    with ExitStack() as stack:
        _docker("network", "create", "--internal", network)
        stack.callback(_docker, "network", "rm", network)
        stack.callback(engine.client.remove_containers, network)
        url = f"http://{start('scheduler', 'scheduler', _SCHEDULER.format(**tokens)).address}:10600"
        wait_until(lambda: _registered(url) == 0, "the scheduler answers")
        settings = _WORKER.format(scheduler=url, **tokens)
        started = [
            start(f"worker{n}", "server", settings, *_FOR_BUBBLEWRAP) for n in range(workers)
        ]
        wait_until(lambda: _registered(url) == workers, "the workers have registered")
        yield Cluster(url, tokens["token"], started)

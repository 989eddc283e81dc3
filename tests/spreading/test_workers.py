"""Builds whose GPU code a real scheduler spreads over workers in containers."""

import json
import os
import shutil
import threading

import pytest

from manygpu.builder.fetching import source
from manygpu.resources import cache_dir
from support.cluster import running_cluster, wait_until
from support.other_projects import Published, build, sdist_of
from support.projects import TINY, Project
from support.spread_projects import STEPS_PER_TARGET, Steps, made_project

pytestmark = [pytest.mark.toolchain, pytest.mark.full]

TARGETS = "8.0 9.0a 12.0"
STEPS = 3 * STEPS_PER_TARGET
# It gives what it could see to the log, as the wheel must not differ.
LOOK_AROUND = """\
import json, os, socket
from pathlib import Path

mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
given = [path for path in Path("/run/manygpu").rglob("*") if not path.is_symlink()]
print("seen:", json.dumps({
    "environment": dict(os.environ),
    "files": [path.read_text() for path in given if path.is_file()],
    "interfaces": [name for _, name in socket.if_nameindex()],
    "mounted": [mount[1] for mount in mounts],
    "writable": [mount[1] for mount in mounts if mount[3].startswith("rw")],
}))
"""


class Fetched:
    """An sdist, which is always built from nothing and in the same folder."""

    def __init__(self, folder):
        self.work = folder / "cache"
        self.sdist = sdist_of(
            made_project(folder / "made", "python look.py", **{"look.py": LOOK_AROUND})
        )

    def build(self, variables):
        shutil.rmtree(self.work, ignore_errors=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(source, "cache_dir", lambda: self.work)
            for name, value in variables.items():
                patch.setenv(name, value)
            output = build(self.sdist, self.work / "dist", "--targets", TARGETS, "--engine=docker")
        return output, Published.among(self.work / "dist").path.read_bytes()

    def seen(self):
        [log] = self.work.glob("projects/*/jobs/*/build.log")
        [line] = (line for line in log.read_text().splitlines() if line.startswith("seen: "))
        return json.loads(line.removeprefix("seen: "))


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    return Fetched(tmp_path_factory.mktemp("fetched"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def alone(fetched):
    """The wheel of a single machine, and what its build saw."""
    return fetched.build({"MANYGPU_SCCACHE": "off"})[1], fetched.seen()


@pytest.fixture(scope="module")
def spread(fetched, cluster):
    return *fetched.build(cluster.variables), fetched.seen()


def assert_mostly_by_workers(steps, total):
    """On a busy machine, the scheduler may give up on a worker that is unpacking the compilers."""
    remote = sum(steps.by_worker.values())
    assert (steps.cached, steps.here + remote) == (0, total)
    assert remote > steps.here


def test_both_workers_compile_and_the_wheel_is_a_single_machines(cluster, alone, spread):
    output, wheel, _ = spread
    steps = Steps.of(output)
    assert_mostly_by_workers(steps, STEPS)
    assert steps.by_worker == {each.address: each.steps_finished for each in cluster.workers}
    assert wheel == alone[0]


def test_the_build_gets_no_token_no_network_and_nowhere_new_to_write(cluster, alone, spread):
    output, _, seen = spread
    assert seen["files"]
    assert cluster.token not in json.dumps(seen) + output
    assert seen["interfaces"] == ["lo"]
    assert sorted(seen["writable"]) == sorted(alone[1]["writable"])
    assert not [path for path in seen["mounted"] if path.endswith("-sccache")]


@pytest.mark.parametrize(("part", "expected"), [("cuda", 4), ("rocm", 3)])
def test_a_project_on_our_cmake_functions_gets_the_same_library(cluster, tmp_path, part, expected):
    def library(name, variables):
        project, cache = Project.copy_of(TINY, tmp_path / name), tmp_path / f"{name}-cache"
        cache.mkdir()
        for kept in ("downloads", "toolchains", "sccache"):
            (cache_dir() / kept).mkdir(exist_ok=True)
            (cache / kept).symlink_to(cache_dir() / kept)
        env = {**os.environ, "MANYGPU_CACHE_DIR": str(cache), **variables}
        output = project.build(f"--part={part}", env=env)
        return output, (project.folder / f"dist/parts/libtiny_{part}.so").read_bytes()

    output, by_workers = library("spread", cluster.variables)
    assert_mostly_by_workers(Steps.of(output), expected)
    assert by_workers == library("alone", {"MANYGPU_SCCACHE": "off"})[1]


def test_a_refused_token_is_named_and_never_shown(fetched, cluster, alone):
    output, wheel = fetched.build({**cluster.variables, "MANYGPU_SCCACHE_TOKEN": "not-the-token"})
    assert "the scheduler refused MANYGPU_SCCACHE_TOKEN" in output
    assert "not-the-token" not in output
    assert Steps.of(output) == Steps(0, STEPS, {})
    assert wheel == alone[0]


def test_a_worker_that_dies_in_a_step_costs_only_time(fetched, alone, tmp_path):
    with running_cluster(tmp_path) as cluster:
        killed = []

        def kill_the_first_to_work():
            """Its first step is long, as it must unpack the compilers."""
            busy = wait_until(lambda: [w for w in cluster.workers if w.steps_begun], "one works")
            busy[0].kill()
            killed.append(busy[0])

        killer = threading.Thread(target=kill_the_first_to_work, daemon=True)
        killer.start()
        output, wheel = fetched.build(cluster.variables)
        killer.join()
    [dead] = killed
    [survivor] = (worker for worker in cluster.workers if worker != dead)
    steps = Steps.of(output)
    assert dead.steps_begun > dead.steps_finished
    assert steps.here >= dead.steps_begun - dead.steps_finished
    assert steps.by_worker[survivor.address] > 0
    assert steps.here + sum(steps.by_worker.values()) == STEPS
    assert wheel == alone[0]

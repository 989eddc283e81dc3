"""The reusable workflow: its own commands, run here with a local repository for GitHub."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from manygpu.builder.interpreters import pinned_python
from support.manual import blocks
from support.projects import CHECKOUT, TINY, Project
from support.proven_wheels import for_torch

WORKFLOW = yaml.safe_load((CHECKOUT / ".github/workflows/wheels.yml").read_text())
INPUTS = WORKFLOW[True]["workflow_call"]["inputs"]  # YAML reads the key `on` as True
INSTALL = "Install manygpu"
MATRIX = """
[tool.manygpu.libraries.cuda]
targets = "9.0"
[tool.manygpu.libraries.rocm]
targets = "gfx942"
"""


class Runner:
    """A new machine. Unless a requirement is given, our own manygpu is installed there already."""

    def __init__(self, parent, requirement=None):
        self.temp, self.requirement = Path(tempfile.mkdtemp(dir=parent)), requirement
        if not requirement:
            program = self.temp / "manygpu/bin/manygpu"
            program.parent.mkdir(parents=True)
            program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m manygpu "$@"\n')
            program.chmod(0o755)

    def run(self, job, folder, **variables):
        """The exit status and output of the job's commands."""
        steps = [step for step in WORKFLOW["jobs"][job]["steps"] if "run" in step]
        script = "".join(s["run"] for s in steps if self.requirement or s["name"] != INSTALL)
        env = {
            **os.environ,
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_OUTPUT": str(self.temp / "outputs"),
            "GITHUB_SHA": "0" * 40,
            "MANYGPU": self.requirement or "",
            **variables,
        }
        argv = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def plan(self, project, arguments):
        status, output = self.run("plan", project, ARGUMENTS=arguments)
        assert status == 0, output
        return json.loads((self.temp / "outputs").read_text().removeprefix("jobs="))

    def try_to_publish(self, origin, pages, **variables):
        git("clone", origin, self.temp / "index")
        return self.run("publish", self.temp, BRANCH="wheels", **pages.variables, **variables)

    def publish(self, origin, pages, **variables):
        status, output = self.try_to_publish(origin, pages, **variables)
        assert status == 0, output


@pytest.fixture
def pages():
    """GitHub's API for Pages, and its issuer of identity tokens."""
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("the job that publishes needs curl and jq, as GitHub's runners have them")
    pages = SimpleNamespace(is_on=True, statuses=[], deployed=[])
    deployments = "/repos/an/owner/pages/deployments"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/identity":
                return self.answer("for-identity", {"value": "identity"})
            is_known = self.path == f"{deployments}/{pages.deployed[-1]['pages_build_version']}"
            status = pages.statuses.pop(0) if pages.statuses else "succeed"
            return self.answer("for-api", is_known and {"status": status})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            pages.deployed.append(body)
            made = {"id": body["pages_build_version"], "page_url": "https://an.example/owner/"}
            self.answer("for-api", pages.is_on and self.path == deployments and made)

        def answer(self, token, body):
            is_allowed = self.headers["Authorization"] == f"Bearer {token}"
            self.send_response(200 if body and is_allowed else 404)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        pages.variables = {
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "for-identity",
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{url}/identity",
            "ARTIFACT": "7",
            "GITHUB_API_URL": url,
            "GITHUB_REPOSITORY": "an/owner",
            "TOKEN": "for-api",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield pages
        server.shutdown()


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True).stdout


@pytest.fixture
def origin(tmp_path):
    folder = tmp_path / "origin"
    git("init", "--initial-branch=main", folder)
    (folder / "setup.py").write_text("import torch")
    (folder / "my matrix.toml").write_text(MATRIX)
    git("-C", folder, "add", ".")
    git("-C", folder, "commit", "-m", "Start")
    return folder


def test_adopting_it_takes_under_15_lines():
    [text] = [block.text for block in blocks("yaml") if "workflows/wheels.yml" in block.text]
    [job] = yaml.safe_load(text)["jobs"].values()
    required = {name for name, about in INPUTS.items() if about.get("required")}
    assert len(text.splitlines()) < 15
    assert required <= job["with"].keys() <= INPUTS.keys()
    assert job["permissions"] == WORKFLOW["jobs"]["publish"]["permissions"]


@pytest.mark.toolchain
def test_the_plan_has_a_job_for_each_wheel(tmp_path, origin):
    arguments = '--config-file "my matrix.toml" --torch 2.11,2.14\n--python 3.12'
    assert Runner(tmp_path).plan(origin, arguments) == [
        f"{library}-cp312-torch{torch}" for library in ("cuda", "rocm") for torch in (2.11, 2.14)
    ]
    assert Runner(tmp_path).plan(CHECKOUT, "") == ["all"]


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("job", "arguments", "words"),
    [
        ("plan", "--targets $(touch${IFS}obeyed)", "touch"),
        ("build", "--targets 9.0 --python 3.12", "no job 'other'; choose one of cuda-cp312"),
    ],
)
def test_a_bad_argument_fails_the_job_and_stays_text(tmp_path, origin, job, arguments, words):
    status, output = Runner(tmp_path).run(job, origin, ARGUMENTS=arguments, JOB="other")
    assert (bool(status), words in output, (origin / "obeyed").exists()) == (True, True, False)


def test_each_run_adds_its_wheels_to_the_branch_and_deploys_that(tmp_path, origin, pages, site):
    first = Runner(tmp_path)
    for toolkit in ("cu130", "rocm7.2"):
        for_torch(first.temp / f"wheels/wheels-{toolkit}", toolkit, "2.11")
    first.publish(origin, pages)
    second = Runner(tmp_path)
    for_torch(second.temp / "wheels", "cu130", "2.11", release="2.0")
    second.publish(origin, pages, VARIANTS="yes")
    commits = git("-C", origin, "rev-list", "--reverse", "wheels").decode().split()
    assert pages.deployed == [
        {"artifact_id": 7, "pages_build_version": commit, "oidc_token": "identity"}
        for commit in commits
    ]
    assert (second.temp / "outputs").read_text() == "page_url=https://an.example/owner/\n"

    git("clone", "--branch=wheels", origin, site.out)
    assert not (site.out / "setup.py").exists()
    for channel, version in [("rocm7.2", "1.0+rocm7.2"), ("variants", "2.0+cu130")]:
        installed = site.install("uv", "demo", "--no-deps", f"--index-url={site.url}/{channel}")
        assert installed == {"demo": f"{version}torch2.11"}


@pytest.mark.parametrize(
    ("is_on", "statuses", "words"),
    [
        (False, [], "Is Pages' source set to GitHub Actions?"),
        (True, ["syncing_files", "deployment_content_failed"], "was: deployment_content_failed"),
    ],
)
def test_a_deployment_that_fails_fails_the_job(tmp_path, origin, pages, is_on, statuses, words):
    pages.is_on, pages.statuses = is_on, [*statuses]
    runner = Runner(tmp_path)
    for_torch(runner.temp / "wheels", "cu130", "2.11")
    status, output = runner.try_to_publish(origin, pages)
    assert (status, words in output) == (1, True)


def run_workflow(project, arguments, origin, pages, site):
    """The jobs' names. `site` gets the index that was published."""
    folder = site.folder
    jobs, publisher = Runner(folder).plan(project, arguments), Runner(folder)
    for job in jobs:
        runner = Runner(folder)
        status, output = runner.run("build", project, ARGUMENTS=arguments, JOB=job)
        assert status == 0, output
        assert len(list(runner.temp.glob("wheels/*.whl"))) == 1
        shutil.copytree(runner.temp / "wheels", publisher.temp / f"wheels/wheels-{job}")
    publisher.publish(origin, pages, VARIANTS="yes")
    git("clone", "--branch=wheels", origin, site.out)
    return jobs


@pytest.mark.full
@pytest.mark.toolchain
def test_a_real_project_goes_from_plan_to_index(tmp_path, origin, pages, site):
    project = shutil.copytree(CHECKOUT / "tests/projects/saxpy", tmp_path / "saxpy")
    with (project / "pyproject.toml").open("a") as file:
        file.write('[tool.manygpu]\nconfig-settings = "cmake.define.WITH_CUDA=ON"\n')
    jobs = run_workflow(project, "--targets 9.0 --python 3.12,3.13", origin, pages, site)
    assert jobs == ["cuda-cp312", "cuda-cp313"]
    wheel = site.download("saxpy", "cu134", "x86_64")
    assert wheel == "saxpy-1.0+cu134-py3-none-manylinux_2_28_x86_64.whl"


@pytest.mark.full
@pytest.mark.toolchain
def test_each_processor_is_a_job_and_gets_its_own_wheel(tmp_path, origin, pages, site):
    project = Project.copy_of(TINY, tmp_path / "tiny").folder
    jobs = run_workflow(project, "--archs x86_64,aarch64 --targets sm_80", origin, pages, site)
    assert jobs == ["sm80", "sm80-aarch64"]
    for channel, processor in product(("cuda", "variants"), ("x86_64", "aarch64")):
        assert site.download("tiny-kernels", channel, processor).endswith(f"_{processor}.whl")


@pytest.mark.full
@pytest.mark.toolchain
def test_a_runner_installs_manygpu_from_git_with_all_that_publishing_needs(tmp_path, origin, pages):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("these sources are not a git checkout")
    runner = Runner(tmp_path, f"manygpu[build] @ git+{CHECKOUT.as_uri()}")
    for_torch(runner.temp / "wheels", "cu130", "2.11")
    python = pinned_python((3, 12), print)  # it has headers, as the runner's own does
    runner.publish(origin, pages, VARIANTS="yes", PATH=f"{python.parent}:{os.environ['PATH']}")
    kept = git("-C", origin, "ls-tree", "--name-only", "wheels").decode().split()
    assert {"index.html", "cu130-torch2.11", "variants-torch2.11"} <= set(kept)

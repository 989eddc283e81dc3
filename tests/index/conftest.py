"""An index in a temporary folder, a web server for it, and real installers."""

import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.command_line import manygpu

INSTALLERS = {
    "pip": [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"],
    "uv": [find_uv_bin(), "--no-config", "--no-cache", "pip"],
}


class Site:
    def __init__(self, folder):
        self.folder, self.dist, self.out = folder, folder / "dist", folder / "site"
        self.url, self.requests = None, []

    def run(self, *options):
        return manygpu("index", self.dist, self.out, *options)

    def publish(self, *options):
        outcome = self.run(*options)
        assert outcome.status == 0, outcome.out + outcome.err
        return outcome

    def files(self):
        paths = (path for path in self.out.rglob("*") if path.is_file())
        return {str(path.relative_to(self.out)): path.read_bytes() for path in paths}

    def install(self, installer, *words, **variables):
        """Each installed package's BUILD, or else the installer's complaint."""
        target = Path(tempfile.mkdtemp(dir=self.folder))
        argv = [*INSTALLERS[installer], "install", "--target", target, *words]
        return _installed_by(argv, target, UV_PYTHON=sys.executable, **variables)

    def download(self, project, channel, processor):
        """The name of the wheel that pip chooses for such a machine."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        source = [f"--index-url={self.url}/{channel}", f"--platform=manylinux_2_28_{processor}"]
        argv = [*INSTALLERS["pip"], "download", "--no-deps", f"--dest={folder}", *source, project]
        assert _installed_by(argv, folder) == {}
        [wheel] = folder.iterdir()
        return wheel.name

    def run_in_new_environment(self, commands):
        """As `install`, for lines that a user pastes into a shell. An empty index plays PyPI."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        venv.create(folder, symlinks=True)
        python, pypi = str(folder / "bin/python"), f"{self.url}/none"
        pip, uv = shlex.join(INSTALLERS["pip"]), shlex.join(INSTALLERS["uv"][:-1])
        script = f'pip() {{ {pip} "$@"; }}; uv() {{ {uv} "$@"; }}\n{commands}'
        variables = {"PIP_PYTHON": python, "PIP_INDEX_URL": pypi}
        variables |= {"UV_PYTHON": python, "UV_INDEX_URL": pypi}
        [packages] = folder.glob("lib/*/site-packages")
        return _installed_by(["bash", "-ec", script], packages, **variables)


def _installed_by(argv, folder, **variables):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "no_proxy": "127.0.0.1", **variables}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    modules = folder.glob("*/__init__.py")
    return {path.parent.name: runpy.run_path(path)["BUILD"] for path in modules}


@pytest.fixture
def site(tmp_path):
    """It is served below the root, as a project's site on GitHub Pages is."""
    site = Site(tmp_path)

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            # Its dates are whole seconds, so a page published twice in one would seem unchanged.
            self.send_header("Cache-Control", "no-store")
            super().end_headers()

        def log_message(self, *_):
            site.requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        site.url = f"http://127.0.0.1:{server.server_port}/site"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield site
        server.shutdown()

"""A real container registry on the loopback interface."""

import re
import subprocess
from contextlib import contextmanager

from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked


@contextmanager
def registry_server(folder):
    """Its host and port. The layers go into the folder."""
    program = unpacked(component_named("crane"), print) / "bin/crane"
    argv = [program, "registry", "serve", "--address=127.0.0.1:0", f"--disk={folder}"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"serving on port (\d+)", line) for line in server.stderr)
            port = next(filter(None, matches), None)
            assert port, "the registry did not start"
            yield f"127.0.0.1:{port[1]}"
        finally:
            server.kill()

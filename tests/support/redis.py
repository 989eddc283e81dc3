"""A real Redis server on the loopback interface."""

import secrets
import socket
import subprocess
import tempfile
from contextlib import contextmanager

from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked


@contextmanager
def redis_server():
    """Its address for ccache, with the password."""
    program = unpacked(component_named("redis"), print) / "bin/redis-server"
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    password = secrets.token_hex(8)
    argv = [program, "--bind", "127.0.0.1", "--port", str(port), "--requirepass", password]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert any("Ready to accept" in line for line in server.stdout), "Redis did not start"
            yield f"redis://{password}@127.0.0.1:{port}"
        finally:
            server.kill()

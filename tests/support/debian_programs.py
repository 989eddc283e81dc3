"""Starts programs from Debian's packages on the emulator, with the glibc that they came with."""

import os
import subprocess
from dataclasses import dataclass

from manygpu.arch import Target
from manygpu.emulator import Options, open_session
from manygpu.toolchains.components import component_named
from manygpu.toolchains.store import unpacked

TRIPLE = "x86_64-linux-gnu"


@dataclass
class Run:
    status: int
    output: str
    log: str  # its standard error
    findings: list[str]
    kernels: int


def run_debian(component, program, arguments, target, *, prefix=(), cwd=".", plugins="."):
    """`program` and `cwd` are paths in the component, and `plugins` is one among its libraries."""
    root = unpacked(component_named(component), print)
    libraries = root / "usr/lib" / TRIPLE
    with open_session(Target.parse(target), Options(), print) as session:
        folders = f"{session.folder}:{libraries}:{libraries / plugins}"
        loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", folders]
        done = subprocess.run(
            [*prefix, *loader, root / program, *arguments],
            env=os.environ | session.variables(os.environ),
            cwd=root / cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    findings = [each.one_line(target) for each in session.findings]
    return Run(done.returncode, done.stdout, done.stderr, findings, len(session.launched))

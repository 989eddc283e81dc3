"""The wheel in dist/, installed where nothing of the checkout is in view."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from manygpu.builder.interpreters import STABLE_ABI, pinned_python
from manygpu.builder.venvs import ensure_venv


@dataclass(frozen=True)
class CleanInstall:
    commands: Path

    @classmethod
    def of(cls, folder, *requirements):
        # The Python that runs the tests may have no headers.
        python = pinned_python(STABLE_ABI, print)
        return cls(ensure_venv(folder, python, requirements, print).parent)

    def run(self, command, *arguments, cwd=None, status=0, **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        env["PYTHONPYCACHEPREFIX"] = str(self.commands.parent / "bytecode")
        done = subprocess.run(
            [self.commands / command, *arguments],
            cwd=cwd or self.commands,
            env={**env, **variables},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

"""What every stage of one build shares."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from manygpu.builder.jobs import job_count
from manygpu.errors import CannotRunError
from manygpu.toolchains.engines import Engine, choose_engine
from manygpu.toolchains.environment import Progress

# Fixed, not the last commit's time: a commit that changes no input must not change the wheel.
_DEFAULT_EPOCH = "1577836800"


@dataclass(frozen=True)
class Workspace:
    project: Path
    folder: Path  # holds everything that the build writes, but for dist/ and the user's cache
    engine: Engine
    jobs: int
    progress: Progress


def source_date_epoch() -> str:
    return os.environ.get("SOURCE_DATE_EPOCH") or _DEFAULT_EPOCH


@contextmanager
def open_workspace(
    project: Path, folder: Path, engine_choice: str, progress: Progress
) -> Iterator[Workspace]:
    with _exclusive(folder, progress):
        jobs = job_count()
        engine = choose_engine(engine_choice, progress)
        progress(f"Engine: {engine.name}, as {engine.reason}. Jobs: {jobs}.")
        yield Workspace(project, folder, engine, jobs, progress)


@contextmanager
def _exclusive(folder: Path, progress: Progress) -> Iterator[None]:
    """Wait until no other build uses `folder`. The kernel frees the lock if this process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                progress(f"Waiting for another build to finish with {folder}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotRunError(
            f"the build cannot use {error.filename or folder} ({error.strerror or error}); "
            "check that there is room, and that it belongs to you"
        ) from error


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def wheel_variables(workspace: Workspace) -> dict[str, str]:
    return {
        "CMAKE_BUILD_PARALLEL_LEVEL": str(workspace.jobs),
        "SOURCE_DATE_EPOCH": source_date_epoch(),
    }

"""What the release sessions decide: the workflow's jobs, the tag, and the names of the images."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manygpu.errors import BadInputError

RUNNERS_SETTING = "GPU_RUNNERS"
_LABEL = re.compile(r"[\w.-]+", re.ASCII)


def plan(matrix: Mapping[str, Any], runners: str) -> dict[str, list[Any]]:
    """The parallel jobs, from the document of `manygpu targets --json`."""
    libraries = matrix["libraries"]
    targets = list(dict.fromkeys(name for library in libraries for name in library["targets"]))
    return {
        "libraries": [library["name"] for library in libraries],
        "gpus": [
            {"target": target, "runner": label}
            for target, label in _runner_labels(runners, targets).items()
        ],
    }


def _runner_labels(text: str, targets: list[str]) -> dict[str, str]:
    labels = {}
    for pair in text.replace(",", " ").split():
        target, _, label = pair.partition("=")
        if not _LABEL.fullmatch(label):
            raise BadInputError(
                f"{RUNNERS_SETTING} has {pair!r}; write TARGET=LABEL pairs, such as sm_90a=h100"
            )
        if target not in targets:
            raise BadInputError(
                f"{RUNNERS_SETTING} names {target!r}, which is not built; "
                f"the targets are {' '.join(targets)}"
            )
        if target in labels:
            raise BadInputError(f"{RUNNERS_SETTING} names {target} twice; keep one runner for it")
        labels[target] = label
    return labels


def announce(jobs: Mapping[str, list[Any]]) -> None:
    """Print each list of jobs, and make it an output of the step on GitHub."""
    lines = "".join(f"{name}={json.dumps(value)}\n" for name, value in jobs.items())
    print(lines, end="")
    if outputs := os.environ.get("GITHUB_OUTPUT"):
        with Path(outputs).open("a", encoding="utf-8") as file:
            file.write(lines)


def require_matching_tag(version: str) -> None:
    """An index never takes a version back, so a wrong tag stops the release at its first job."""
    tag = os.environ.get("GITHUB_REF_NAME") if os.environ.get("GITHUB_REF_TYPE") == "tag" else None
    if tag is not None and tag != f"v{version}":
        raise BadInputError(
            f"the tag is {tag!r}, and pyproject.toml has version {version}; tag it v{version}"
        )

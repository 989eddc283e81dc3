"""Starts a case."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from manygpu.arch import Target
from manygpu.arch.requirements import check_buildable
from manygpu.errors import BadInputError
from manygpu.repro import wheels
from manygpu.repro.case import CPU, FILE_NAME, SCHEMA, Case, parse_target, read_case
from manygpu.repro.folders import new_folder
from manygpu.repro.reported import distance, read_doctor
from manygpu.toolchains.pins import TOOLCHAINS, Toolchain

_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Request:
    target: str | None = None
    doctor: Path | None = None
    wheel: Path | None = None
    smoke: str | None = None
    checks: Path | None = None  # a project's folder


def new_case(folder: Path, request: Request) -> Case:
    if request.checks and not request.wheel:
        raise BadInputError("--checks are held against a wheel; add --wheel")
    target, reported = _subject(request)
    with new_folder(folder):
        if request.wheel or request.smoke:
            table = _wheel_case(folder, request, target)
        else:
            table = _source_case(folder, target, reported)
        table = {"schema": SCHEMA, **table, "targets": [str(target or CPU)]}
        if reported:
            table["reported"] = reported
        # JSON's strings and lists are TOML's too.
        lines = (
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items()
        )
        (folder / FILE_NAME).write_text("".join(lines), encoding="utf-8", errors="replace")
        return read_case(folder)


def _subject(request: Request) -> tuple[Target | None, str | None]:
    report = read_doctor(request.doctor) if request.doctor else None
    if request.target is not None:
        target = parse_target(request.target)
    elif report and report.gpus:
        target = report.gpus[0]
    else:
        cause = f"{request.doctor} lists no GPU" if report else "a case needs a target"
        raise BadInputError(f"{cause}; give one with --target, such as gfx1100 or sm_90")
    return target, report.version(target.vendor) if report and target else None


def _source_case(folder: Path, target: Target | None, reported: str | None) -> dict[str, object]:
    if target is None:
        raise BadInputError("a source needs a GPU as its target; name one, or add --wheel")
    toolchains = _able_to_build(target)
    if reported:  # start at the reporter's, so that a bisection looks for the fix
        nearest = min(toolchains, key=lambda toolchain: distance(reported, toolchain))
        toolchains = toolchains[toolchains.index(nearest) :]
    text = (_TEMPLATES / "bug.cu").read_text()
    if target.vendor == "amd":
        text = text.replace("<cuda_runtime.h>", "<hip/hip_runtime.h>").replace("cuda", "hip")
    source = "bug.hip" if target.vendor == "amd" else "bug.cu"
    (folder / source).write_text(text)
    names = list(map(str, toolchains))
    return {"title": f"A wrong answer on {target}", "source": source, "toolchains": names}


def _able_to_build(target: Target) -> list[Toolchain]:
    """A toolchain can be too old for a target, or so new that it has dropped it."""
    able, refusals = [], []
    for toolchain in (each for each in TOOLCHAINS if each.vendor == target.vendor):
        try:
            check_buildable(target, cuda=toolchain.cuda, clang=toolchain.clang)
            able.append(toolchain)
        except BadInputError as error:
            refusals.append(error)
    if not able:
        raise refusals[-1]
    return able


def _wheel_case(folder: Path, request: Request, target: Target | None) -> dict[str, object]:
    if request.wheel:
        wheel = wheels.copy(request.wheel, folder)
    else:
        wheel = wheels.repack(str(request.smoke).partition(".")[0], folder)
    table: dict[str, object]
    if request.smoke:
        table = {"title": f"A smoke test fails on {target or CPU}", "smoke": request.smoke}
    elif request.checks:
        table = {"title": f"An instruction check fails on {target}"}
        wheels.copy_checks(wheel, request.checks, folder)
    else:
        table = {"title": f"A wrong answer on {target or CPU}", "script": "bug.py"}
        shutil.copyfile(_TEMPLATES / "bug.py.txt", folder / "bug.py")
    return {**table, "wheel": wheel.name, "toolchains": [wheels.toolchain_of(wheel, target).name]}

"""Small installable wheels with made-up GPU code, each with the report that a build would write."""

import hashlib
import json

from support import made_up
from support.foreign_wheel import record_row

KERNELS = ("scale", "shift")
_EM_AARCH64 = (183).to_bytes(2, "little")


def proven_wheel(
    folder,
    version="1.0+cu130",
    targets="sm_80 sm_90a",
    *,
    name="demo",
    tags="py3-none-manylinux_2_28_x86_64",
    metadata=(),
    files=None,
    library="_gpu.so",
    isa=(9, 0),
    cuda=130,
    **facts,
):
    """The package's BUILD is `version`. `facts` go into the report's row for the first target."""
    nvidia = " ".join(each for each in targets.split() if not each.startswith("gfx"))
    amd = " ".join(each for each in targets.split() if each.startswith("gfx"))
    units = [made_up.fatbin(nvidia, KERNELS, cuda=cuda, isa=isa)] if nvidia else []
    units += [made_up.bundle(amd, KERNELS)] if amd else []
    library, info = f"{name}/{library}", f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    code = made_up.library(*units)
    if tags.endswith("aarch64"):
        code = code[:18] + _EM_AARCH64 + code[20:]
    members = {
        f"{name}/__init__.py": f"BUILD = {version!r}\n".encode(),
        library: code,
        f"{info}/METADATA": "\n".join(fields).encode() + b"\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n".encode(),
        **(files or {}),
    }
    record = "".join(record_row(*member) for member in members.items()) + f"{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    wheel = made_up.wheel(folder, {**members, f"{info}/RECORD": record}, "draft")
    wheel = wheel.rename(folder / f"{name}-{version}-{tags}.whl")
    rows = [
        {"library": library, "target": target, "evidence": "inspected", "kernels": len(KERNELS)}
        for target in targets.split()
    ]
    report = {
        "schema": 1,
        "wheel": {"name": wheel.name, "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()},
        "libraries": [{"name": library, "sha256": hashlib.sha256(members[library]).hexdigest()}],
        "targets": [row | facts for row in rows[:1]] + rows[1:],
    }
    report_of(wheel).write_text(json.dumps(report))
    return wheel


def for_torch(folder, toolkit, torch, targets=None, **options):
    targets = targets or ("gfx942 gfx1100" if toolkit.startswith("rocm") else "sm_80 sm_90a")
    needed = f">={torch.removesuffix('stable')}" if "stable" in torch else f"=={torch}.*"
    metadata = [f"Requires-Dist: torch{needed}", *options.pop("metadata", ())]
    version = f"{options.pop('release', '1.0')}+{toolkit}torch{torch}"
    return proven_wheel(folder, version, targets, metadata=metadata, **options)


def report_of(wheel):
    return wheel.with_suffix(".report.json")

"""The main job: matrix, libraries, wheels, proof, dist/."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from manygpu.builder.interrupts import interruptible
from manygpu.builder.libraries import build_libraries
from manygpu.builder.matrix import load_matrix
from manygpu.builder.proof import Proof, prove
from manygpu.builder.publish import publish
from manygpu.builder.variants import choose_variant
from manygpu.builder.wheels import build_wheels
from manygpu.builder.workspace import open_workspace
from manygpu.errors import CannotRunError
from manygpu.toolchains.environment import Progress
from manygpu.toolchains.store import require_supported_host


@dataclass(frozen=True)
class Build:
    wheels: list[Path]
    report_path: Path
    proof: Proof


def build(project: Path, *, targets: str | None, engine: str, progress: Progress) -> Build:
    project = project.resolve()
    variant = choose_variant(load_matrix(project), targets)
    require_supported_host()
    if missing := [name for name in ("abi3audit", "auditwheel") if find_spec(name) is None]:
        raise CannotRunError(
            f"building needs {' and '.join(missing)}; run pip install 'manygpu[build]'"
        )
    folder = project / "build" / "manygpu"
    with interruptible(), open_workspace(project, folder, engine, progress) as workspace:
        libraries = build_libraries(workspace, variant.matrix.libraries)
        wheels = build_wheels(workspace, variant, libraries)
        proof = prove(workspace, variant.matrix, wheels)
        report_path = project / "dist" / variant.report_name
        published = publish([wheel.path for wheel in wheels], proof.report, report_path)
    return Build(published, report_path, proof)

"""Packs the libraries, with the project's host code, into the wheel for one Python."""

from pathlib import Path

from manygpu.builder.container_wheel import ContainerWheels
from manygpu.builder.cross_wheel import CrossWheels
from manygpu.builder.interpreters import Wheel
from manygpu.builder.local_wheel import LocalWheels
from manygpu.builder.relabel import relabel
from manygpu.builder.staging import StagedTree
from manygpu.builder.stamps import Stamp, digest, tool_digest
from manygpu.builder.variants import Variant
from manygpu.builder.workspace import Workspace, emptied, source_date_epoch
from manygpu.toolchains.processors import X86_64, for_processor

_PINNED_PLATFORM = ("--plat=manylinux_2_28_x86_64", "--only-plat")
# A user's own toolkit may need a later glibc, so the wheel gets the tag that it earns.
_EARNED_PLATFORM = ("--plat=auto",)


def build_wheel(
    workspace: Workspace, variant: Variant, tree: StagedTree, python: tuple[int, int]
) -> Wheel:
    maker = _maker(workspace, variant.processor, python)
    is_pinned = all(library.toolchain.is_pinned for library in variant.matrix.libraries)
    repair = _PINNED_PLATFORM if is_pinned and variant.processor == X86_64 else _EARNED_PLATFORM
    output = variant.folder(workspace.folder) / "cp{}{}".format(*python)
    subject = for_processor(output.name, variant.processor)
    inputs = maker.inputs(tree)
    key = digest(output, inputs, repair, tool_digest("**/*"), source_date_epoch())
    stamp = Stamp(output / "stamp.json", key)
    if inputs and (made := stamp.recall()):
        workspace.progress(f"{subject}: unchanged")
        return Wheel(Path(made), python)

    workspace.progress(f"{subject}: building the wheel")
    maker.build(tree, repair, emptied(output), output / "build.log")
    [wheel] = output.glob("*.whl")
    if variant.label:
        wheel = relabel(wheel, local_version=variant.label)
    stamp.remember(wheel, [wheel])
    return Wheel(wheel, python)


def _maker(
    workspace: Workspace, processor: str, python: tuple[int, int]
) -> ContainerWheels | CrossWheels | LocalWheels:
    if processor != X86_64:
        return CrossWheels(workspace, python, processor)
    return (ContainerWheels if workspace.engine.is_container else LocalWheels)(workspace, python)

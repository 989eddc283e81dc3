"""Chooses the code object that a GPU would load from a bundle."""

from collections.abc import Sequence

from manygpu.arch import Target, compatibility
from manygpu.binary.code import as_target
from manygpu.errors import BadInputError, CannotRunError, CheckFailedError


class NoCodeError(CheckFailedError):
    """A real GPU of this target could not run the program either."""


def best_for(target: Target, built: Sequence[str | None], *, has_spirv: bool = False) -> int:
    """The position in `built`, where None stands for an entry that is no AMD machine code."""
    usable = [name for name in built if name and _runs_on(as_target(name), target)]
    if not usable and has_spirv:
        raise CannotRunError(f"the emulator cannot compile SPIR-V; build the program for {target}")
    if not usable:
        others = ", ".join(filter(None, built)) or "no AMD GPU"
        raise NoCodeError(f"it has no code for {target}, only for {others}")
    # As the runtime does: the processor's own code before its generic target's.
    return built.index(min(usable, key=lambda name: (name != str(target), "generic" in name)))


def _runs_on(code: Target, target: Target) -> bool:
    if target.is_generic:
        return code.name == target.name
    try:
        return compatibility(code, target).kind == "native"
    except BadInputError:  # other people's programs can hold targets that the catalog refuses
        return False

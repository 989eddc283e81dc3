"""Whether code built for one target runs on a GPU."""

from dataclasses import dataclass
from typing import Literal

from manygpu.arch.catalog import CUBIN_DRIVERS, PTX_DRIVERS
from manygpu.arch.target import Target, nvidia_parts
from manygpu.arch.versions import Version, format_version, parse_version
from manygpu.errors import BadInputError


@dataclass(frozen=True)
class Compatibility:
    kind: Literal["native", "jit", "none"]
    reason: str

    def __bool__(self) -> bool:
        return self.kind != "none"


def compatibility(
    code: str | Target,
    gpu: str | Target,
    *,
    driver: int | str | None = None,
    ptx_isa: Version | str | None = None,
    cuda: Version | str | None = None,
) -> Compatibility:
    """Say how `code` runs on `gpu`, and why.

    With NVIDIA's `driver` version (580 or "580.65.06"), PTX is also held against its ISA version
    `ptx_isa`, and a cubin against the version of the toolkit that built it, `cuda`. Without
    `ptx_isa`, PTX has the ISA of that toolkit.
    """
    code, gpu = Target.parse(code), Target.parse(gpu)
    if gpu.is_ptx or gpu.is_generic:
        raise BadInputError(f"{gpu} is a kind of code, not a GPU; name one such as sm_90 or gfx942")
    if code.vendor != gpu.vendor:
        return Compatibility("none", f"{code} is code for another vendor than {gpu}")
    if code.vendor == "amd":
        return _on_amd(code, gpu)
    result = _on_nvidia(code, gpu)
    if not result or driver is None:
        return result
    branch = _version("driver", driver)[0]
    if code.is_ptx and ptx_isa is not None:
        return _with_ptx_driver(result, branch, (*_version("ptx_isa", ptx_isa), 0)[:2])
    first_toolkit = code.entry.first_compiler if code.entry else (0,)
    toolkit = first_toolkit if cuda is None else _version("cuda", cuda)
    if code.is_ptx:
        return _with_ptx_driver(result, branch, _ptx_isa_of(toolkit))
    return _with_cubin_driver(result, branch, toolkit)


def load_order(code: Target) -> tuple[bool, int, int]:
    """A sort key: of all the code that fits a GPU, the runtime loads the lowest."""
    if code.vendor == "amd":
        return code.is_generic, 0, -len(code.features)
    number, suffix = nvidia_parts(code)
    return code.is_ptx, -number, ("a", "f", "").index(suffix)


def _version(argument: str, value: Version | int | str) -> Version:
    try:
        return value if isinstance(value, tuple) else parse_version(str(value))
    except ValueError:
        raise BadInputError(
            f"{argument}={value!r} is not a version; write numbers with dots between them"
        ) from None


def _on_amd(code: Target, gpu: Target) -> Compatibility:
    members = code.entry.runs_on if code.entry else (code.name,)
    if code.is_generic and not code.entry:
        return Compatibility("none", f"the catalog does not know the members of {code.name}")
    if gpu.name not in members:
        return Compatibility("none", f"{code.name} runs only on {', '.join(members)}")
    reason = f"{gpu.name} is a member of {code.name}" if code.is_generic else "the same processor"
    stated = {feature[:-1]: feature for feature in gpu.features}
    for feature in code.features:
        if feature[:-1] not in stated:
            reason += f", if the GPU is set to {feature}"
        elif feature not in gpu.features:
            return Compatibility(
                "none", f"the code needs {feature}, and the GPU is set to {stated[feature[:-1]]}"
            )
    return Compatibility("native", reason)


def _on_nvidia(code: Target, gpu: Target) -> Compatibility:
    number, suffix = nvidia_parts(code)
    gpu_number = nvidia_parts(gpu)[0]
    if suffix:
        members = code.entry.runs_on if code.entry else (f"sm_{number}",)
        fits = f"sm_{gpu_number}" in members
        reach = ", ".join(members)
    elif code.is_ptx:
        fits = gpu_number >= number
        reach = f"sm_{number} and later"
    else:
        fits = gpu_number >= number and gpu_number // 10 == number // 10
        reach = f"compute capability {number // 10}.x from {number // 10}.{number % 10} up"
    if not fits:
        return Compatibility("none", f"{code} runs only on {reach}")
    if code.is_ptx:
        return Compatibility("jit", f"the driver compiles {code} for {reach}")
    return Compatibility("native", f"{code} runs on {reach}")


def _ptx_isa_of(cuda: Version) -> Version:
    """CUDA 13.0 writes ISA 9.0. CUDA 12.6 brought no new ISA, so the rest of 12 is one behind."""
    major, minor = (*cuda, 0)[:2]
    return major - 4, minor - 1 if major == 12 and minor >= 6 else minor


def _with_ptx_driver(result: Compatibility, driver: int, isa: Version) -> Compatibility:
    newest = max(PTX_DRIVERS)
    needed = max((first for known, first in PTX_DRIVERS.items() if known <= isa), default=0)
    too_old = f"driver {driver} is too old for this PTX: ISA {format_version(isa)} needs"
    if isa <= newest:
        return result if driver >= needed else Compatibility("none", f"{too_old} {needed}")
    if driver <= needed:
        return Compatibility("none", f"{too_old} one newer than {needed}")
    return Compatibility("jit", f"{result.reason}, if it knows PTX ISA {format_version(isa)}")


def _with_cubin_driver(result: Compatibility, driver: int, cuda: Version) -> Compatibility:
    needed = max((first for major, first in CUBIN_DRIVERS.items() if major <= cuda[0]), default=0)
    if driver >= needed:
        return result
    return Compatibility(
        "none", f"driver {driver} is too old for code from CUDA {cuda[0]}, which needs {needed}"
    )

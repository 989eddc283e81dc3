"""Whether a library, and then a whole package, runs on a GPU."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from manygpu.arch import Target, compatibility
from manygpu.arch.compatible import Compatibility, load_order
from manygpu.arch.target import nvidia_parts
from manygpu.arch.versions import Version
from manygpu.binary import Binary, CodeObject
from manygpu.binary.code import as_target
from manygpu.binary.coverage import KernelGroup
from manygpu.binary.formats import ZSTD_DRIVER
from manygpu.verify.inspection import remedies
from manygpu.verify.inspection.library import kernel_names
from manygpu.verify.manifest import Manifest
from manygpu.verify.wording import count, in_order, one_line, some

Answer = Literal["native", "jit", "partly", "unknown", "no"]
_BEST_FIRST: tuple[Answer, ...] = ("native", "jit", "partly", "unknown", "no")
VENDORS = {"nvidia": "NVIDIA", "amd": "AMD"}
# Names that differ only here are builds of one library, of which the package loads one.
_BUILD_TAG = re.compile(r"(?<![a-z])(cuda|cu|rocm|hip|sm|gfx)[_.-]?[0-9][0-9._]*[af]?")


@dataclass(frozen=True)
class Gpu:
    target: Target
    driver: int | None = None  # NVIDIA's


@dataclass(frozen=True)
class Verdict:
    answer: Answer
    reason: str
    remedy: str | None = None
    is_dynamic: bool = False  # it has no code of its own for this vendor, and gets some at run time


def library_verdict(
    binary: Binary,
    groups: Sequence[KernelGroup],
    manifest: Manifest | None,
    toolkit: Version | None,
    gpu: Gpu,
) -> Verdict | None:
    """None for a library that has nothing for the GPU's vendor."""
    vendor = gpu.target.vendor
    own = [group for group in groups if group.code[0].vendor == vendor]
    unread = {each.kind: each.what for each in binary.unread if each.vendor in (vendor, None)}
    verdict = _from_code(own, manifest, toolkit, gpu) if own else None
    if "hidden" in unread:
        return Verdict("unknown", f"it has {unread['hidden']}", remedies.TRY_IT)
    if "dynamic" in unread and (verdict is None or verdict.answer == "no"):
        return Verdict("unknown", f"it has {unread['dynamic']}", remedies.TRY_IT, not binary.code)
    if "unlinked" in unread and verdict is None:
        return Verdict("unknown", f"it has {unread['unlinked']}", "link it, and inspect the result")
    return verdict


def _from_code(
    groups: Sequence[KernelGroup], manifest: Manifest | None, toolkit: Version | None, gpu: Gpu
) -> Verdict | None:
    chosen = [(group, _best(group.code, toolkit, gpu)) for group in groups]
    running = [code for _, code in chosen if code]
    missing = [
        group
        for group, code in chosen
        if not code and not (running and manifest and _is_meant(group, manifest))
    ]
    names = kernel_names(missing)
    if not running:
        return None if names == () else _refusal(missing, toolkit, gpu)
    if names != ():
        lacking = f"{count(len(names), 'kernel')} ({some(names)})" if names else None
        lacking = lacking or f"{len(missing):,} of {count(len(groups), 'translation unit')}"
        refusal = _refusal(missing, toolkit, gpu)
        return Verdict("partly", f"{lacking} cannot run: {refusal.reason}", refusal.remedy)
    by_target = {code.target: code for code in running}
    used = in_order(by_target)
    reason = "; ".join(_fit(by_target[target], toolkit, gpu).reason for target in used)
    if gpu.target.vendor == "amd":
        reason = f"it has {', '.join(used)} code ({reason})"
    if ptx := [code.ptx_version for code in running if code.ptx_version]:
        return Verdict("jit", reason, remedies.for_jit(gpu.target, max(ptx), gpu.driver))
    return Verdict("native", reason)


def _is_meant(group: KernelGroup, manifest: Manifest) -> bool:
    """A variant for GPUs with some capability, which the library does not launch on others."""
    optional = {
        kernel
        for source in manifest.sources
        if source.requires and group.targets.issuperset(source.targets)
        for kernel in source.kernels
    }
    return optional.issuperset(group.kernels)


def fits(code: CodeObject, gpu: Gpu) -> bool:
    return bool(_fit(code, None, gpu))


def _best(code: Iterable[CodeObject], toolkit: Version | None, gpu: Gpu) -> CodeObject | None:
    fitting = (each for each in code if _fit(each, toolkit, gpu))
    return min(fitting, key=lambda each: load_order(as_target(each.target)), default=None)


def _fit(code: CodeObject, toolkit: Version | None, gpu: Gpu) -> Compatibility:
    fit = _compatibility(code.target, code.ptx_version, toolkit, gpu)
    is_zstd = code.vendor == "nvidia" and code.packing.compression == "zstd"
    if fit and is_zstd and gpu.driver and gpu.driver < ZSTD_DRIVER:
        reason = (
            f"driver {gpu.driver} is too old for zstd-compressed code, which needs {ZSTD_DRIVER}"
        )
        return Compatibility("none", reason)
    return fit


@cache
def _compatibility(
    target: str, ptx_isa: Version | None, toolkit: Version | None, gpu: Gpu
) -> Compatibility:
    try:
        return compatibility(target, gpu.target, driver=gpu.driver, ptx_isa=ptx_isa, cuda=toolkit)
    except ValueError:
        return Compatibility("none", f"{target} is not a target that exists")


def _refusal(groups: Sequence[KernelGroup], toolkit: Version | None, gpu: Gpu) -> Verdict:
    code = list({each.target: each for group in groups for each in group.code}.values())
    if but_for_driver := _best(code, toolkit, Gpu(gpu.target)):
        reason = _fit(but_for_driver, toolkit, gpu).reason
        return Verdict("no", reason, remedies.for_old_driver(but_for_driver, gpu.target))
    built = in_order(each.target for each in code)
    near = [each for each in code if _is_near(as_target(each.target), gpu.target)]
    closest = "".join(f"; {_fit(each, toolkit, gpu).reason}" for each in near[-2:])
    reason = f"there is code only for {', '.join(built)}, and none of it fits {gpu.target}{closest}"
    return Verdict("no", reason, remedies.for_missing_code(list(map(as_target, built)), gpu.target))


def _is_near(code: Target, gpu: Target) -> bool:
    """Code that a reader might expect to fit, so that it is worth saying why it does not."""
    if code.vendor == "amd":
        return code.name == gpu.name
    number, suffix = nvidia_parts(code)
    return bool(suffix) and number // 10 == nvidia_parts(gpu)[0] // 10


def build_family(path: str, is_loose: bool) -> str:
    """The same for all the files of which a package loads whichever fits."""
    return "" if is_loose else _BUILD_TAG.sub("*", path.lower())


def package_verdict(verdicts: Sequence[tuple[str, str, Verdict]], gpu: Target) -> Verdict:
    """From the path, the build family and the verdict of each library."""
    static = [each for each in verdicts if not each[2].is_dynamic]
    families = defaultdict(list)
    for path, family, verdict in static or verdicts:
        families[family].append((one_line(path), verdict))
    if not families:
        reason = f"it holds no {VENDORS[gpu.vendor]} device code"
        return Verdict("no", reason, remedies.for_missing_code([], gpu))
    # The last of equals is the newest build, which comes closest.
    best = [min(reversed(builds), key=_rank) for builds in families.values()]
    path, worst = max(best, key=_rank)
    failing = [path for path, verdict in best if verdict.answer == "no"]
    if failing and len(failing) < len(best):
        only_unknown = all(verdict.answer in ("no", "unknown") for _, verdict in best)
        reason = f"{some(failing)} cannot run: {worst.reason}"
        return Verdict("unknown" if only_unknown else "partly", reason, worst.remedy)
    where = f"in {path}, " if len(verdicts) > 1 else ""
    return Verdict(worst.answer, where + worst.reason, worst.remedy)


def _rank(entry: tuple[str, Verdict]) -> int:
    return _BEST_FIRST.index(entry[1].answer)

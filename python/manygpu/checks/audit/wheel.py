"""One pass over a wheel's binaries, then the checks of the wheel as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Protocol

from manygpu.arch import Target, parse_targets
from manygpu.binary import Binary
from manygpu.binary.code import as_target
from manygpu.binary.coverage import by_kernel
from manygpu.binary.members import Member, binaries_among
from manygpu.binary.wheel import Wheel
from manygpu.checks.audit import kernels, loading, platform, tags
from manygpu.checks.audit.builds import Builds
from manygpu.checks.audit.files import HostFile
from manygpu.checks.audit.manifests import manifest_problems
from manygpu.checks.audit.runtime import format_problems
from manygpu.checks.audit.symbols import Symbols
from manygpu.inspection.builds import build_family, is_by_target
from manygpu.inspection.kernel_folders import kernel_folders
from manygpu.inspection.packages import folder_rule_of
from manygpu.records.manifest import Manifest, manifests_by_library
from manygpu.wording import format_size, in_order, some


class DeclaredLibrary(Protocol):
    """A library of a project's matrix."""

    @property
    def name(self) -> str: ...
    @property
    def targets(self) -> Sequence[Target]: ...
    @property
    def min_runtime(self) -> str | None: ...


@dataclass(frozen=True)
class AuditRow:
    library: str  # its name in the matrix, or else its path
    path: str
    target: str
    kernels: int
    size: int  # bytes in the library, after its own compression


@dataclass(frozen=True)
class Audit:
    problems: list[str]
    rows: list[AuditRow]
    size: int
    unchecked: list[str] = field(default_factory=list)  # each follows "not checked:"
    left_to_loader: list[str] = field(default_factory=list)  # those of them that loading settles


def audit_wheel(
    wheel: Path,
    targets: Iterable[Target | str] | None = None,
    *,
    libraries: Sequence[DeclaredLibrary] = (),
    max_size: int | None = None,
) -> Audit:
    """Hold a wheel against its own manifests, and against `targets` or a matrix's `libraries`."""
    declared = parse_targets(targets) if targets else []
    with Wheel(wheel) as archive:
        auditor = _Auditor(archive, declared, libraries)
        problems = [each for name in archive.names for each in platform.bundling_problems(name)]
        problems += _path_problems(archive.names)
        symbols = Symbols()
        members = _sound_members(archive, problems, symbols)
        for binary in binaries_among(members, wheel, archive.size):
            problems += auditor.binary_problems(binary)
        files = auditor.host_files
        needs = loading.check_needs(archive, files, symbols)
        problems += needs.problems
        problems += tags.platform_problems(wheel.name, files)
        problems += tags.python_problems(wheel.name, archive.names, files)
        problems += tags.label_problems(wheel.name, files)
        problems += auditor.problems_across_files(archive.names)
        problems += auditor.absence_problems()
        if max_size is not None and archive.size > max_size:
            problems.append(_size_problem(archive.size, max_size, auditor.rows))
        unchecked = [*auditor.unchecked(), *needs.unchecked]
        problems = list(dict.fromkeys(problems))
        return Audit(problems, auditor.rows, archive.size, unchecked, needs.unchecked)


def _path_problems(names: Sequence[str]) -> Iterator[str]:
    """An installer refuses these, or installs another file than the one that was audited."""
    for path, copies in Counter(map(PurePosixPath, names)).items():
        if path.is_absolute() or ".." in path.parts:
            yield f"{path} lies outside the wheel's own folders; pack the wheel again"
        elif copies > 1:
            yield f"{path} is in the wheel {copies} times; pack the wheel again"


def _sound_members(wheel: Wheel, problems: list[str], symbols: Symbols) -> Iterator[Member]:
    for member in wheel.members(verify=True):
        if member.damage:
            problems.append(f"{member.path} {member.damage}; build or download the wheel again")
        else:
            symbols.add(member)
            yield member


class _Auditor:
    def __init__(
        self, wheel: Wheel, targets: list[Target], libraries: Sequence[DeclaredLibrary]
    ) -> None:
        self.rows: list[AuditRow] = []
        self.host_files: list[HostFile] = []
        self._builds = Builds()
        self._left_out: list[str] = []
        self._unread: dict[str, list[str]] = defaultdict(list)
        self._in_folders: set[str] = set()  # the targets of kernel folders
        self._glibc = platform.promised_glibc(wheel.path.name)
        self._file_names = {PurePosixPath(name).name for name in wheel.names}
        self._manifests = manifests_by_library(wheel)
        self._libraries = {library.name: library for library in libraries}
        described = {manifest.library for manifest in self._manifests.values()}
        self._undescribed = [each for each in libraries if each.name not in described]
        self._targets = targets + [t for each in self._undescribed for t in each.targets]
        self._seen: set[str] = set()

    def binary_problems(self, binary: Binary) -> Iterator[str]:
        self._seen.add(binary.path)
        manifest = self._manifests.get(binary.path)
        yield from platform.bundling_problems(binary.path, binary.linkage.soname)
        if binary.platform:
            self.host_files.append(HostFile.of(binary))
            yield from loading.mapping_problems(self.host_files[-1])
        if self._glibc:
            yield from platform.symbol_version_problems(binary, self._glibc, self._file_names)
        for unread in binary.unread:
            if unread.kind == "hidden" and unread.vendor != "other":
                yield f"{binary.path} has {unread.what}, so its targets cannot be proven"
            else:
                self._unread[f"{unread.what},"].append(binary.path)
        groups = by_kernel(binary.code)
        self.rows += _rows(binary, manifest.library if manifest else binary.path)
        if manifest:
            yield from manifest_problems(binary.path, groups, manifest)
        elif binary.platform or not folder_rule_of(binary.path):
            groups, left_out = kernels.excuse_instances(binary, groups)
            self._left_out += left_out
            self._builds.add(binary, groups)
            if self._targets and not is_by_target(build_family(binary)):
                yield from kernels.declared_problems(binary.path, groups, self._targets)
            else:
                yield from kernels.evenness_problems(binary.path, groups)
        for min_runtime in self._min_runtimes(binary, manifest):
            yield from format_problems(binary, min_runtime)

    def problems_across_files(self, names: Sequence[str]) -> Iterator[str]:
        yield from self._builds.problems(self._targets)
        libraries = {file.path for file in self.host_files}
        built = [as_target(row.target) for row in self.rows if row.path in libraries]
        for folder in kernel_folders(names, dict.fromkeys(libraries)):
            if not folder.targets:
                self._unread[f"the kernels of {folder.rule.name}, which is not"].append("the wheel")
                continue
            # With nothing declared, it must serve wherever the wheel's libraries have code.
            wanted = self._targets or (built if folder.rule.essential else [])
            amd = {each for each in wanted if each.vendor == "amd" and not each.is_generic}
            self._in_folders.update(str(each) for each in amd if folder.has(each))
            if lacking := [each.name for each in amd if not folder.has(each)]:
                yield (
                    f"{folder.rule.name} has no files for {', '.join(in_order(lacking))}, only for "
                    f"{', '.join(folder.targets)}; ship its files for every target"
                )

    def unchecked(self) -> list[str]:
        unread = (f"{what} in {some(paths)}" for what, paths in self._unread.items())
        return [*self._left_out, *unread]

    def absence_problems(self) -> Iterator[str]:
        for path, manifest in self._manifests.items():
            if path not in self._seen:
                yield f"{path} is in a manifest but is no library in the wheel; build it again"
            library = self._libraries.get(manifest.library)
            if library and (lost := set(map(str, library.targets)) - set(manifest.targets)):
                yield (
                    f"{path} was built without {', '.join(in_order(lost))}, which the matrix "
                    f"gives {library.name}; build the wheel again"
                )
        # Another library's code for the same targets is for other drivers, and does not stand in.
        for missing_library in self._undescribed if self._manifests else ():
            twins = [each for each in self._libraries.values() if each is not missing_library]
            if any(set(each.targets) & set(missing_library.targets) for each in twins):
                yield f"the wheel lacks the library {missing_library.name}; build it again"
        held = {row.target for row in self.rows if row.kernels} | self._in_folders
        if missing := set(map(str, self._targets)) - held:
            has = f"code only for {', '.join(in_order(held))}" if held else "no device code at all"
            yield (
                f"the wheel has no kernel for {', '.join(in_order(missing))}: it has "
                f"{has}; check that the targets reach the compiler"
            )

    def _min_runtimes(self, binary: Binary, manifest: Manifest | None) -> list[str]:
        if manifest:
            library = self._libraries.get(manifest.library)
            wanted = [manifest.min_runtime, library.min_runtime if library else None]
        else:
            vendors = {code.vendor for code in binary.code}
            wanted = [
                each.min_runtime for each in self._undescribed if each.targets[0].vendor in vendors
            ]
        return [each for each in wanted if each]


def _rows(binary: Binary, library: str) -> list[AuditRow]:
    sizes: Counter[str] = Counter()
    names: dict[str, set[str]] = defaultdict(set)
    for code in binary.code:
        sizes[code.target] += code.stored_size
        names[code.target].update(code.kernels)
    return [
        AuditRow(library, binary.path, target, len(names[target]), sizes[target])
        for target in in_order(sizes)
    ]


def _size_problem(size: int, budget: int, rows: Sequence[AuditRow]) -> str:
    sizes: Counter[str] = Counter()
    for row in rows:
        sizes[row.target] += row.size
    shares = ", ".join(f"{target} {format_size(share)}" for target, share in sizes.most_common())
    return (
        f"the wheel is {size:,} bytes, over its budget of {budget:,} "
        f"(device code by target: {shares or 'none'}); "
        "compress the code, drop a target, or raise the budget"
    )

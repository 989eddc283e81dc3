"""Libraries that were compiled apart, as by parallel CI jobs, and are merged into one wheel."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from manygpu.builder.fetching import Source
from manygpu.builder.libraries import BuiltLibrary
from manygpu.builder.matrix import Library
from manygpu.builder.sources import project_files
from manygpu.builder.stamps import digest
from manygpu.builder.workspace import source_date_epoch
from manygpu.errors import BadInputError
from manygpu.records.report import sha256
from manygpu.toolchains.processors import PROCESSORS, X86_64


@dataclass(frozen=True)
class Sources:
    project: Path
    digest: str  # the same in every checkout of one commit


def sources_of(source: Source, project: Path, parts_folder: Path) -> Sources:
    """Every file that git does not ignore. A part lists any others that it was built from."""
    if source.is_fetched:  # git would obey a configuration that lies among a stranger's files
        return Sources(project, digest(source.digest, source_date_epoch()))
    parts_folder = parts_folder.resolve()
    places = {parts_folder, *(parts_folder / each for each in PROCESSORS if each != X86_64)}
    names = (name for name in project_files(project) if (project / name).parent not in places)
    hashes = {str(name): sha256(project / name) for name in names}
    return Sources(project, digest(hashes, source_date_epoch()))


def write_part(library: Library, built: BuiltLibrary, sources: Sources, folder: Path) -> Path:
    """The record goes last, so a part that was cut short is never taken for whole."""
    folder = _place(library, folder)
    folder.mkdir(parents=True, exist_ok=True)
    record = _record_path(library, folder)
    record.unlink(missing_ok=True)
    inputs = sorted(built.find_inputs())
    files = {}
    for role, path in (("library", built.file), ("manifest", built.manifest)):
        shutil.copy(path, folder)
        files[role] = {"name": path.name, "sha256": sha256(path)}
    document = {
        "schema": 1,
        "sources": sources.digest,
        "inputs": {_portable_name(path, sources.project): sha256(path) for path in inputs},
        "targets": _targets(library),
        "files": files,
    }
    record.write_text(json.dumps(document, indent=1) + "\n")
    return record


def read_parts(libraries: Iterable[Library], sources: Sources, folder: Path) -> list[BuiltLibrary]:
    parts, problems = [], []
    for library in libraries:
        try:
            parts.append(_read_part(library, sources, _place(library, folder)))
        except BadInputError as error:
            processor = library.toolchain.processor
            options = f"--part {library.name}" + f" --archs {processor}" * (processor != X86_64)
            problems.append(f"\n  {library.name}: {error}; build it with {options}")
    if problems:
        raise BadInputError(f"cannot merge the parts in {folder}:{''.join(problems)}")
    return parts


def _read_part(library: Library, sources: Sources, folder: Path) -> BuiltLibrary:
    record = _record_path(library, folder)
    try:
        document = json.loads(record.read_bytes())
        built_from, built_for = document["sources"], document["targets"]
        inputs = {**document["inputs"]}
        entries = [document["files"][role] for role in ("library", "manifest")]
        paths = [folder / Path(entry["name"]).name for entry in entries]
        changed = [p for p, e in zip(paths, entries, strict=True) if sha256(p) != e["sha256"]]
    except OSError as error:
        raise BadInputError(f"cannot read {Path(error.filename).name} ({error.strerror})") from None
    except (ValueError, KeyError, TypeError):
        raise BadInputError(f"{record.name} is not the record of a part") from None
    if built_from != sources.digest:
        raise BadInputError("it was built from other sources than these")
    for name, expected in inputs.items():
        path = sources.project / name
        if path.is_file() and sha256(path) != expected:
            raise BadInputError(f"it was built from another {name}")
        if not path.is_file() and not Path(name).is_absolute():
            raise BadInputError(f"it was built from {name}, which is not here")
    if built_for != _targets(library):
        raise BadInputError(f"it was built for other targets than {' '.join(_targets(library))}")
    if changed:
        raise BadInputError(f"{changed[0].name} has changed since it was built")
    return BuiltLibrary(paths[0], paths[1])


def _portable_name(path: Path, project: Path) -> str:
    """A file that shares no folder with the project is the machine's. Another need not have it."""
    is_nearby = path.parts[:2] == project.parts[:2]
    return os.path.relpath(path, project) if is_nearby else str(path)


def _place(library: Library, folder: Path) -> Path:
    """A library has the same file name for every processor."""
    processor = library.toolchain.processor
    return folder if processor == X86_64 else folder / processor


def _record_path(library: Library, folder: Path) -> Path:
    return folder / f"{library.name}.part.json"


def _targets(library: Library) -> list[str]:
    return [str(target) for target in library.targets]

"""Adds wheels to an index, and writes its pages again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from manygpu.errors import BadInputError, CannotRunError, ManygpuError
from manygpu.index import files
from manygpu.index.admission import Admitted, RefusedError, admit
from manygpu.index.channels import Channels, by_channel, partial_builds
from manygpu.index.entry import VARIANTS, Entry, read_entries
from manygpu.index.listings import listing_pages
from manygpu.index.names import WheelName
from manygpu.index.page import page_for_people
from manygpu.interrupts import interruptible
from manygpu.locks import editing_folder
from manygpu.progress import Progress
from manygpu.records.report import sha256


@dataclass(frozen=True)
class Update:
    added: list[Entry]
    entries: list[Entry]  # the whole index
    channels: Channels


def update_index(
    folders: Sequence[Path], index: Path, progress: Progress, *, variants: bool = False
) -> Update:
    """Nothing is written unless every wheel is admitted."""
    _require_place_for_index(index, folders)
    if variants:
        _variants_module()
    before = read_entries(index)
    admission = admit(folders, before.values(), progress)
    index.mkdir(parents=True, exist_ok=True)
    with interruptible(), editing_folder(index), TemporaryDirectory(prefix="manygpu-") as scratch:
        if (published := read_entries(index)) != before:  # another run had the lock
            admission = admit(folders, published.values(), progress)
        admitted = admission.wheels
        _require_unpublished_names(index, admitted, published)
        if variants:
            admitted.extend(
                _variants_module().make_variants(admitted, published, Path(scratch), progress)
            )
        merged = {**published, **{entry.path: entry for entry in admission.entries}}
        entries = [merged[path] for path in sorted(merged)]
        has_variants = any(entry.variant for entry in entries)
        lists = _variants_module().variant_lists(entries) if has_variants else {}
        channels, partial = by_channel(entries), partial_builds(entries)
        pages = listing_pages(channels, partial)
        pages["index.html"] = page_for_people(entries, channels, partial)
        files.require_own_pages(index, pages)

        for each in admitted:
            files.store(index, each)
        for entry in admission.retested:
            files.write_entry(index, entry)
        # GitHub Pages serves a branch as it is only if it has this file.
        for path, text in {".nojekyll": "", **lists, **pages}.items():
            files.write(index, path, text.encode())
        files.remove_other_listings(index, pages)
    added = [each.entry for each in admitted if each.entry.path not in published]
    return Update(added, entries, channels)


def _require_place_for_index(index: Path, folders: Sequence[Path]) -> None:
    if index.exists() and not index.is_dir():
        raise BadInputError(f"{index} is a file; name a folder for the index")
    # As after `manygpu index wheels/*`, which would leave out the last folder's wheels.
    if any(index.glob("*.whl")) and index.resolve() not in {each.resolve() for each in folders}:
        raise BadInputError(
            f"{index} has wheels that would not be published; name the index's folder last, "
            "after every folder of wheels"
        )


def _variants_module() -> ModuleType:
    if not all(map(find_spec, ("installer", "variantlib"))):
        raise CannotRunError("wheel variants need variantlib; install manygpu with its build extra")
    return import_module("manygpu.index.variants")


def _require_unpublished_names(
    index: Path, admitted: Sequence[Admitted], published: Mapping[str, Entry]
) -> None:
    """Lock files and caches hold a published wheel's hash, so its bytes can never change."""
    hashes = {_identity(entry): entry.sha256 for entry in published.values()}
    refusals: dict[Path, ManygpuError] = {}
    for each in admitted:
        entry, place = each.entry, index / each.entry.path
        is_unlisted = entry.path not in published and place.exists()
        taken = sha256(place) if is_unlisted else hashes.setdefault(_identity(entry), entry.sha256)
        if taken != entry.sha256:
            refusals[each.wheel] = BadInputError(
                "the index has a wheel of this name with other contents, and a published file "
                "never changes; give the new build a new version"
            )
    if refusals:
        raise RefusedError(refusals)


def _identity(entry: Entry) -> WheelName | str:
    """Installers take every spelling of a name alike. The variants' channel has its own copies."""
    return entry.path if entry.channel == VARIANTS else entry.name

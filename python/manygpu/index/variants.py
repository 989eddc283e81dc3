"""Wheel variants (PEPs 817 and 825, both drafts): the installer chooses by driver and GPU.

The variants of a release must share one version, so each is a copy of a wheel under that version.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version
from variantlib.api import make_variant_dist_info
from variantlib.models.variant import VariantDescription, VariantProperty
from variantlib.models.variant_info import ProviderInfo, VariantInfo
from variantlib.variants_json import VariantsJson

from manygpu.builder.relabel import copy_with_version
from manygpu.index.admission import Admitted, read_metadata
from manygpu.index.entry import VARIANTS, Entry
from manygpu.index.listings import variant_list_path
from manygpu.index.nvidia import LOWEST_CUDA, properties_of
from manygpu.progress import Progress
from manygpu.records.report import sha256

# uv has this provider built in. It has none for AMD.
_PROVIDERS = VariantInfo(
    namespace_priorities=["nvidia"],
    providers={
        "nvidia": ProviderInfo(
            requires=["nvidia-variant-provider"],
            plugin_api="nvidia_variant_provider.plugin:NvidiaVariantPlugin",
        )
    },
)
Properties = Mapping[str, Sequence[str]]


def make_variants(
    admitted: Sequence[Admitted], published: Mapping[str, Entry], scratch: Path, progress: Progress
) -> list[Admitted]:
    """The new wheels of the variants' channel, which are written to `scratch`."""
    made: dict[str, Admitted] = {}
    for source, properties in _wanted(admitted, progress):
        file = _file_name(source.entry, properties)
        if file not in made and f"{VARIANTS}/{file}" not in published:
            made[file] = _copy(source, scratch / file, properties)
    return list(made.values())


def variant_lists(entries: Sequence[Entry]) -> dict[str, str]:
    """The text of each NAME-VERSION-variants.json, by its path."""
    lists: dict[str, VariantsJson] = defaultdict(lambda: VariantsJson(_PROVIDERS))
    for entry in entries:
        if entry.variant:
            description = _description(entry.variant)
            lists[variant_list_path(entry)].variants[description.label] = description
    return {path: each.to_str() for path, each in lists.items()}


def _wanted(
    admitted: Sequence[Admitted], progress: Progress
) -> Iterator[tuple[Admitted, Properties]]:
    """Where two would have one name, the better comes first. A plain wheel has no properties."""
    sound = [each for each in admitted if not any(row.failed for row in each.entry.targets)]
    for channel in ("all", "cpu"):
        yield from _as_plain(each for each in sound if each.entry.channel == channel)
    nvidia = [each for each in sound if each.entry.channel.startswith("cu")]
    nvidia.sort(key=lambda each: each.entry.name.version, reverse=True)
    for each in nvidia:
        if properties := properties_of(each.wheel):
            yield each, properties
        else:
            progress(f"{each.wheel.name} gets no variant, as none could name its GPUs alone")
    yield from _as_plain(nvidia)


def _as_plain(wheels: Iterable[Admitted]) -> Iterator[tuple[Admitted, Properties]]:
    by_reach = sorted(wheels, key=lambda each: -len({row.target for row in each.entry.targets}))
    return ((each, {}) for each in by_reach)


def _description(properties: Properties) -> VariantDescription:
    listed = [
        VariantProperty("nvidia", feature, value)
        for feature, values in properties.items()
        for value in values
    ]
    major = properties[LOWEST_CUDA][0].partition(".")[0]
    return VariantDescription(listed, label=f"cu{major}_{VariantDescription(listed).hexdigest}")


def _version(entry: Entry) -> Version:
    """The toolkit goes, as the installer is to choose that. The torch stays."""
    name = entry.name
    local = f"+torch{name.torch}{'stable' * name.fits_later_torches}" if name.torch else ""
    return Version(name.version.public + local)


def _file_name(entry: Entry, properties: Properties) -> str:
    project, _, tags = entry.file.removesuffix(".whl").split("-", 2)
    label = f"-{_description(properties).label}" if properties else ""
    return f"{project}-{_version(entry)}-{tags}{label}.whl"


def _copy(source: Admitted, wheel: Path, properties: Properties) -> Admitted:
    additions = {}
    if properties:
        text = make_variant_dist_info(_description(properties), _PROVIDERS)
        additions["variant.json"] = text.encode()
    copy_with_version(source.wheel, wheel, _version(source.entry), additions=additions)
    metadata = read_metadata(wheel)
    entry = replace(
        source.entry,
        file=wheel.name,
        channel=VARIANTS,
        sha256=sha256(wheel),
        metadata_sha256=hashlib.sha256(metadata).hexdigest(),
        size=wheel.stat().st_size,
        variant=properties,
    )
    return Admitted(wheel, entry, metadata)

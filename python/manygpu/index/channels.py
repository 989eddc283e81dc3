"""Which wheels each channel lists."""

from collections import defaultdict
from collections.abc import Sequence

from manygpu.binary.code import as_target
from manygpu.index.entry import VARIANTS, Entry

Channels = dict[str, dict[str, list[Entry]]]  # by channel, then by project

# A wheel that names no toolkit is also in the channels whose names start like this.
_ALSO_IN = {"all": ("cu", "rocm"), "cuda": ("cu",), "rocm": ("rocm",)}


def by_channel(entries: Sequence[Entry]) -> Channels:
    """cu130 lists the wheels for every torch, as PyTorch's index does. cu130-torch2.11 has one."""
    torches: dict[str, set[str]] = {entry.channel: set() for entry in entries}
    for entry in entries:
        if entry.name.torch:
            torches[entry.channel].add(entry.name.torch)
    channels: Channels = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        name, starts = entry.name, _ALSO_IN.get(entry.channel, ())
        for home in (each for each in torches if each == entry.channel or each.startswith(starts)):
            for torch in filter(name.fits_torch, torches[home]):
                channels[f"{home}-torch{torch}"][name.project].append(entry)
            # Among wheels for several torches, only its requirement ties a wheel to the right one.
            if entry.requires_torch or not name.torch:
                channels[home][name.project].append(entry)
    return dict(sorted(channels.items()))


def narrowest_channel(entry: Entry) -> str:
    return f"{entry.channel}-torch{entry.name.torch}" if entry.name.torch else entry.channel


def partial_builds(entries: Sequence[Entry]) -> set[str]:
    """The paths of wheels such as 1.0+sm90a, which an installer would prefer to the whole 1.0."""
    releases = defaultdict(list)
    for entry in entries:
        if not entry.name.toolkit and entry.channel != VARIANTS:
            releases[entry.name.project, entry.name.version.public, entry.name.tags].append(entry)
    return {
        entry.path
        for builds in releases.values()
        for entry in builds
        if entry.name.version.local and any(_has_fewer_targets(entry, each) for each in builds)
    }


def _has_fewer_targets(entry: Entry, other: Entry) -> bool:
    """Only its own vendors count: 1.0+cuda is whole for NVIDIA's GPUs."""
    own, others = ({as_target(row.target) for row in each.targets} for each in (entry, other))
    vendors = {target.vendor for target in own}
    rivals = [target for target in others if target.vendor in vendors]
    return len(own) < len(rivals) and vendors == {target.vendor for target in rivals}

"""The pages that installers read: one simple index (PEP 503) for each channel."""

from collections.abc import Container, Iterable
from html import escape
from urllib.parse import quote

from manygpu.index.channels import Channels
from manygpu.index.entry import Entry

GENERATOR = '<meta name="generator" content="manygpu index">'
_PROJECT_TITLE = "Links for"
_PARTIAL = "it has code for only some of the GPUs that this release supports"


def variant_list_path(entry: Entry) -> str:
    """The file from which an installer learns the variants of one version."""
    return f"{entry.channel}/{'-'.join(entry.file.split('-')[:2])}-variants.json"


def is_project_page(text: bytes) -> bool:
    return GENERATOR.encode() in text and f"<title>{_PROJECT_TITLE} ".encode() in text


def listing_pages(channels: Channels, partial: Container[str]) -> dict[str, str]:
    """By path. Each page comes after those that it links to."""
    pages = {}
    for channel, projects in channels.items():
        for project, entries in projects.items():
            lists = sorted({variant_list_path(entry) for entry in entries if entry.variant})
            links = [_wheel_link(entry, is_partial=entry.path in partial) for entry in entries]
            links += map(_file_link, lists)
            pages[f"{channel}/{project}/index.html"] = _page(f"{_PROJECT_TITLE} {project}", links)
        links = [f'<a href="{project}/">{project}</a>' for project in sorted(projects)]
        pages[f"{channel}/index.html"] = _page(channel, links)
    return pages


def _wheel_link(entry: Entry, *, is_partial: bool) -> str:
    metadata = f"sha256={entry.metadata_sha256}"
    attributes = {
        "data-requires-python": entry.requires_python,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,  # its name before pip 23.2
        "data-yanked": _PARTIAL if is_partial else None,  # only an exact version then installs it
    }
    text = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items() if value)
    return _file_link(entry.path, f"#sha256={entry.sha256}", text)


def _file_link(path: str, fragment: str = "", attributes: str = "") -> str:
    # Quoted, because S3 reads a + in a path as a space.
    address = escape(f"../../{quote(path)}{fragment}")
    return f'<a href="{address}"{attributes}>{escape(path.partition("/")[2])}</a>'


def _page(title: str, links: Iterable[str]) -> str:
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        GENERATOR,
        '<meta name="pypi:repository-version" content="1.0">',
        f"<title>{escape(title)}</title>\n</head>\n<body>",
        *(f"{link}<br>" for link in links),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)

"""Binaries and wheels written byte by byte, so that a test can have any fault in no time.

tests/binary/test_vendor_tools.py holds the same readers against real compilers' output.
"""

import re
import struct
import zipfile
import zlib

import lz4.block
import zstandard

_FLAGS = {None: 0, "lz4": 0x2000, "zstd": 0x8000, "a": 0x100000, "f": 0x200000, "": 0}


class Strings:
    def __init__(self):
        self.data = b"\0"

    def add(self, text):
        self.data += text.encode() + b"\0"
        return len(self.data) - len(text.encode()) - 1


def elf(sections, machine=62, abi=0, version=1):
    """Sections are (name, type, data, link), and the first of them has index 1."""
    names = Strings()
    offsets = [names.add(name) for name, *_ in [*sections, (".shstrtab",)]]
    body, table = b"", bytes(64)
    for name, (_, kind, data, link) in zip(
        offsets, [*sections, ("", 3, names.data, 0)], strict=True
    ):
        table += struct.pack("<II16xQQI20x", name, kind, 64 + len(body), len(data), link)
        body += data
    count = len(sections) + 2
    header = struct.pack("<B7xHHI16xQ4x", abi, 3, machine, version, 64 + len(body))
    return (
        b"\x7fELF\x02\x01\x01\0"
        + header
        + struct.pack("<6xHHH", 64, count, count - 1)
        + body
        + table
    )


def _symbols(names, kind, info, other):
    strings = Strings()
    rows = b"".join(struct.pack("<IBBH16x", strings.add(name), info, other, 1) for name in names)
    return [(".strtab", 3, strings.data, 0), (".symtab", kind, bytes(24) + rows, 1)]


def cubin(kernels, cuda=130):
    return elf(_symbols(kernels, 2, 0x12, 0x10), machine=190, abi=7, version=cuda)


def code_object(kernels, version=5):
    descriptors = [f"{name}.kd" for name in kernels]
    return elf(_symbols(descriptors, 11, 0x11, 0), machine=224, abi=version - 2)


def fatbin_entry(target, data, compression=None, isa=(9, 0), kind=None, inflated_size=None):
    prefix, number, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", target).groups()
    stored = data
    if compression:
        is_zstd = compression == "zstd"
        stored = zstandard.compress(data) if is_zstd else lz4.block.compress(data, store_size=False)
    padded = stored + bytes(-len(stored) % 8)
    header = struct.pack(
        "<HHIQI4xHHI8xQ8xQ",
        *(kind or (2 if prefix == "sm" else 1), 0x101, 64, len(padded), len(stored)),
        *(isa[1], isa[0], int(number), _FLAGS[compression] | _FLAGS[suffix]),
        inflated_size or len(data),
    )
    return header + padded


def fatbin_of(entries, version=1):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, version, 16, len(body)) + body


def _by_target(targets, kernels):
    return targets if isinstance(targets, dict) else dict.fromkeys(targets.split(), kernels)


def fatbin(targets, kernels=("scale",), compression=None, cuda=130, isa=(9, 0)):
    """`targets` is a list in a string, or a dict that gives each target its own kernels."""
    entries = []
    for target, names in _by_target(targets, kernels).items():
        ptx = "".join(f".visible .entry {name}(\n)\n{{\n}}\n" for name in names).encode() + b"\0"
        data = cubin(names, cuda) if target.startswith("sm_") else ptx
        entries.append(fatbin_entry(target, data, compression, isa))
    return fatbin_of(entries)


def bundle(targets, kernels=("scale",), compressed=None, version=5, method="zstd"):
    """`compressed` is the compressed bundle's version, and `version` the code objects'."""
    entries = {"host-x86_64-unknown-linux-gnu-": b""} | {
        f"hipv4-amdgcn-amd-amdhsa--{target}": code_object(names, version)
        for target, names in _by_target(targets, kernels).items()
    }
    offset = 32 + sum(24 + len(name) for name in entries)
    plain = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for name, data in entries.items():
        plain += struct.pack("<QQQ", offset, len(data), len(name)) + name.encode()
        offset += len(data)
    plain += b"".join(entries.values())
    if not compressed:
        return plain
    stored = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    header = struct.Struct("<4sHHII8x" if compressed == 2 else "<4sHHQQ8x")
    sizes = header.size + len(stored), len(plain)
    return header.pack(b"CCOB", compressed, method == "zstd", *sizes) + stored


def library(*units, needed=(), soname=None, runpath=None, versions=(), sections=()):
    """A host library. `versions` are pairs such as ("libc.so.6", "GLIBC_2.34")."""
    strings = Strings()
    tags = [*((1, name) for name in needed), (14, soname), (29, runpath)]
    dynamic = b"".join(struct.pack("<qQ", tag, strings.add(text)) for tag, text in tags if text)
    needs = b""
    for number, (file, name) in enumerate(versions, 1):
        step = 32 * (number < len(versions))
        needs += struct.pack("<HHIII8xII", 1, 1, strings.add(file), 16, step, strings.add(name), 0)
    cuda = [unit for unit in units if unit.startswith(b"\x50\xed")]
    hip = [unit + bytes(-len(unit) % 64) for unit in units if unit not in cuda]
    code = {".nv_fatbin": cuda, ".hip_fatbin": hip} | {name: [data] for name, data in sections}
    return elf(
        [
            (".dynstr", 3, strings.data, 0),
            (".dynamic", 6, dynamic + bytes(16), 1),
            (".gnu.version_r", 0x6FFFFFFE, needs, 1),
            *((name, 1, b"".join(parts), 0) for name, parts in code.items() if parts),
        ]
    )


def archive(*members):
    rows = (
        f"{f'{number}.o/':48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for number, data in enumerate(members)
    )
    return b"!<arch>\n" + b"".join(rows)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def wheel(folder, files, name="demo-1.0", tag="manylinux_2_28_x86_64"):
    path = folder / f"{name}-py3-none-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        for member, data in files.items():
            out.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
    return path

"""Windows libraries, kpack archives and conda packages, written byte by byte like made_up's."""

import bz2
import io
import struct
import tarfile
import zipfile

import msgpack
import zstandard

from support.made_up import code_object, library

KPACK_PATH = "../.kpack/blas_lib_@GFXARCH@.kpack"


def for_arm(elf):
    return elf[:18] + struct.pack("<H", 183) + elf[20:]


def with_segments(elf, *segments, alignment=0):
    """Each is (type, flags, offset, address, size)."""
    rows = (struct.pack("<IIQQ8xQQQ", *each, each[-1], alignment) for each in segments)
    data = bytearray(elf + b"".join(rows))
    struct.pack_into("<Q", data, 32, len(elf))
    struct.pack_into("<HH", data, 54, 56, len(segments))
    return bytes(data)


def dll(sections, machine=0x8664):
    """`sections` gives the bytes of each by name."""
    head = b"MZ\x90\0".ljust(60, b"\0") + struct.pack("<I", 64)
    head += struct.pack("<4sHH12xH2x", b"PE\0\0", machine, len(sections), 240) + bytes(240)
    body, start = b"", len(head) + 40 * len(sections)
    for name, data in sections.items():
        padded = data + bytes(-len(data) % 64)
        head += struct.pack("<8sI4xII16x", name.encode(), len(data), len(padded), start + len(body))
        body += padded
    return head + body


def kpack_reference(name="lib/libgemm.so", path=KPACK_PATH):
    return msgpack.packb({"kernel_name": name, "kpack_search_paths": [path]})


def split_library(**reference):
    return library(bytes(64), sections=[(".rocm_kpack_ref", kpack_reference(**reference))])


def kpack(target, units=("lib/libgemm.so#0",), compressed=True, **changes):
    code = [code_object([f"kernel{number}"]) for number in range(len(units))]
    if compressed:
        frames = (struct.pack("<I", len(each)) + each for each in map(zstandard.compress, code))
        body = struct.pack("<I", len(code)) + b"".join(frames)
        index = {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "zstd_size": len(body)}
    else:
        body, size = b"".join(code), len(code[0])
        blobs = [{"offset": 64 + number * size, "size": size} for number in range(len(code))]
        index = {"compression_scheme": "none", "blobs": blobs}
    index["toc"] = {
        unit: {target: {"type": "hsaco", "ordinal": number, "original_size": len(code[number])}}
        for number, unit in enumerate(units)
    }
    header = struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(body))
    return header + body + msgpack.packb(index | changes)


def tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


def conda_package(folder, packed, suffix=".conda"):
    """From the bytes of a tar file."""
    path = folder / f"demo-1.0-0{suffix}"
    if suffix == ".tar.bz2":
        path.write_bytes(bz2.compress(packed))
        return path
    with zipfile.ZipFile(path, "w") as outer:
        outer.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        outer.writestr(zipfile.ZipInfo("pkg-demo-1.0-0.tar.zst"), zstandard.compress(packed))
    return path

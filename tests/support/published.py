"""Other people's wheels, fetched once into the cache and checked by hash."""

import zipfile

from manygpu.toolchains.components import PinnedFile
from manygpu.toolchains.downloads import download

_FILES = {
    "bitsandbytes": (
        "bitsandbytes-0.50.2-py3-none-manylinux_2_24_x86_64.whl",
        "55348a9a4a21bfd99cf8c7b32fe67b4030ae5c2a05738e03c1747f65fa6ec283",
    ),
    "cuobjdump": (
        "nvidia_cuda_cuobjdump-13.5.76-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl",
        "192bc5e073d6cf5cb9d56a93802b00824bae5900cebcc43060a1416c3da7647a",
    ),
    "liger_kernel": (
        "liger_kernel-0.8.7-py3-none-any.whl",
        "2948150687e9525420bb2bff81a26732e7b41f86979d501141a5092491cedbdc",
    ),
    "unsloth": (
        "unsloth-2026.10.9-py3-none-any.whl",
        "feb40b99bc4f8c543a36cbd0fe6e1410d6e4ac16bd4d0c731f607adce3d63bb0",
    ),
    "torch": (
        "torch-2.14.1-cp312-cp312-manylinux_2_28_x86_64.whl",
        "23011fe29a99b591eabb3a31a25080c62e2c2f0690a3c798744e5489dae50451",
    ),
    "triton": (
        "triton-3.9.0-cp312-abi3-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl",
        "5e52ab4e2f1d64f0ac494c9aa723697b793f81a91c4cae4c36608ca0bc4267bf",
    ),
}


def published_wheel(name):
    file = PinnedFile("wheels", *_FILES[name])
    return download([file], print)[file]


def published_file(name, member, folder):
    path = folder / member.rpartition("/")[2]
    with zipfile.ZipFile(published_wheel(name)) as wheel:
        path.write_bytes(wheel.read(member))
    return path


def bitsandbytes_library(build, folder):
    return published_file("bitsandbytes", f"bitsandbytes/libbitsandbytes_{build}.so", folder)


def cuobjdump(folder):
    path = published_file("cuobjdump", "nvidia/cu13/bin/cuobjdump", folder)
    path.chmod(0o755)
    return path

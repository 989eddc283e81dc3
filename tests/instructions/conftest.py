"""A wheel of sample kernels, from the pinned compilers."""

import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

from manygpu.binary import read_code
from manygpu.toolchains.engines import Mount, choose_engine
from manygpu.toolchains.pins import toolchain_named
from manygpu.verify.instructions import check_instructions
from manygpu.verify.manifest import Manifest, Source


def _nvcc(settings):
    return [
        *(settings["-DCMAKE_CUDA_COMPILER"], "-ccbin", settings["-DCMAKE_CUDA_HOST_COMPILER"]),
        *("-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_80,code=compute_80"),
        "--fatbin",
    ]


def _clang(settings):
    return [
        *(settings["-DCMAKE_HIP_COMPILER"], *shlex.split(settings["-DCMAKE_HIP_FLAGS"])),
        *("--offload-arch=gfx942", "--offload-arch=gfx1151", "--cuda-device-only", "-c"),
        *("-nogpuinc", "-nogpulib", "-x", "hip"),
    ]


def _compile(name, command, folder):
    toolchain = toolchain_named(name)
    environment = choose_engine("auto", print).prepare(toolchain, print)
    settings = dict(argument.split("=", 1) for argument in environment.cmake_arguments)
    file = f"{toolchain.vendor}.bin"
    argv = [*command(settings), "-O3", "samples.cu", "-o", file]
    mounts = [Mount(folder, writable=True)]
    assert environment.run(argv, mounts=mounts, cwd=folder, on_line=print) == 0
    code = read_code(folder / file)
    targets = tuple(sorted({each.target for each in code}))
    source = Source("kernels/samples.cu", (), targets, code[0].kernels)
    return Manifest(toolchain.vendor, file, toolchain.vendor, name, None, targets, (source,))


@pytest.fixture(scope="session")
def sample_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    shutil.copy(Path(__file__).with_name("samples.cu"), folder)
    with zipfile.ZipFile(folder / "samples.whl", "w") as wheel:
        for name, command in (("cuda-13.4", _nvcc), ("rocm-7.2", _clang)):
            manifest = _compile(name, command, folder)
            wheel.writestr(f"samples/{manifest.file_name}", manifest.to_json())
            wheel.write(folder / manifest.file, f"samples/{manifest.file}")
    return folder / "samples.whl"


@pytest.fixture
def failures(sample_wheel, tmp_path):
    """Runs one check, and gives the fault on each target where it fails."""

    def run(*lines):
        (tmp_path / "kernels").mkdir(exist_ok=True)
        text = "\n".join(["[[check]]", 'name = "it"', *lines])
        (tmp_path / "kernels/checks.toml").write_text(text)
        problems = check_instructions(sample_wheel, tmp_path, print).problems
        lead = 'kernels/checks.toml: "it" fails on '
        return dict(problem.removeprefix(lead).split(": ", 1) for problem in problems)

    return run

"""Real cross-builds for aarch64, and manygpu's own commands under qemu."""

import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from manygpu import _core
from manygpu.builder.emulated_python import EmulatedPython
from manygpu.builder.venvs import ensure_venv
from manygpu.toolchains.components import component_named, pinned_pythons
from manygpu.toolchains.store import unpacked
from support import made_up
from support.command_line import manygpu
from support.projects import TINY, Project

pytestmark = [pytest.mark.toolchain, pytest.mark.full]

FOR_ARM = ("--archs", "aarch64", "--targets", "sm_80")
REPORT = "report+sm80-aarch64.json"
TAG = "manylinux_2_28_aarch64.whl"

# A program that the build runs, a try_run, and OpenMP, whose runtime must be bundled.
USES_THE_EMULATOR = r"""
find_package(OpenMP REQUIRED)
file(WRITE "${CMAKE_BINARY_DIR}/tool.cpp" "#include <cstdio>
  int main() { std::puts(char(-1) > 0 ? \"unsigned\" : \"signed\"); }")
try_run(ran built SOURCES "${CMAKE_BINARY_DIR}/tool.cpp" RUN_OUTPUT_VARIABLE said)
add_executable(tool "${CMAKE_BINARY_DIR}/tool.cpp")
add_custom_target(run ALL COMMAND tool > command.txt VERBATIM)
file(WRITE "${CMAKE_BINARY_DIR}/try_run.txt" "${said}")
install(FILES "${CMAKE_BINARY_DIR}/command.txt" "${CMAKE_BINARY_DIR}/try_run.txt" DESTINATION tiny)
file(WRITE "${CMAKE_BINARY_DIR}/threads.cpp" "#include <omp.h>
  int threads() { return omp_get_max_threads(); }")
target_sources(tiny_cpu PRIVATE "${CMAKE_BINARY_DIR}/threads.cpp")
target_link_libraries(tiny_cpu PRIVATE OpenMP::OpenMP_CXX)
"""


def processors(wheel):
    """The ELF machine of each library; 183 is AArch64 and 62 is x86-64."""
    with zipfile.ZipFile(wheel) as archive:
        heads = {name: archive.read(name)[:20] for name in archive.namelist()}
    return {name: head[18] for name, head in heads.items() if head.startswith(b"\x7fELF")}


def x86_library():
    return (unpacked(component_named("host"), print) / "lib/libz.so.1").read_bytes()


def append(project, name, text):
    with (project.folder / name).open("a") as file:
        file.write(text)


@pytest.fixture
def tiny(tmp_path):
    return Project.copy_of(TINY, tmp_path / "Zoë's tiny")


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    project = Project.copy_of(TINY, tmp_path_factory.mktemp("failing") / "tiny")
    (project.folder / "x86.so").write_bytes(x86_library())
    return project


def test_a_new_project_gets_a_wheel_for_each_processor(tmp_path):
    assert manygpu("init", tmp_path / "my-kernels").status == 0
    project = Project(tmp_path / "my-kernels")
    output = project.build("--archs", "x86_64,aarch64", "--targets", "sm_80")
    assert "cpu passed: 12 cases passed, under qemu" in output
    assert set(processors(project.wheel("report+sm80.json")).values()) == {62}
    assert project.wheel(REPORT).name == f"my_kernels-0.1.0+sm80-cp312-abi3-{TAG}"
    assert list(processors(project.wheel(REPORT)).values()) == [183, 183]
    report = project.report(REPORT)
    assert [row["evidence"] for row in report["targets"]] == ["inspected"]
    assert {load["detail"] for load in report["loads"]} == {
        "all its symbols were bound, under qemu"
    }
    assert manygpu("index", project.folder / "dist", tmp_path / "index").status == 0
    assert len(list(tmp_path.glob("index/**/*.whl"))) == 2


def test_amd_is_left_out_and_both_engines_give_the_same_wheel(tiny, monkeypatch):
    append(tiny, "CMakeLists.txt", USES_THE_EMULATOR)
    assert "rocm: left out, as ROCm has no aarch64" in tiny.build("--archs", "aarch64")
    wheel = tiny.wheel("report-aarch64.json")
    assert wheel.name == f"tiny_kernels-1.0-py3-none-{TAG}"
    held = processors(wheel)
    assert set(held.values()) == {183}
    assert sorted(re.search(r"/lib(\w+)", name)[1] for name in held) == [
        "gomp",
        "tiny_cpu",
        "tiny_cuda",
    ]
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("tiny/command.txt") == archive.read("tiny/try_run.txt") == b"unsigned\n"
    monkeypatch.chdir(tiny.folder)
    assert "it holds the matrix" in " ".join(manygpu("audit", wheel).out.split())
    first = wheel.read_bytes()
    tiny.build("--archs", "aarch64", "--engine", "local")
    assert wheel.read_bytes() == first


@pytest.mark.parametrize("toolchain", ["cuda-12.9", "cuda-13.0"])
def test_a_part_of_another_toolchain_is_merged(tiny, toolchain):
    with tiny.edited("pyproject.toml", "cuda-13.4", toolchain):
        assert "parts/aarch64/cuda.part.json" in tiny.build(*FOR_ARM, "--part", "cuda")
        assert "compiling" not in tiny.build(*FOR_ARM, "--merge", "dist/parts")
    assert set(processors(tiny.wheel(REPORT)).values()) == {183}
    assert [row["evidence"] for row in tiny.report(REPORT)["targets"]] == ["inspected"]


@pytest.mark.parametrize(
    ("file", "addition", "said"),
    [
        ("src/cpu.cpp", "#include <immintrin.h>", "has x86 intrinsics"),
        ("CMakeLists.txt", "target_compile_options(tiny_cpu PRIVATE -mavx2)", "passes an option"),
        (
            "CMakeLists.txt",
            "target_compile_options(tiny_cpu PRIVATE -march=native)",
            "passes an option",
        ),
        (
            "CMakeLists.txt",
            'target_link_libraries(tiny_cpu "${CMAKE_SOURCE_DIR}/x86.so")',
            "links a library",
        ),
        ("CMakeLists.txt", "install(FILES x86.so DESTINATION tiny)", "tiny/x86.so"),
        ("python/tiny/__init__.py", "apply = lambda *_: None", "failed its smoke test"),
    ],
)
def test_a_project_that_is_wrong_for_arm_fails_with_the_cause(failing, file, addition, said):
    text = (failing.folder / file).read_text()
    with failing.edited(file, text, f"{text}\n{addition}\n"):
        assert said in " ".join(failing.build(*FOR_ARM, status=1).split())
    assert not failing.dist()


@pytest.mark.parametrize("version", pinned_pythons(), ids=str)
def test_each_python_starts_itself_and_numpy(version, tmp_path):
    python = ensure_venv(
        tmp_path / "venv", EmulatedPython(version, "aarch64", print), ["numpy"], print
    )
    inner = "import numpy, platform; print(platform.machine(), platform.python_version())"
    outer = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    said = subprocess.check_output([python, "-c", outer], text=True)
    assert said.startswith("aarch64 {}.{}.".format(*version))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    project = Project.of_checkout(tmp_path_factory.mktemp("own"))
    output = project.build(*FOR_ARM, "--python", "3.12")
    assert re.search(r"cpu passed: \d+ cases passed.*, under qemu", output)
    return project.wheel(REPORT)


@pytest.fixture(scope="module")
def arm_venv(own, tmp_path_factory):
    folder, base = (
        tmp_path_factory.mktemp("arm") / "venv",
        EmulatedPython((3, 12), "aarch64", print),
    )
    ensure_venv(folder, base, [], print, wheel=own)
    (folder / "bin/python3.12").symlink_to(base.folders[0] / "bin/python3.12")  # doctor reads it
    return folder


@pytest.fixture
def on_arm(arm_venv, tmp_path):
    """Runs a manygpu command from our own aarch64 wheel."""

    def run(*arguments, status=0):
        argv = [arm_venv / "bin/manygpu", *arguments]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return run


def test_our_own_wheel_has_no_emulator(own):
    names = ["_core.abi3.so", *(f"lib/libmanygpu_{x}.so" for x in ("cpu", "cuda13", "launches"))]
    assert processors(own) == {f"manygpu/{name}": 183 for name in names}


def test_our_cpu_kernels_use_neon(own, tmp_path):
    library = zipfile.ZipFile(own).extract("manygpu/lib/libmanygpu_cpu.so", tmp_path)
    objdump = EmulatedPython((3, 12), "aarch64", print).tools.tool("objdump")
    code = subprocess.check_output([objdump, "--disassemble", library], text=True)
    # Products of floats and of 16-bit integers, and the extremes of bytes.
    for instruction in (r"fmul\tv\d+\.4s", r"smlal2?\tv\d+\.4s", r"smax\tv\d+\.16b"):
        assert re.search(instruction, code)


def test_inspect_on_arm(own, on_arm):
    assert "Linux on aarch64" in on_arm("inspect", own, "--gpu", "A100", "--host", "aarch64")
    assert "aarch64" in on_arm("inspect", "manygpu", "--gpu", "A100", "--host", "x86_64", status=1)


def test_audit_on_arm(own, on_arm):
    assert "passes: it holds those targets" in on_arm("audit", own, "--targets", "sm_80")
    assert "sm_90a" in on_arm("audit", own, "--targets", "sm_80 sm_90a", status=1)


def test_doctor_on_arm(arm_venv, on_arm):
    command = "doctor", "manygpu", "--env", arm_venv, "--gpu", "A100", "--driver", "580"
    said = on_arm(*command)
    assert "aarch64, glibc 2.28" in said
    assert "native: sm_80" in said
    assert "could not see" not in said
    stray = {
        "stray/__init__.py": b"from . import _core",
        "stray/_core.abi3.so": Path(_core.__file__).read_bytes(),
    }
    for name, data in stray.items():
        made_up.write(arm_venv / "lib/python3.12/site-packages" / name, data)
    said = on_arm("doctor", "--env", arm_venv, status=1)
    assert re.search("problem: .*stray.* x86_64", said)


def test_what_needs_x86_says_so_on_arm(on_arm):
    assert "with --archs aarch64" in on_arm("build", status=3)
    assert "only on x86-64" in on_arm("emulate", "--target", "gfx942", "/bin/true", status=3)

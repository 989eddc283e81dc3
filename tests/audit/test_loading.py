"""A wheel that holds its targets still fails if it would not load."""

import zipfile

import pytest

from manygpu.checks.audit import audit_wheel
from support import made_up
from support.command_line import manygpu
from support.made_up import bundle, fatbin, library
from support.made_up_packages import dll, for_arm, kpack, split_library, with_segments

LOAD, DYNAMIC, STACK = 1, 2, 0x6474E551
PLAIN = library(fatbin("sm_90", cuda=124))


@pytest.fixture
def audit(tmp_path):
    def run(files, name="demo-1.0-py3-none-manylinux_2_28_x86_64", targets=None):
        return audit_wheel(made_up.wheel(tmp_path, files).rename(tmp_path / f"{name}.whl"), targets)

    return run


def only_problem(result):
    (problem,) = result.problems
    return problem


def test_an_extension_may_need_its_framework_and_the_system(audit):
    needed = ["libtorch.so", "libc10.so", "libcudart.so.13", "libgomp.so.1", "libc.so.6"]
    files = {"demo/_C.cpython-312-x86_64-linux-gnu.so": library(fatbin("sm_90"), needed=needed)}
    result = audit(files, "demo-1.0+torch2.11.cu130-cp312-cp312-manylinux_2_28_x86_64", ["sm_90"])
    assert result.problems == []
    assert result.unchecked[0].startswith("libc10.so, libcudart.so.13, libtorch.so, which must")


def test_segments_that_a_repair_tool_broke(audit):
    broken = with_segments(library(), (LOAD, 6, 0, 0x800, 64), (STACK, 6, 0, 0, 0))
    assert "demo/tool cannot be loaded" in only_problem(audit({"demo/tool": broken}))


@pytest.mark.parametrize(
    ("address", "alignment", "fits"),
    [(0x10000, 0x10000, True), (0, 0x200000, True), (0x1000, 0x10000, False), (0, 0x4000, False)],
)
def test_a_library_for_arm_must_suit_large_pages(audit, address, alignment, fits):
    x86 = with_segments(
        library(), (LOAD, 5, 0, address, 64), (STACK, 6, 0, 0, 0), alignment=alignment
    )
    assert not audit({"a.so": x86}).problems
    problems = audit({"a.so": for_arm(x86)}, "demo-1.0-py3-none-manylinux_2_28_aarch64").problems
    assert ["max-page-size=65536" in each for each in problems] == ([] if fits else [True])


def test_an_executable_stack(audit):
    assert not audit({"a.so": with_segments(PLAIN, (STACK, 6, 0, 0, 0))}).problems
    assert "glibc 2.41" in only_problem(audit({"a.so": with_segments(PLAIN, (STACK, 7, 0, 0, 0))}))


HELPER = {"demo/lib/libhelp.so.1": library(soname="libhelp.so.1")}


def module(runpath, needed="libhelp.so.1"):
    return {"demo/_C.so": library(needed=[needed], runpath=runpath)}


@pytest.mark.parametrize("runpath", ["$ORIGIN/lib/libhelp.so.1", "/build/lib", "lib", None])
def test_a_library_that_the_search_path_does_not_reach(audit, runpath):
    assert "add the folder $ORIGIN/lib to its RPATH" in only_problem(
        audit(HELPER | module(runpath))
    )


def test_libraries_that_are_reached(audit):
    assert audit(HELPER | module("$ORIGIN/lib")).problems == []
    elsewhere = {"demo-1.0.data/data/lib/libhelp.so.1": library()}
    assert audit(elsewhere | module("$ORIGIN/../../..")).problems == []


@pytest.mark.parametrize("name", [b'"lib/libhelp.so.1"', b'f"libhel{end}"', b'("libhel" + end)'])
def test_a_library_that_python_opens_first_is_not_checked(audit, name):
    opener = {"demo/__init__.py": b"ctypes.CDLL(str(here / %s))" % name}
    result = audit(HELPER | module(None) | opener)
    assert result.problems == []
    assert "Python code opens demo/lib/libhelp.so.1" in result.unchecked[0]


def test_a_plugin_may_count_on_what_a_module_has_loaded(audit):
    lost = library(needed=["libhelp.so.1"])
    result = audit(HELPER | module("$ORIGIN/lib") | {"demo/plugins/libfast.so": lost})
    assert result.problems == []
    assert "has loaded libhelp.so.1 before demo/plugins/libfast.so" in result.unchecked[0]
    assert audit(HELPER | {"demo/plugins/libfast.so": lost}).problems
    assert audit(HELPER | module("$ORIGIN/lib") | {"demo/_other.so": lost}).problems


def test_python_that_opens_another_library_excuses_nothing(audit):
    opener = {"demo/__init__.py": b'ctypes.CDLL("libhel.so"), ctypes.CDLL(f"libother{end}")'}
    assert "does not reach" in only_problem(audit(HELPER | module(None) | opener))


def test_a_renamed_copy_of_a_runtime_leaves_its_usual_name_to_the_framework(audit):
    copy = {"demo.libs/libcudart.3eda8113.so.13": library(soname="libcudart.so.13")}
    result = audit(module(None, "libcudart.so.13") | copy)
    assert result.problems == []
    assert result.unchecked[0].startswith("libcudart.so.13, which must come from")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (module("$ORIGIN") | {"demo/libhelp.so.1.2": library(soname="libhelp.so.1")}, "no links"),
        (module(None, "/build/libhelp.so"), "path on the build machine"),
        (module("$ORIGIN/../demo.libs", "libhelp-1a2b3c4d.so.1"), "is not in the wheel"),
    ],
    ids=["a lost link", "a path", "a lost bundled library"],
)
def test_a_needed_name_that_no_file_has(audit, files, said):
    assert said in only_problem(audit(files))


@pytest.mark.parametrize(
    ("tag", "files", "said"),
    [
        ("any", {"a.so": PLAIN}, "for Linux on x86_64 alone"),
        ("manylinux_2_28_aarch64", {"a.so": PLAIN}, "has binaries for Linux on x86_64"),
        ("manylinux_2_28_x86_64", {"a.so": PLAIN, "b.so": for_arm(PLAIN)}, "aarch64 (b.so)"),
        ("win_amd64", {"a.so": PLAIN}, "tag is for Windows on x86_64"),
        ("musllinux_1_2_x86_64", {"a.so": library(needed=["libc.so.6"])}, "no libc.so.6"),
        ("any", {"x86_64/a.so": PLAIN, "aarch64/a.so": for_arm(PLAIN)}, None),
        ("any", {"launcher.exe": dll({})}, None),
        ("manylinux_2_28_x86_64", {"a.so": PLAIN, "a.dll": dll({})}, None),
        ("win_amd64", {"a.dll": dll({".nv_fatb": fatbin("sm_90")})}, None),
    ],
)
def test_the_platform_tag(audit, tag, files, said):
    result = audit(files, f"demo-1.0-py3-none-{tag}")
    assert said in only_problem(result) if said else result.problems == []


@pytest.mark.parametrize(
    ("tag", "suffixes", "passes"),
    [
        ("cp310-abi3", "cpython-310", False),
        ("cp312-cp312", "cpython-311", False),
        ("cp313-cp313t", "cpython-313", False),
        ("py3-none", "cpython-312", False),
        ("cp310-abi3", "abi3", True),
        ("cp312-cp312", "cpython-311 cpython-312", True),
        ("cp313-cp313t", "cpython-313t", True),
        ("cp312-none", "cpython-312", True),
    ],
)
def test_the_python_tag(audit, tag, suffixes, passes):
    names = (each if each == "abi3" else f"{each}-x86_64-linux-gnu" for each in suffixes.split())
    result = audit({f"demo/_C.{name}.so": PLAIN for name in names}, f"demo-1-{tag}-linux_x86_64")
    assert ["will not import demo/_C." in each for each in result.problems] == [True] * (not passes)


@pytest.mark.parametrize(
    ("modules", "passes"),
    [
        ("a:aarch64-linux-gnu", False),
        ("a:x86_64-linux-musl", False),
        ("a:darwin", False),
        ("a:x86_64-linux-gnu b:aarch64-linux-gnu", False),
        ("a:x86_64-linux-gnu a:aarch64-linux-gnu", True),
        ("a:x86_64-linux-gnu b:darwin", True),
    ],
)
def test_a_modules_suffix_names_its_platform(audit, modules, passes):
    files = {f"{each.replace(':', '.cpython-312-')}.so": PLAIN for each in modules.split()}
    problems = audit(files, "demo-1-cp312-cp312-manylinux_2_28_x86_64").problems
    assert ["is for another platform" in each for each in problems] == [True] * (not passes)


@pytest.mark.parametrize(
    ("tag", "name", "python", "passes"),
    [
        ("cp312-cp312", "_C.cpython-312-x86_64-linux-gnu.so", "3.10", False),
        ("cp310-abi3", "_C.abi3.so", "3.10", False),
        ("cp312-cp312", "_C.cpython-312-x86_64-linux-gnu.so", "3.12", True),
        ("py3-none", "libplugin310.so", "3.10", True),
    ],
)
def test_a_module_that_links_libpython(audit, tag, name, python, passes):
    module = library(fatbin("sm_90"), needed=[f"libpython{python}.so.1.0"])
    problems = audit({name: module}, f"demo-1-{tag}-linux_x86_64").problems
    assert [f"that of libpython{python}" in each for each in problems] == [True] * (not passes)


@pytest.mark.parametrize(
    ("release", "code", "said"),
    [
        ("demo-1+cu121", library(needed=["libcudart.so.13"]), "links libcudart.so.13"),
        ("demo_cu12-1", library(needed=["libcublas.so.11"]), "links libcublas.so.11"),
        ("demo-1+cu121", library(fatbin("sm_90", cuda=130)), "has code from CUDA 13"),
        ("demo-1+rocm6.4", library(needed=["libamdhip64.so.7"]), "promises ROCm 6"),
        ("demo-1+cpu", library(needed=["libcudart.so.12"]), "promises no GPU"),
        ("demo-1+cpu", library(needed=["libc10_cuda.so"]), "links libc10_cuda.so"),
        ("demo-1+cu124", library(needed=["libc10_hip.so"]), "links libc10_hip.so"),
        ("demo-1+cu124", library(needed=["libcufft.so.12"]), "links libcufft.so.12"),
        ("demo-1+cu124", library(needed=["libcufft.so.11", "libcurand.so.10"]), None),
        ("demo-1+cu130", library(needed=["libcusparse.so.12", "libtorch_cuda.so"]), None),
        ("demo-1+cpu", PLAIN, "promises no GPU, and demo/_C.so has code for NVIDIA GPUs"),
        ("demo-1+rocm6.2", PLAIN, "label rocm6.2 promises ROCm 6, and demo/_C.so has code for NV"),
        ("demo-1+cu121", library(bundle("gfx942")), "has code for AMD GPUs"),
        ("demo-1+cu121", library(fatbin("sm_90", cuda=124), needed=["libcudart.so.12"]), None),
        ("demo-1+rocm7.2", library(needed=["libamdhip64.so.7"]), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_toolkits_label(audit, release, code, said):
    result = audit({"demo/_C.so": code}, f"{release}-py3-none-linux_x86_64")
    assert said in only_problem(result) if said else result.problems == []


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.so", b"", "is empty"),
        ("a.so.1", b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ("a.cubin", b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ("a.so", b"libreal.so.1", "is not a library"),
    ],
)
def test_a_member_that_is_not_what_its_name_says(audit, name, data, said):
    assert f"{name} {said}" in only_problem(audit({name: data, "libc.so": b"GROUP ( libc.so.6 )"}))


@pytest.mark.parametrize("name", ["demo/weights.bin", "demo/lib.so"])
def test_a_bad_checksum(tmp_path, name):
    path = tmp_path / "demo-1.0-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(name, (PLAIN if name.endswith(".so") else b"") + bytes(100_000) + b"sound")
    assert manygpu("audit", path).status == 0
    path.write_bytes(path.read_bytes().replace(b"sound", b"wrong"))
    outcome = manygpu("audit", path)
    assert (outcome.status, f"{name} does not match its checksum" in outcome.out) == (1, True)


@pytest.mark.parametrize("targets", [None, ["sm_80", "sm_90"]])
@pytest.mark.parametrize("names", [("gemm.cubin", "attention.cubin"), ("_C_sm80.so", "_C_sm90.so")])
def test_files_hold_their_targets_together_only_with_the_same_kernels(audit, names, targets):
    def files(*kernels):
        units = zip(names, map(fatbin, ("sm_80", "sm_90"), kernels), strict=True)
        return {name: library(unit) if name.endswith(".so") else unit for name, unit in units}

    assert audit(files(["gemm"], ["gemm"]), targets=targets).problems == []
    problems = audit(files(["gemm"], ["attention"]), targets=targets).problems
    assert "no sm_90 code for 1 kernel (gemm)" in "".join(problems)


def test_libraries_that_share_no_gpu(audit):
    files = {"gemm.so": library(fatbin("sm_80")), "attention.so": PLAIN}
    assert "no GPU runs all of the wheel's libraries" in only_problem(audit(files))
    assert not audit(files | {"gemm.so": library(fatbin("sm_80 compute_80"))}).problems


def test_a_template_that_each_target_instantiates_in_its_own_way(audit):
    by_target = {"sm_80": ["_ZN3lib4scanILi800EEEvv"], "sm_90": ["_ZN3lib4scanILi900EEEvv"]}
    assert not audit({"a.so": library(fatbin(by_target))}, targets=list(by_target)).problems
    guarded = {"sm_80": ["_Z4scanIfEvv"], "sm_90": ["_Z4scanIfEvv", "_Z4scanI6__halfEvv"]}
    result = audit({"a.so": library(fatbin(guarded))}, targets=list(guarded))
    assert result.problems == []
    assert "without 1 template instance (_Z4scanI6__halfEvv) on sm_80" in result.unchecked[0]
    two_sources = library(fatbin("sm_80 sm_90"), fatbin("sm_90", guarded["sm_90"]))
    assert "no sm_80 code for 2 kernels" in only_problem(audit({"a.so": two_sources}))


def test_code_in_kpack_archives_is_audited(audit):
    files = {"lib/libgemm.so": split_library(), ".kpack/blas_lib_gfx942.kpack": kpack("gfx942")}
    assert not audit(files, targets=["gfx942"]).problems
    assert "no gfx950 code" in audit(files, targets=["gfx942", "gfx950"]).problems[0]


def test_a_folder_of_kernels_must_have_every_target(audit):
    files = {
        "librocblas.so": library(bundle("gfx90a gfx942")),
        "rocblas/library/TensileLibrary_lazy_gfx90a.dat": b"\x80",
    }
    assert not audit(files, targets=["gfx90a"]).problems
    assert "rocblas/library has no files for gfx942" in only_problem(audit(files))


def test_code_that_is_loaded_at_run_time_is_said_to_be_unchecked(tmp_path):
    wheel = made_up.wheel(tmp_path, {"jit.so": library(sections=[(".rodata", fatbin("sm_80"))])})
    assert "not checked: device code kept as data" in manygpu("audit", wheel).out


def test_a_windows_library_under_a_linux_modules_name_fails(audit):
    files = {"a.so": PLAIN, "demo/b.cpython-312-x86_64-linux-gnu.so": dll({})}
    result = audit(files, "demo-1.0-cp312-cp312-manylinux_2_28_x86_64")
    assert "named as a module for Linux, but it is made for Windows" in only_problem(result)

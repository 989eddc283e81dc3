"""However a project names its GPUs, the compiler gets the matrix's."""

import shlex

import pytest

from manygpu.builder.sandbox.inside.compiler import command, repeatable_names

SETTINGS = {
    "compilers": {role: [] for role in ("nvcc", "clang++", "hipcc", "g++")},
    "target_flags": ["OURS"],
    "probe_flags": ["PRETEND"],
    "oldest_standard": 17,
    **{name: [] for name in ("device_flags", "host_flags", "first_link_flags", "last_link_flags")},
}


def words(role, line, **settings):
    return " ".join(command(role, shlex.split(line), SETTINGS | settings))


@pytest.mark.parametrize(
    "theirs",
    [
        "-gencode arch=compute_70,code=sm_70",
        "-gencode=arch=compute_70,code=sm_70 '--generate-code=arch=compute_80,code=[sm_80]'",
        "-arch sm_70 -code sm_70",
        "-arch=native",
        "--gpu-architecture=all --gpu-code sm_70",
        "--threads 8 -t4 -t=0 --split-compile=0",
        "-ccbin /usr/bin/g++-9",
        "--options-file flags",
        "@flags",
    ],
)
def test_nvcc_loses_the_projects_targets_and_threads(theirs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flags").write_text("-gencode\n'arch=compute_70,code=sm_70'\n")
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-arch=sm_75 -DKEPT")
    assert words("nvcc", f"-O2 {theirs} -c a.cu") == "-O2 -c a.cu -DKEPT OURS"


@pytest.mark.parametrize(
    ("role", "line", "expected"),
    [
        ("nvcc", "-Xlinker -t -c a.cu", "-Xlinker -t -c a.cu OURS"),
        ("nvcc", "-cubin -arch=sm_52 a.cu", "-cubin a.cu OURS"),
        ("nvcc", "--run detect.cu", "--run detect.cu OURS PRETEND"),
        ("clang++", "-x hip --offload-arch=gfx906 -c a.cpp", "-x hip -c a.cpp OURS"),
        ("clang++", "-c a.cpp", "-c a.cpp"),
        ("hipcc", "--amdgpu-target=gfx906 -c a.cpp", "-O3 -c -x hip a.cpp -x none OURS"),
        ("g++", "-march=native -c a.cpp", "-march=x86-64-v3 -c a.cpp"),
    ],
)
def test_other_words_are_kept(role, line, expected):
    assert words(role, line) == expected


def test_a_file_for_one_gpu_keeps_its_target_if_the_matrix_has_several():
    line = "-ptx -arch=compute_80 a.cu"
    assert words("nvcc", line, target_flags=["ONE", "TWO"]) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-std=c++14", "-std=c++17"),
        ("--std=gnu++0x", "--std=gnu++17"),
        ("-std c++11", "-std c++17"),
        ("-Xcompiler=-std=c++1y,-fPIC", "-Xcompiler=-std=c++17,-fPIC"),
        ("-std=c++20", "-std=c++20"),
        ("-std=c11 c++11/a.c", "-std=c11 c++11/a.c"),
        ("-std=c++11 -o cmTC_1.o", "-std=c++11 -o cmTC_1.o"),
    ],
)
def test_a_standard_that_the_headers_would_refuse_is_raised(line, expected):
    assert words("g++", line) == expected
    assert words("g++", line, oldest_standard=0) == line


def test_a_link_whose_objects_are_in_a_file_of_options_gets_our_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "objects").write_text("a.o")
    (tmp_path / "a.o").touch()
    assert words("g++", "-shared @objects", first_link_flags=["OLD"]) == "OLD -shared a.o"


@pytest.fixture
def names(tmp_path):
    def options(line, folder="/work", version="13.4", build="first"):
        (tmp_path / build).mkdir(exist_ok=True)
        settings = {"folder": folder, "version": version, "state": tmp_path / build}
        return repeatable_names(shlex.split(line), settings)

    return options


def test_nvccs_names_depend_on_the_source_and_the_object_but_not_on_the_jobs_folder(names):
    seed, place = names("-c /work/a.cu -o /work/a.o")
    assert (seed.partition("=")[0], place) == ("--frandom-seed", "--objdir-as-tempdir")
    assert seed in names("-c /other/a.cu -o /other/a.o -O3", folder="/other", build="second")
    assert seed not in names("-c /work/b.cu -o /work/a.o") + names("-c /work/a.cu -o /work/b.o")


def test_two_objects_of_one_source_never_share_a_seed(names, tmp_path, monkeypatch):
    line = "-dc /work/a.cu -o a.o"
    seeds = [names(f"{line} {more}")[0] for more in ("", "-DN=1", "-DN=2", "-I other")]
    assert names(line)[0] == seeds[0]
    monkeypatch.chdir(tmp_path)
    assert len({*seeds, names(line)[0]}) == 5
    assert names(line, build="in another random folder")[0] == seeds[0]
    assert names(f"{line} -DN=2", build="in another order")[0] == seeds[2]


@pytest.mark.parametrize(
    ("options", "is_beside"),
    [
        ("", True),
        ("-o 'größe 1/a=b.o'", True),
        ("--output-file=b.o", True),
        ("--output-file=/dev/null", False),
        ("-o 64,64.o", False),
        ("-o 64,64/a.o", False),
        (f"-o {'a' * 250}.o", False),
        ("-odir first -o a.o", False),
        ("--output-directory=first", False),
    ],
)
def test_nvcc_keeps_its_files_beside_the_object_only_where_that_works(names, options, is_beside):
    assert ("--objdir-as-tempdir" in names(f"-c a.cu {options}")) == is_beside


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("-c a.cu b.cu", "13.4"),
        ("-c a.cu -o a.o --keep --frandom-seed=1", "13.4"),
        ("-c a.cu -o /dev/null", "12.8"),
    ],
)
def test_nvcc_gets_no_option_for_its_names_that_it_cannot_obey(names, line, version):
    assert names(line, version=version) == []

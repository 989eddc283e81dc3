"""What `manygpu init` writes, and what it leaves alone. Nothing here compiles."""

import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from manygpu.builder.matrix import load_matrix
from manygpu.starter.names import package_for_folder, package_named
from manygpu.starter.origin import requirement_for
from support.command_line import manygpu
from support.projects import CHECKOUT


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_text()
        for path in folder.rglob("*")
    }


def test_the_project_has_its_own_name_and_the_default_matrix(tmp_path):
    outcome = manygpu("init", tmp_path / "new" / "Fast Ops")
    folder = tmp_path / "new" / "Fast Ops"
    assert outcome.status == 0
    assert f"Next: cd '{folder}' && manygpu build" in outcome.out
    files = contents(folder)
    assert {".gitignore", ".github/workflows/build.yml", "python/fast_ops/cases.py"} <= set(files)
    assert 'name = "fast-ops"' in files["pyproject.toml"]
    assert not [name for name, text in files.items() if "my_kernels" in f"{name}{text}"]
    assert not [name for name, text in files.items() if "my-kernels" in f"{name}{text}"]
    matrix = load_matrix(folder)
    assert matrix.smoke == "fast_ops.cases"
    assert matrix.libraries == load_matrix(CHECKOUT).libraries


@pytest.mark.parametrize(
    ("folder", "package"),
    [
        ("my.kernels-2", "my_kernels_2"),
        ("3d", "kernels_3d"),
        ("class", "class_kernels"),
        ("json", "json_kernels"),
        ("manygpu", "manygpu_kernels"),
        ("Größe é", "grosse_e"),
        ("核", "kernels"),
        ('it\'s "$(fast)"', "its_fast"),
        ("dot-my_kernels", "dot_my_kernels"),
    ],
)
def test_any_folder_gives_a_package(tmp_path, folder, package):
    assert manygpu("init", tmp_path / folder).status == 0
    assert [path.name for path in (tmp_path / folder / "python").iterdir()] == [package]
    assert load_matrix(tmp_path / folder).smoke == f"{package}.cases"


@pytest.mark.toolchain
@pytest.mark.parametrize("folder", ['a"b', "a$b", "a;b", "a\\b"])
def test_a_path_that_cmake_cannot_use_is_named_by_init_and_build(tmp_path, monkeypatch, folder):
    assert "rename or move the folder" in " ".join(manygpu("init", tmp_path / folder).out.split())
    monkeypatch.chdir(tmp_path / folder)
    outcome = manygpu("build")
    assert outcome.status == 2
    assert f"the path has {folder[1]!r}" in outcome.err


@settings(derandomize=True, database=None)
@given(st.text(max_size=80))
def test_a_name_from_a_folder_could_have_been_chosen(folder):
    package = package_for_folder(folder)
    assert package.isidentifier()
    assert package_named(package) == package


def test_a_chosen_name_wins(tmp_path):
    assert manygpu("init", tmp_path, "--name", "Row-Ops").status == 0
    assert (tmp_path / "python/row_ops/__init__.py").is_file()


@pytest.mark.parametrize("name", ["", "3d", "a b", "é", "a_", "../up", "lambda", "numpy", "x" * 49])
def test_a_bad_name_is_refused(tmp_path, name):
    outcome = manygpu("init", tmp_path / "new", f"--name={name}")
    assert outcome.status == 2
    assert repr(name) in outcome.err
    assert contents(tmp_path) == {}


def test_a_fresh_repository_keeps_its_files(tmp_path, monkeypatch):
    own = {"README.md": "mine", ".gitignore": "mine", "src/other.cu": "mine"}
    folder = tmp_path / "here"
    (folder / "src").mkdir(parents=True)
    for name, text in own.items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    outcome = manygpu("init", ".")
    assert outcome.status == 0
    assert "Kept your own README.md" in outcome.out
    assert "Next: manygpu build" in outcome.out
    assert own.items() <= contents(folder).items()
    assert load_matrix(folder).smoke == "here.cases"


@pytest.mark.parametrize("obstacle", ["pyproject.toml", "noxfile.py", "src", "python"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_clash_writes_nothing(tmp_path, obstacle, is_link):
    if is_link:
        (tmp_path / obstacle).symlink_to("nowhere")
    else:
        (tmp_path / obstacle).write_text("mine")
    before = contents(tmp_path)
    outcome = manygpu("init", tmp_path)
    assert outcome.status == 2
    assert obstacle in outcome.err
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    real_open = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        file = real_open(path, mode, *arguments, **options)
        if mode == "x" and path.name == "row_sum.cu":
            file.close()
            return real_open(Path("/dev/full"), "w")
        return file

    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    outcome = manygpu("init", tmp_path / "a" / "b")
    assert outcome.status == 3
    assert "No space left" in outcome.err
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("record", "ending"),
    [
        (None, " @ file:///PATH/TO/MANYGPU.whl"),  # never the bare name, which is not ours
        ({"url": "file:///a%20b/m.whl", "archive_info": {}}, " @ file:///a%20b/m.whl"),
        ({"url": 'file:///a "b\\/m.whl'}, " @ file:///a%20%22b%5C/m.whl"),
        (
            {
                "url": "https://example.org/m.git",
                "vcs_info": {"vcs": "git", "commit_id": "12ab"},
                "subdirectory": "tool",
            },
            " @ git+https://example.org/m.git@12ab#subdirectory=tool",
        ),
    ],
)
def test_the_project_asks_for_the_manygpu_that_wrote_it(record, ending):
    requirement = requirement_for(record)
    assert requirement == f"manygpu[build]{ending}"
    assert Requirement(requirement).name == "manygpu"


@pytest.mark.parametrize(
    ("machine", "report"),
    [("x86_64", "dist/report.json"), ("aarch64", "dist/report-aarch64.json")],
)
def test_its_smoke_session_records_in_this_processors_report(
    tmp_path, monkeypatch, machine, report
):
    assert manygpu("init", tmp_path / "demo").status == 0
    monkeypatch.chdir(tmp_path / "demo")
    nox = Mock()
    nox.session = lambda function=None, **_: function or (lambda each: each)
    nox.project.load_toml.return_value = {
        "build-system": {"requires": ["manygpu"]},
        "project": {"name": "demo", "version": "1"},
    }
    monkeypatch.setitem(sys.modules, "nox", nox)
    monkeypatch.setattr("platform.machine", lambda: machine)
    smoke, session = runpy.run_path("noxfile.py")["smoke"], Mock(posargs=[])
    session.error.side_effect = LookupError
    with pytest.raises(LookupError):
        smoke(session)
    assert ("--archs aarch64" in session.error.call_args.args[0]) == (machine == "aarch64")
    Path("dist").mkdir()
    Path(report).touch()
    smoke(session)
    session.run.assert_called_once_with("manygpu", "smoke", "--record", report)

import subprocess

import pytest

from manygpu.builder.sources import project_files

KEPT = ["pyproject.toml", "src/build/a b.cu", "src/ü.h"]
LITTER = ["build/x.o", "dist/x.whl", ".nox/a/b", "src/__pycache__/x.pyc"]


def files_of(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [str(path) for path in project_files(folder)]


def test_without_git_outputs_and_environments_are_left_out(tmp_path):
    (tmp_path / "loop").symlink_to(".")
    assert files_of(tmp_path, [*KEPT, *LITTER, ".git/HEAD", "env/pyvenv.cfg"]) == KEPT


@pytest.mark.parametrize("project", [".", "nested/project"])
def test_with_git_ignored_and_deleted_files_are_left_out(tmp_path, project):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".git/info/exclude").write_text("*.log\n")
    folder = tmp_path / project
    files_of(folder, ["gone.h"])
    subprocess.run(["git", "add", "gone.h"], cwd=folder, check=True)
    (folder / "gone.h").unlink()
    assert files_of(folder, [*KEPT, *LITTER, "notes.log"]) == KEPT


def test_a_project_that_an_outer_work_tree_ignores_is_still_found(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("*\n")
    assert files_of(tmp_path / "project", KEPT) == KEPT

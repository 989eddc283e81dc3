"""The changes that docs/your-project.md shows, made to an ordinary CUDA project."""

import re

from support.projects import CHECKOUT, Project

PAGE = (CHECKOUT / "docs" / "your-project.md").read_text()
SECTION = PAGE.partition("## An existing project")[2].partition("\n## ")[0]
CASES = """
from types import SimpleNamespace
import numpy as np
import scaling

def run(place):
    values = np.linspace(0.1, 3.5, 300, dtype=np.float32)
    x = place.upload(values)
    scaling.scale(x, 2.5)
    expected = values * 2.5 + np.tile([0.25, 0.75], 150)
    np.testing.assert_allclose(place.download(x), expected, rtol=1e-6)

def cases():
    yield SimpleNamespace(name="scale", size="small", requires=(), run=run)
"""


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", SECTION, re.DOTALL))


def apply_diff(folder, diff):
    for name, body in re.findall(r"^--- (.+)\n((?:(?!--- ).*\n)+)", diff, re.MULTILINE):
        text = (folder / name).read_text()
        for hunk in body.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
            assert text.count(old) == 1
            text = text.replace(old, new)
        (folder / name).write_text(text)


def adopted_project(folder):
    project = Project.copy_of(CHECKOUT / "tests" / "starter" / "ordinary", folder)
    apply_diff(folder, blocks("diff"))
    with (folder / "pyproject.toml").open("a") as settings:
        settings.write(f'\n{blocks("toml")}smoke = "scaling.cases"\n')
    (folder / "src/scaling/cases.py").write_text(CASES)
    return project

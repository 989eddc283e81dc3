import pytest

from support.clean_install import CleanInstall
from support.projects import CHECKOUT, Project


@pytest.fixture(scope="session")
def own_wheel():
    if not (CHECKOUT / "dist" / "report.json").exists():
        pytest.skip("dist/ has no report; `nox -s tests` builds one")
    return Project(CHECKOUT).wheel()


@pytest.fixture(scope="session")
def tool(own_wheel, tmp_path_factory):
    requirements = [f"manygpu[build] @ {own_wheel.as_uri()}", "validate-pyproject"]
    return CleanInstall.of(tmp_path_factory.mktemp("tool") / "a venv", *requirements)

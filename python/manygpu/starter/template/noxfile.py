"""The project's jobs: `nox -s build`, and `nox -s smoke` on a machine with a GPU."""

import platform
from pathlib import Path
from urllib.parse import unquote

import nox

nox.needs_version = ">=2025.5.1"
nox.options.sessions = ["build"]

PYPROJECT = nox.project.load_toml("pyproject.toml")


@nox.session(reuse_venv=True)
def build(session: nox.Session) -> None:
    """Build every target into an audited, smoked wheel. Arguments go to `manygpu build`."""
    install_manygpu(session)
    session.run("manygpu", "build", *session.posargs)


@nox.session
def smoke(session: nox.Session) -> None:
    """Run the wheel in dist/ on this machine's GPUs, and add the evidence to its report."""
    report, build = "dist/report.json", "`nox -s build`"
    if platform.machine() == "aarch64":
        report, build = "dist/report-aarch64.json", "`nox -s build -- --archs aarch64` on x86-64"
    if not Path(report).exists():
        session.error(f"dist/ has no wheel of the whole matrix; run {build} first")
    install_manygpu(session)
    # With `==`, pip would prefer a partial wheel, such as 0.1.0+rocm.
    wheel = "{name}==={version}".format(**PYPROJECT["project"])
    session.install("--find-links=dist", "--no-index", "--no-deps", wheel)
    session.install(wheel)  # its dependencies
    session.run("manygpu", "smoke", "--record", report, *session.posargs)


def install_manygpu(session: nox.Session) -> None:
    """From where pyproject.toml says."""
    requires = PYPROJECT["build-system"]["requires"]
    requirement = next(text for text in requires if text.startswith("manygpu"))
    path = unquote(requirement.partition("@ file://")[2])
    if path and not Path(path).exists():
        session.error(f"there is no {path} here; name another manygpu in pyproject.toml")
    session.install(requirement)

"""Runs the tests of each emulated target in a pytest of their own, and replays its reports.

A GPU library binds to one runtime and remembers what that said of its device, so a process can
host one emulated target, and no real AMD GPU beside it.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

_FOLDER_VARIABLE = "MANYGPU_TEST_EMULATED_RUN"
# Taken out of the environment, so that a pytest which a test starts is not mistaken for a child.
_folder = os.environ.pop(_FOLDER_VARIABLE, None)


def is_child():
    return _folder is not None


def plugin(config):
    return _Child(config, Path(_folder)) if is_child() else _Parent()


def _emulated_site(item):
    site = item.callspec.params.get("place") if hasattr(item, "callspec") else None
    return site if getattr(site, "emulated", False) else None


class _Child:
    def __init__(self, config, folder):
        self._config, self._folder = config, folder

    def pytest_collection_modifyitems(self, items):
        wanted = set(json.loads((self._folder / "tests").read_text()))
        items[:] = [item for item in items if item.nodeid in wanted]

    def pytest_runtest_logreport(self, report):
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with (self._folder / "reports").open("ab") as file:
            pickle.dump(data, file)


class _Parent:
    def __init__(self):
        self._runs = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item, nextitem):
        if (site := _emulated_site(item)) is None:
            return None
        if site not in self._runs:
            items = [each for each in item.session.items if _emulated_site(each) == site]
            self._runs[site] = _run_child(item.config, items)
        reports, output = self._runs[site]
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in _completed(item, reports[item.nodeid], output):
            item.ihook.pytest_runtest_logreport(report=report)
        # The test before this one left standing whatever fixtures it shares with this one.
        item.session._setupstate.teardown_exact(nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _run_child(config, items):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tests").write_text(json.dumps([item.nodeid for item in items]))
        (folder / "reports").touch()
        options = ["-q", "-m", "", "-p", "no:cacheprovider", f"--rootdir={config.rootpath}"]
        options += ["-c", config.inipath] if config.inipath else []
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *options, *sorted({item.path for item in items})],
            cwd=config.invocation_params.dir,
            env={**os.environ, _FOLDER_VARIABLE: name},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        reports = defaultdict(list)
        with (folder / "reports").open("rb") as file:
            while file.peek(1):
                data = pickle.load(file)
                report = config.hook.pytest_report_from_serializable(config=config, data=data)
                reports[report.nodeid].append(report)
    return reports, f"The emulator's process ended with {done.returncode}:\n{done.stdout[:4000]}"


def _completed(item, reports, output):
    """A test that the child never finished has failed."""
    if reports and reports[-1].when == "teardown":
        return reports
    return [pytest.TestReport(item.nodeid, item.location, {}, "failed", output, "call")]

"""What the index takes and refuses, and what adding to it may change."""

import hashlib
import json
import os
import re
import shutil
from html import unescape
from itertools import count
from urllib.parse import unquote

import pytest

from manygpu.records.report import editing_report
from support import made_up
from support.command_line import manygpu
from support.projects import own_report
from support.proven_wheels import for_torch, proven_wheel, report_of


def listed(site):
    """The wheels of each channel. Every link must lead to a whole file."""
    channels = {}
    for page in site.out.rglob("*index.html"):
        for link in re.findall(r'<a href="([^"]+)"', page.read_text()):
            path, _, digest = unescape(link).partition("#sha256=")
            file = page.parent / unquote(path) / ("index.html" if path.endswith("/") else "")
            assert file.is_file(), link
            if digest:
                assert hashlib.sha256(file.read_bytes()).hexdigest() == digest
                assert file.with_suffix(".whl.metadata").is_file()
                channels.setdefault(page.parts[-3], set()).add(file.name.split("-")[1])
    return channels


def first_target(site):
    [entry] = site.out.glob("*/*.whl.json")
    row = json.loads(entry.read_text())["targets"][0]
    return row["evidence"], row["launched"], row["failed"]


def test_each_wheel_is_in_the_channels_that_it_fits(site):
    for toolkit, torch in [("cu130", "2.9"), ("cu130", "2.11stable"), ("cu130", "2.14")]:
        for_torch(site.dist, toolkit, torch)
    for_torch(site.dist, "rocm7.2", "2.14")
    proven_wheel(site.dist, "2.0+cu128torch2.9", cuda=128)  # it does not require its torch
    proven_wheel(site.dist, "3.0+g1cu200.cu128.hopper", cuda=128)
    assert "Added 6 wheels" in site.publish().out
    old, stable, new = "1.0+cu130torch2.9", "1.0+cu130torch2.11stable", "1.0+cu130torch2.14"
    assert listed(site) == {
        "cu130": {old, stable, new},
        "cu130-torch2.9": {old},
        "cu130-torch2.11": {stable},
        "cu130-torch2.14": {stable, new},
        "rocm7.2": {"1.0+rocm7.2torch2.14"},
        "rocm7.2-torch2.14": {"1.0+rocm7.2torch2.14"},
        "cu128": {"3.0+g1cu200.cu128.hopper"},
        "cu128-torch2.9": {"2.0+cu128torch2.9", "3.0+g1cu200.cu128.hopper"},
    }


def test_a_wheel_that_names_no_toolkit_is_in_each_channel_of_its_vendors(site):
    for version, targets in {"4": "sm_80 gfx942", "5": "sm_80", "6": "gfx942", "7": ""}.items():
        proven_wheel(site.dist, version, targets)
    for_torch(site.dist, "cu130", "2.11")
    proven_wheel(site.dist, "1.0+rocm7.2", "gfx942")
    site.publish()
    assert listed(site) == {
        "all": {"4"},
        "cuda": {"4", "5"},
        "rocm": {"4", "6"},
        "cpu": {"7"},
        "cu130": {"4", "5", "1.0+cu130torch2.11"},
        "cu130-torch2.11": {"4", "5", "1.0+cu130torch2.11"},
        "rocm7.2": {"4", "6", "1.0+rocm7.2"},
    }


@pytest.mark.parametrize(
    "local",
    [
        "torch2.11.0.cu130torch2.11",
        "cu134.cu130torch2.11",
        "cu134torch2.9.cu130torch2.11",
        "cu130torch2.11.cu134",
        "cu130torch2.11.13x",
    ],
)
def test_a_projects_own_label_or_a_librarys_name_does_not_choose_the_channel(site, local):
    proven_wheel(site.dist, f"1.0+{local}", metadata=["Requires-Dist: torch==2.11.*"])
    site.publish()
    assert listed(site).keys() == {"cu130", "cu130-torch2.11"}


def lacks_a_kernel(dist):
    code = made_up.fatbin({"sm_80": ["scale", "shift"], "sm_90a": ["scale"]})
    proven_wheel(dist, files={"demo/_gpu.so": made_up.library(code)})


def has_another_builds_report(dist):
    report = report_of(proven_wheel(dist)).read_text()
    report_of(proven_wheel(dist, files={"demo/new.py": b""})).write_text(report)


def has_a_renamed_report(dist):
    report_of(proven_wheel(dist, "2.0+cu130")).replace(report_of(proven_wheel(dist)))


def has_a_report_of_other_code(dist):
    with editing_report(report_of(proven_wheel(dist))) as report:
        report.document["libraries"][0]["sha256"] = "0" * 64


def was_renamed(dist):
    proven_wheel(dist, files={"demo-1.0+cu130.dist-info/METADATA": b"Name: demo\nVersion: 2\n"})


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (lacks_a_kernel, 1, "it fails the audit"),
        (lambda dist: proven_wheel(dist, target="sm_120"), 1, "no kernel for sm_120"),
        (lambda dist: proven_wheel(dist, failed="gpu"), 1, "its test failed for sm_80"),
        (lambda dist: proven_wheel(dist, "1+rocm7.2"), 1, "has code for NVIDIA GPUs"),
        (has_another_builds_report, 2, "another wheel's report"),
        (has_a_renamed_report, 2, "another wheel's report"),
        (has_a_report_of_other_code, 2, "another wheel's report"),
        (lambda dist: proven_wheel(dist, evidence="ran", launched=3), 2, "more kernels ran"),
        (lambda dist: proven_wheel(dist, target=80), 2, "is not a report"),
        (lambda dist: report_of(proven_wheel(dist)).unlink(), 2, "it has no report"),
        (lambda dist: report_of(proven_wheel(dist)).write_text("{"), 2, "is not a report"),
        (was_renamed, 2, "METADATA is that of demo 2"),
        (lambda dist: proven_wheel(dist, metadata=['Requires-Python: "><b>']), 2, "not valid"),
        (lambda dist: proven_wheel(dist, tags='py3-none-"><b>'), 2, "not that of a wheel"),
    ],
)
def test_one_bad_wheel_stops_them_all(site, make, status, words):
    proven_wheel(site.dist, name="sound")
    make(site.dist)
    outcome = site.run()
    assert (outcome.status, site.out.exists()) == (status, False)
    assert words in " ".join((outcome.out + outcome.err).split())
    assert max(map(len, outcome.out.splitlines()), default=0) <= 100


def test_adding_keeps_the_old_wheels_and_changes_only_pages(site):
    proven_wheel(site.dist)
    site.publish()
    before = site.files()
    shutil.rmtree(site.dist)
    proven_wheel(site.dist, "2.0+cu130")
    proven_wheel(site.dist / "outdated", "3.0+cu130")
    site.publish()
    assert listed(site) == {"cu130": {"1.0+cu130", "2.0+cu130"}}
    changed = {path for path, data in before.items() if site.files()[path] != data}
    assert changed == {"index.html", "cu130/demo/index.html"}


def test_a_second_run_writes_nothing(site):
    proven_wheel(site.dist)
    site.publish()
    before = {path: path.stat().st_ino for path in site.out.rglob("[!.]*")}
    assert "Added 0 wheels" in site.publish().out
    assert {path: path.stat().st_ino for path in site.out.rglob("[!.]*")} == before


@pytest.mark.parametrize(
    ("is_listed", "name", "version"),
    [(True, "my_demo", "1.0"), (False, "my_demo", "1.0"), (True, "My.Demo", "1.0.0")],
)
def test_a_published_name_never_gets_other_contents(site, is_listed, name, version):
    wheel = proven_wheel(site.dist, name="my_demo")
    site.publish()
    if not is_listed:
        (site.out / "cu130" / f"{wheel.name}.json").unlink()
    before = site.files()
    proven_wheel(site.dist, f"{version}+cu130", name=name, files={"demo/new.py": b""})
    outcome = site.run()
    assert (outcome.status, site.files()) == (2, before)
    assert "give the new build a new version" in " ".join(outcome.out.split())


def test_a_damaged_copy_in_the_index_is_restored(site):
    wheel = proven_wheel(site.dist)
    site.publish()
    before = site.files()
    (site.out / "cu130" / wheel.name).write_bytes(wheel.read_bytes()[:100])
    site.publish()
    assert site.files() == before


def test_a_wheel_whose_entry_is_deleted_leaves_every_page(site):
    proven_wheel(site.dist)
    assert manygpu("index", site.dist, site.out / "nightly").status == 0
    withdrawn = [proven_wheel(site.dist, name="other"), for_torch(site.dist, "rocm7.2", "2.11")]
    site.publish()
    for wheel in withdrawn:
        for path in [wheel, *site.out.glob(f"*/{wheel.name}*")]:
            path.unlink()
    site.publish()
    pages = {"index.html", "cu130/index.html", "cu130/demo/index.html"}
    nested = {f"nightly/{path}" for path in pages}
    assert {path for path in site.files() if path.endswith(".html")} == pages | nested


def test_the_entries_are_enough_to_add_to_an_index_that_is_elsewhere(site):
    old = proven_wheel(site.dist)
    site.publish()
    for path in [*site.dist.iterdir(), *site.out.rglob("*")]:
        if path.is_file() and not path.name.endswith(".whl.json"):
            path.unlink()
    proven_wheel(site.dist, "2.0+cu130")
    site.publish()
    assert old.name in (site.out / "cu130/demo/index.html").read_text()


def test_a_run_that_stops_at_any_write_leaves_the_index_whole(site, monkeypatch):
    proven_wheel(site.dist)
    site.publish()
    first = shutil.copytree(site.out, site.folder / "first")
    proven_wheel(site.dist, "2.0+cu130")
    for_torch(site.dist, "rocm7.2", "2.11", name="other")
    site.publish()
    complete = site.files()
    for writes in count():
        shutil.rmtree(site.out)
        shutil.copytree(first, site.out)
        left = iter(range(writes))

        def sync(_, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", sync)
            status = site.run().status
        assert "1.0+cu130" in listed(site)["cu130"]
        if status == 0:
            break
        assert status == 130
        (site.out / ".manygpu.part").write_bytes(b"what a kill would leave")
        site.publish()
        assert site.files() == complete
    assert writes == 12  # each wheel's three files, and six pages


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([{"evidence": "ran", "launched": 2}, {}], ("ran", 2, None)),
        ([{"evidence": "ran", "launched": 2}, {"failed": "gpu"}], ("inspected", 0, "gpu")),
        ([{"failed": "gpu"}, {}], ("inspected", 0, "gpu")),
        ([{"failed": "emulator"}, {"evidence": "ran", "launched": 1}], ("ran", 1, None)),
    ],
)
@pytest.mark.parametrize("has_wheel", [True, False])
def test_a_later_report_updates_a_published_wheels_evidence(site, reports, expected, has_wheel):
    proven_wheel(site.dist)
    site.publish()
    for facts in reports:
        wheel = proven_wheel(site.dist, **facts)
        if not has_wheel:
            wheel.unlink()
        site.publish()
    assert first_target(site) == expected


@pytest.mark.parametrize(("tester", "level"), [("gpu", "ran"), ("emulator", "emulated")])
def test_an_old_pass_that_is_still_in_the_folder_does_not_hide_a_failure(site, tester, level):
    wheel = proven_wheel(site.dist, evidence=level)
    site.publish()
    proven_wheel(site.folder / "tested", failed=tester)
    assert manygpu("index", site.folder / "tested", site.out).status == 0
    assert "stays marked as failed for sm_80" in " ".join(site.publish().err.split())
    assert first_target(site) == ("inspected", 0, tester)
    (site.out / "cu130" / f"{wheel.name}.json").unlink()
    site.publish()
    assert first_target(site) == (level, 0, None)


def built_from(sources, wheel):
    with editing_report(report_of(wheel)) as report:
        report.document["sources"] = sources


def test_several_folders_give_one_wheel_and_all_its_reports(site):
    folders = [site.folder / name for name in ("built", "tested", "twin")]
    built_from("same", proven_wheel(folders[0]))
    built_from("same", tested := proven_wheel(folders[1], evidence="ran", launched=1))
    tested.unlink()
    twin = proven_wheel(folders[2], files={"demo/new.py": b""}, evidence="ran", launched=2)
    built_from("same", twin)
    for order in (folders, folders[::-1]):
        outcome = manygpu("index", *order, site.out)
        assert (outcome.status, first_target(site)) == (0, ("ran", 1, None))
        assert f"Leaving out {folders[2]}" in outcome.err


@pytest.mark.parametrize(("sources", "targets"), [("edited", "sm_80"), ("same", "sm_90a")])
def test_two_different_builds_of_one_name_are_refused(site, sources, targets):
    built_from("same", proven_wheel(site.dist, targets="sm_80"))
    second = site.folder / "second"
    built_from(sources, proven_wheel(second, targets=targets, files={"demo/new.py": b""}))
    outcome = manygpu("index", site.dist, second, site.out)
    assert (outcome.status, site.out.exists()) == (2, False)
    assert "other sources, settings or targets" in " ".join(outcome.out.split())


def test_someone_elses_page_is_not_replaced(site):
    proven_wheel(site.dist)
    made_up.write(site.out / "index.html", b"my home page")
    outcome = site.run()
    assert (outcome.status, site.files()["index.html"]) == (2, b"my home page")
    assert not (site.out / "cu130").exists()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda site: shutil.rmtree(site.dist), "is not a folder"),
        (lambda site: next(site.dist.glob("*.whl")).unlink(), "there is no wheel in"),
        (lambda site: site.out.touch(), "is a file"),
        (lambda site: proven_wheel(site.out, "2.0+cu130"), "name the index's folder last"),
        (lambda site: made_up.write(site.out / "cpu/a.whl.json", b"[]"), "a.whl.json is damaged"),
    ],
)
def test_bad_folders_are_named(site, spoil, words):
    proven_wheel(site.dist)
    spoil(site)
    outcome = site.run()
    assert (outcome.status, words in outcome.err) == (2, True)


@pytest.mark.toolchain
def test_our_own_wheel_is_published_with_its_evidence(site):
    report = own_report()
    document = json.loads(report.read_text())
    site.dist.mkdir()
    for name in (report.name, document["wheel"]["name"]):
        shutil.copy(report.with_name(name), site.dist)
    site.publish()
    entry = json.loads((site.out / "all" / f"{document['wheel']['name']}.json").read_text())
    published, built = (
        {(row["library"], row["target"], row["evidence"]) for row in each["targets"]}
        for each in (entry, document)
    )
    assert published == built

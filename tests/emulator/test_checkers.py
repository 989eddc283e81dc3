"""The planted faults of programs/bugs.hip, and what `manygpu emulate` says of each."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.toolchain

SOURCE = (Path(__file__).with_name("programs") / "bugs.hip").read_text().splitlines()
FULL = [pytest.param(target, marks=pytest.mark.full) for target in ("gfx1100", "gfx1201")]


@pytest.fixture(params=["gfx942", *FULL])
def run(request, program, emulate_command):
    path = program("bugs", request.param)
    return lambda *cases, options=(): emulate_command(request.param, *options, path, *cases)


def marked(place):
    """The comment on the line that a finding gives."""
    file, _, line = place.rpartition(":")
    assert Path(file).name == "bugs.hip"
    return SOURCE[int(line) - 1].partition("// ")[2]


def only_finding(outcome, kind):
    (finding,) = outcome.json["findings"]
    assert (outcome.status, finding["kind"]) == (1, kind)
    return finding


def test_the_repaired_kernels_have_no_finding(run):
    outcome = run("repaired")
    assert (outcome.status, outcome.json["findings"], len(outcome.json["kernels"])) == (0, [], 10)


def test_an_overrun_gives_the_line_the_thread_and_the_allocation(run):
    outcome = run("overrun")
    finding = only_finding(outcome, "out-of-bounds")
    site, allocation = finding["site"], finding["allocation"]
    assert (finding["kernel"], marked(site["source"])) == ("store(int*)", "store")
    assert (finding["block"], site["thread"]) == ([1, 0, 0], [36, 0, 0])
    assert (allocation["size"], allocation["offset"]) == (400, 400)
    assert marked(allocation["allocated_at"]) == "allocate"
    for text in (site["source"], "(36, 0, 0) of block (1, 0, 0)", allocation["allocated_at"]):
        assert text in outcome.err


@pytest.mark.parametrize(("case", "offset"), [("far-overrun", 2e6), ("registered-overrun", 400)])
def test_other_overruns_give_their_allocation(run, case, offset):
    allocation = only_finding(run(case), "out-of-bounds")["allocation"]
    assert (marked(allocation["allocated_at"]), allocation["offset"]) == ("allocate", offset)


def test_a_fault_inside_a_header_gives_the_line_that_called_it(run):
    finding = only_finding(run("underrun"), "out-of-bounds")
    assert (marked(finding["site"]["source"]), finding["allocation"]["offset"]) == ("count", -4)


def test_a_use_after_free_is_seen_though_more_was_allocated(run):
    finding = only_finding(run("after-free"), "use-after-free")
    assert marked(finding["allocation"]["freed_at"]) == "free"


@pytest.mark.parametrize(
    ("case", "lines"),
    [
        ("read-after-write", {"fill", "take"}),
        ("write-after-read", {"first use", "refill"}),
        ("atomic-after-write", {"clear", "tally"}),
        ("count-after-write", {"empty", "take a place"}),
        ("read-after-count", {"enter", "look up"}),
    ],
)
def test_a_race_on_lds_names_both_sides(run, case, lines):
    outcome = run(case)
    assert (outcome.status, outcome.json["program_exit_status"]) == (1, 0)
    for finding in outcome.json["findings"]:
        sides = finding["site"], finding["other"]
        assert (finding["kind"], {marked(side["source"]) for side in sides}) == ("lds-race", lines)
        assert sides[0]["wave"] != sides[1]["wave"]


def test_two_writes_race_if_the_byte_is_read_and_an_unrolled_line_counts_once(run):
    finding = only_finding(run("write-after-write"), "lds-race")
    assert [marked(finding[side]["source"]) for side in ("site", "other")] == ["discard"] * 2


def test_a_result_used_before_its_wait(run):
    finding = only_finding(run("early-use"), "missing-wait")
    assert [marked(finding[side]["source"]) for side in ("site", "other")] == ["use", "loads"]


@pytest.mark.parametrize(
    ("off", "left"), [("lds-race", "missing-wait"), ("missing-wait", "lds-race")]
)
def test_each_checker_can_be_turned_off(run, off, left):
    outcome = run("read-after-write", "early-use", options=["--no-check", off])
    assert {finding["kind"] for finding in outcome.json["findings"]} == {left}


def test_a_failed_launch_gives_its_line_however_the_process_ends(run):
    finding = only_finding(run("unheard-refusal", "quick-exit"), "bad-launch")
    assert marked(finding["launched_at"]) == "launch"


def test_blocks_that_all_wait_share_one_limit(run):
    outcome = run("spinning-blocks", options=["--instruction-limit=100000"])
    assert only_finding(outcome, "endless-loop")["block"][0] > 0


@pytest.mark.parametrize(
    ("case", "status", "kind", "text"),
    [
        ("host-pointer", 1, "out-of-bounds", "no allocation is there"),
        ("after-free-async", 1, "use-after-free", "after it was freed"),
        ("after-free-in-a-graph", 1, "use-after-free", "after it was freed"),
        ("misaligned", 1, "fault", "an atomic is misaligned"),
        ("freed-twice", 1, "use-after-free", "400 bytes is freed twice"),
        ("destroyed-stream", 1, "bad-launch", "hipErrorInvalidHandle"),
        ("waiting-callback", 1, "deadlock", "a host function waits for the GPU"),
        ("assert", 1, "trap", "value == 1"),
        ("spin", 1, "endless-loop", "an endless loop"),
        ("unheard-refusal", 1, "bad-launch", "2048 x 1 x 1 threads is past the limit"),
        ("unknown-instruction", 3, "unsupported", "v_cubeid_f32"),
        ("unknown-call", 3, "unsupported", "hipIpcCloseMemHandle"),
    ],
)
def test_a_program_that_ignores_errors_does_not_pass(run, case, status, kind, text):
    outcome = run(case, options=["--instruction-limit=100000"])
    assert (outcome.status, outcome.json["program_exit_status"]) == (status, 0)
    assert [finding["kind"] for finding in outcome.json["findings"]] == [kind]
    assert text in " ".join(outcome.err.split())

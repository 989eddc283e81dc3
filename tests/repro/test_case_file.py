from pathlib import Path

import pytest

from manygpu.arch import Target
from manygpu.errors import CannotRunError
from manygpu.repro.case import find_case, read_case
from manygpu.repro.inside.source import _check_instructions
from manygpu.repro.trial import Outcome, Trial
from support.command_line import manygpu


def test_a_case_of_schema_1_opens():
    case = read_case(Path(__file__).with_name("frozen-source"))
    assert (case.title, case.source, case.fix) == ("A frozen source case", "bug.hip", "bug.hip")
    assert (case.flags, case.compile_error) == (("-ffast-math",), "needs target feature")
    assert list(map(str, case.targets)) == ["gfx1100", "gfx942:xnack-"]
    assert [each.image for each in case.toolchains] == [None, "rocm/dev-ubuntu-22.04:6.3"]
    assert case.reported == "rocm-6.3"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schema": 2}, "its schema is 2"),
        ({"schema": "true"}, "its schema is True"),
        ({"sorce": '"bug.hip"'}, "unknown key 'sorce'"),
        ({"title": None}, "no title"),
        ({"title": '"two\\nlines"'}, "one line"),
        ({"title": '"unclosed'}, "not valid TOML"),
        ({"source": None}, "either a source or a wheel"),
        ({"source": '"gone.hip"'}, "not in the folder"),
        ({"source": '"../case/bug.hip"'}, "plain name"),
        ({"source": '"-o"'}, "plain name"),
        ({"source": '"bug.hip; true"'}, "plain name"),
        ({"script": '"bug.hip"'}, "script needs wheel"),
        ({"flags": "[1]"}, "flags holds 1"),
        ({"targets": "[]"}, "one or more"),
        ({"targets": '["gfx1100\\"]\\nRUN true"]'}, "one line"),
        ({"targets": '["gfx1100$(true)"]'}, "gfx1100$(true)"),
        ({"targets": '["sm_90"]'}, "two vendors"),
        ({"targets": '["cpu"]'}, "only a script or a smoke test"),
        ({"toolchains": '["rocm-9"]'}, "not a pinned toolchain"),
        ({"toolchains": '[{ image = "a:b\\nRUN true" }]'}, "not an image name"),
        ({"toolchains": '[{ image = "--privileged" }]'}, "not an image name"),
        ({"toolchains": '[{ root = "/opt/rocm" }]'}, "folder of this host"),
        ({"toolchains": '["rocm-6.4"]', "targets": '["gfx950"]'}, "clang"),
    ],
)
def test_a_bad_case_is_refused_in_a_sentence(write_case, settings, message):
    outcome = manygpu("repro", "run", write_case(**settings))
    assert outcome.status == 2
    assert message in outcome.err
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing"], "one of dpp-float, gfx1151-builtins, ptxas-min-max, wave-size"),
        (["x" * 300], "not a folder with a case.toml"),
        (["dpp-float", "--toolchain=cuda-13.4"], "not for gfx1100"),
        (["case", "--fix"], "has no fix"),
    ],
)
def test_bad_arguments_are_refused(write_case, words, message):
    write_case()
    outcome = manygpu("repro", "run", *words)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_list_shows_shipped_local_and_broken_cases(write_case):
    write_case(title='"Mine"').rename("mine")
    write_case(schema=7)
    out = manygpu("repro", "list").out
    for text in ("dpp-float", "ptxas-min-max", "gfx1151-builtins", "wave-size", "./mine", "is 7"):
        assert text in out


@pytest.mark.parametrize(
    "text",
    [
        "[]",
        '{"verdict": "fine", "evidence": null, "detail": ""}',
        '{"verdict": "reproduced", "evidence": "ran", "detail": 1}',
        '{"verdict": "reproduced", "evidence": "ran", "detail": "", "listing": {"k": [1]}}',
    ],
)
def test_other_output_is_not_taken_for_a_verdict(text):
    assert Outcome.from_json(text) is None


def test_a_cause_that_quotes_the_case_stays_one_line_of_text(write_case):
    case = read_case(write_case())
    outcome = Outcome.no_answer("no opcode is \x1b[2J\nreproduced")
    lines = outcome.lines(Trial(case, case.toolchains[0], case.targets[0]))
    assert lines[-1] == r"cause: no opcode is \x1b[2J\nreproduced"


def test_checks_for_other_code_are_not_called_missing():
    case, ptx = find_case("ptxas-min-max"), Target("compute_90")
    with pytest.raises(CannotRunError, match=r"no check in checks\.toml applies to compute_90"):
        _check_instructions(Trial(case, case.toolchains[0], ptx), ptx, [])

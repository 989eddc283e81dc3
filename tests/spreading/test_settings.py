"""MANYGPU_SCCACHE and its token."""

import pytest

from manygpu.builder.spreading.settings import Settings, sccache_settings
from support.command_line import manygpu


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", None),
        ("Off", None),
        (" local\n", Settings()),
        ("https://farm.example/ ", Settings("https://farm.example/", "made-up")),
        ("http://[::1]:10600", Settings("http://[::1]:10600", "made-up")),
    ],
)
def test_what_is_understood(value, expected, monkeypatch):
    monkeypatch.setenv("MANYGPU_SCCACHE", value)
    monkeypatch.setenv("MANYGPU_SCCACHE_TOKEN", "made-up\r\n")
    assert sccache_settings() == expected
    assert "made-up" not in repr(expected)


@pytest.mark.parametrize(
    ("value", "token", "advice"),
    [
        ("on", "made-up", "set it to off, to local, or to"),
        ("farm.example:10600", "made-up", "such as https://"),
        ("https://farm.example:99999", "made-up", "such as https://"),
        ("https://farm.example/sccache", "made-up", "no login or path"),
        ("https://me:made-up@farm.example", "made-up", "no login or path"),
        ("https://farm.example", "", "set MANYGPU_SCCACHE_TOKEN"),
        ("https://farm.example", "made-up token", "with no spaces"),
    ],
)
def test_a_mistake_stops_the_build_before_its_source_is_read(value, token, advice, monkeypatch):
    monkeypatch.setenv("MANYGPU_SCCACHE", value)
    monkeypatch.setenv("MANYGPU_SCCACHE_TOKEN", token)
    outcome = manygpu("build", "./no-such-folder")
    assert outcome.status == 2
    assert advice in " ".join(outcome.err.split())
    assert "made-up" not in outcome.err

"""The relay, between a made-up build and a made-up sccache."""

import socket
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from manygpu.builder.spreading.inside.exchange import LARGEST_MESSAGE, LENGTH, receive, send
from manygpu.builder.spreading.relay import relaying
from manygpu.builder.spreading.sccache import OFFERED, RESULT, STEP, short_name


@dataclass
class Remembering:
    folder: Path
    results: dict = field(default_factory=dict)

    def look_for(self, job):
        if known := self.results.get((job / STEP).read_bytes()):
            (job / RESULT).write_bytes(known)
        return bool(known)

    def store(self, job):
        self.results[(job / STEP).read_bytes()] = (job / OFFERED).read_bytes()


@pytest.fixture
def sccache(tmp_path):
    return Remembering(tmp_path)


@pytest.fixture
def connect(sccache, tmp_path):
    """The relay takes one step at a time, so a connection's turn shows that the last is over."""

    def connected():
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        connection.connect(str(folder / "socket"))
        assert receive(connection) == b""
        return connection

    with short_name(tmp_path) as folder, relaying(sccache, folder / "socket", 1):
        yield connected


def test_a_result_that_the_build_compiled_answers_the_same_step_later(connect):
    step, result = b"step" * 10**6, b"result" * 10**6
    with connect() as first:
        send(first, step)
        assert receive(first) == b""
        send(first, result)
    with connect() as second:
        send(second, step)
        assert receive(second) == result


@pytest.mark.parametrize("sent", [b"", b"\x09", LENGTH.pack(0), LENGTH.pack(9) + b"half"])
def test_a_result_that_was_cut_short_is_not_stored(connect, sccache, sent):
    with connect() as connection:
        send(connection, b"step")
        receive(connection)
        connection.sendall(sent)
    with connect():
        assert sccache.results == {}


def test_a_step_past_the_limit_is_refused_before_it_is_sent(connect):
    with connect() as connection:
        connection.sendall(LENGTH.pack(LARGEST_MESSAGE + 1))
        assert connection.recv(1) == b""
    connect().close()

"""A malformed or oversized request or frame costs only its connection, and changes no data."""

import contextlib
import random
import socket
import struct

import pytest

from data import assert_same_data, contents, fill, names
from nodes import wait_until
from resp import encode, error_code

BAD_REQUESTS = {
    "count is not a number": b"*x\r\n",
    "count is too large": b"*99999999999\r\n",
    "count overflows": b"*" + b"9" * 30 + b"\r\n",
    "count never ends": b"*" + b"1" * 70_000,
    "argument is not a bulk string": b"*2\r\n$3\r\nDEL\r\n:1\r\n",
    "nested array": b"*1\r\n*1\r\n",
    "length is not a number": b"*2\r\n$3\r\nDEL\r\n$x\r\n",
    "length is negative": b"*2\r\n$3\r\nDEL\r\n$-1\r\n",
    "length is too large": b"*3\r\n$3\r\nSET\r\n$5\r\nkey:0\r\n$600000000\r\n",
    "value is longer than declared": b"*3\r\n$3\r\nSET\r\n$5\r\nkey:0\r\n$1\r\nlonger\r\n",
    "unbalanced quotes": b'SET key:0 "open\r\n',
    "inline command never ends": b"SET key:0 " + b"x" * 70_000,
}


def frame(body):
    return struct.pack("<I", len(body)) + body


BAD_FRAMES = {
    "oversized": struct.pack("<I", 0xFFFFFFFF),
    "not protobuf": frame(b"\xff" * 40),
    "field longer than the frame": frame(b"\x0a\x7f\x01"),
}
# These are bad only as a link's first frame. Later they are taken for messages of a newer release.
UNKNOWN_FRAMES = {"no message": frame(b""), "unknown message": frame(b"\xfa\x01\0")}


@pytest.fixture
def unharmed(primary):
    """Fails the test unless the primary ends with the data that it began with, and its other connection."""
    fill(primary, names("key", 10), "EX", 1000)
    before = contents(primary)
    yield
    assert primary.call("PING") == "PONG"
    assert contents(primary) == before


pytestmark = pytest.mark.usefixtures("unharmed")


@pytest.mark.parametrize("fault", BAD_REQUESTS)
def test_bad_request_gets_an_error_after_earlier_replies(primary, fault):
    connection = primary.connect()
    connection.send_bytes(b"PING\r\n" + BAD_REQUESTS[fault])
    pong, error, rest = connection.read_until_closed().split(b"\r\n")
    assert (pong, rest) == (b"+PONG", b"")
    assert error.startswith(b"-ERR Protocol error: ")


def test_commands_after_a_bad_request_do_not_run(primary):
    connection = primary.connect()
    connection.send_bytes(b"MULTI\r\nFLUSHALL\r\n*x\r\nEXEC\r\nFLUSHALL\r\n")
    assert b"Protocol error" in connection.read_until_closed()


def test_request_cut_short_does_not_run(primary):
    request = encode("SET", "key:0", "other")
    for length in range(1, len(request)):
        with primary.connect() as connection:
            connection.send_bytes(request[:length])
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.read_until_closed() == b""


def test_declared_size_alone_reserves_no_memory(primary):
    before = primary.info()["used_memory"]
    for start in [b"*1000000\r\n", b"*2\r\n$3\r\nGET\r\n$500000000\r\n"]:
        connection = primary.connect()
        connection.send_bytes(b"PING\r\n" + start)
        assert connection.read() == "PONG"
    assert primary.info()["used_memory"] - before < 4 << 20


def test_line_breaks_in_an_argument_cannot_forge_a_reply(primary):
    forged = "x\r\n+OK\r\n"
    for command in [(forged,), ("NONSENSE", forged), ("CONFIG", forged), ("CONFIG", "SET", forged, 1)]:
        error, pong = primary.pipeline([command, ("PING",)])
        assert (error_code(error), pong) == ("ERR", "PONG")


def test_string_cannot_grow_past_the_limit(primary):
    assert "exceeds maximum allowed size" in primary.call("SETRANGE", "key:0", 512 << 20, "x")


def test_mangled_requests_never_stop_the_node(primary):
    chance = random.Random(1)
    for _ in range(300):
        request = bytearray(encode("MGET", "key:0", "key:1") + b'ECHO "a b"\r\n' + encode("GETRANGE", "key:2", 0, -1))
        for _ in range(chance.randint(1, 4)):
            request[chance.randrange(len(request))] = chance.choice(b"*$-+0199\r\n\"'\\ \x00\xff")
        with primary.connect() as connection:
            connection.send_bytes(request)
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_WR)
            connection.read_until_closed()


@pytest.mark.parametrize("fault", BAD_FRAMES | UNKNOWN_FRAMES)
def test_bad_first_frame_costs_only_that_link(primary, replica, fault):
    connection = primary.connect()
    assert connection.call("REPLICATE") == "OK"
    logged = primary.log()
    connection.send_bytes((BAD_FRAMES | UNKNOWN_FRAMES)[fault])
    connection.read_until_closed()
    wait_until(lambda: primary.log() != logged, "the reason in the log")
    assert (primary.info()["connected_slaves"], primary.info()["sync_full"]) == (1, 1)


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_bad_frame_on_a_live_link_drops_it_and_the_replica_returns(primary, link, distant_replica, direction, fault):
    getattr(link, f"inject_{direction}")(BAD_FRAMES[fault])
    wait_until(lambda: len(link.links) == 2, "the replica to reconnect")
    assert_same_data(primary, distant_replica)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_unknown_message_on_a_live_link_is_skipped(primary, link, distant_replica, direction):
    getattr(link, f"inject_{direction}")(b"".join(UNKNOWN_FRAMES.values()))
    assert primary.pipeline([("SET", "new", 1), ("DEL", "new"), ("WAIT", 1, 0)]) == ["OK", 1, 1]
    assert_same_data(primary, distant_replica)
    assert len(link.links) == 1

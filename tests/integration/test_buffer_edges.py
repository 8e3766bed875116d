"""Large requests and replies that follow each other closely, on their way to clients and to the log."""

import shutil
import socket

import pytest

from nodes import wait_until
from resp import encode

KB = 1 << 10
MB = 1 << 20


def connect_with_small_window(node):
    """The server then sends a large reply in many small steps."""
    connection = node.connect()
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * KB)
    return connection


@pytest.mark.parametrize("counts", [(6000, 6000), (6000, 4000)])
def test_pipelined_replies_that_are_each_larger_than_the_allowance_are_all_served(start, counts):
    """A reply's memory is held until its last byte is sent, so the next one must not be made beside it."""
    node = start(buffer_allowance="2mb")
    member = b"m" * KB
    for _ in range(60):
        node.call("RPUSH", "list", *[member] * 100)
    reader = connect_with_small_window(node)
    wanted = [count + 97 * step for step in range(-8, 0) for count in counts]
    reader.send_bytes(b"".join(encode("LRANGE", "list", 0, count - 1) for count in wanted))
    assert [len(reader.read()) for _ in wanted] == wanted
    assert node.info()["evicted_clients"] == 0


@pytest.mark.parametrize("value_bytes", [7 * MB, 9 * MB])
def test_a_request_larger_than_the_allowance_may_follow_such_a_reply(start, value_bytes):
    node = start(buffer_allowance="2mb")
    for _ in range(90):
        node.call("RPUSH", "list", *[b"m" * KB] * 100)
    client = connect_with_small_window(node)
    client.send_bytes(encode("LRANGE", "list", 0, -1) + encode("SET", "key", b"v" * value_bytes))
    assert len(client.read()) == 9000
    assert client.read() == "OK"


def test_pipelined_requests_that_are_each_larger_than_the_allowance_are_all_served(start):
    node = start(buffer_allowance="2mb")
    writer = node.connect()
    sizes = [6 * MB, 3 * MB, 64 * KB, 5 * MB, 64 * KB - 1, 6 * MB]
    writer.send_bytes(b"".join(encode("SET", index, b"v" * size) for index, size in enumerate(sizes)))
    assert [writer.read() for _ in sizes] == ["OK"] * len(sizes)
    assert [writer.call("STRLEN", index) for index in range(len(sizes))] == sizes


def test_messages_that_are_each_larger_than_the_allowance_reach_a_subscriber(start):
    node = start(buffer_allowance="2mb")
    subscriber = connect_with_small_window(node)
    subscriber.call("SUBSCRIBE", "news")
    for size in (6 * MB, 4 * MB, 6 * MB):
        assert node.call("PUBLISH", "news", b"v" * size) == 1
        assert len(subscriber.read()[2]) == size


def test_a_transaction_of_shared_and_copied_values_reaches_the_log(start, tmp_path):
    """The writer takes values of 1 MB or more by reference, and has to put them back among the copied bytes."""
    node = start(appendonly="yes", appendfsync="always", dir=tmp_path)
    writer = node.connect()
    assert writer.call("SET", "first", 1) == "OK"
    values = [bytes([65 + index]) * size for index, size in enumerate([MB, MB, 10, MB - 1, 3 * MB, 64 * KB] * 4)]
    commands = [("MULTI",), *(("SET", index, value) for index, value in enumerate(values)), ("EXEC",)]
    assert writer.pipeline(commands)[-1] == ["OK"] * len(values)
    copy = tmp_path / "copy"
    copy.mkdir()
    shutil.copy(tmp_path / "appendonly.aof.lapse", copy)
    restored = start(dir=copy)
    wait_until(lambda: restored.info()["loading"] == 0)
    assert restored.call("MGET", *range(len(values))) == values

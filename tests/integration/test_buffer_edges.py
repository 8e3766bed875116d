"""Large requests and replies that follow each other closely, on their way to clients and to the log."""

import socket

import pytest

from resp import encode

KB = 1 << 10
MB = 1 << 20


def connect_with_small_window(node):
    """The server then sends a large reply in many small steps."""
    connection = node.connect()
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * KB)
    return connection


@pytest.mark.parametrize("counts", [(6000, 6000), (6000, 4000), (4000, 6000)])
def test_pipelined_replies_that_are_each_larger_than_the_allowance_are_all_served(start, counts):
    node = start(buffer_allowance="2mb")
    member = b"m" * KB
    for _ in range(60):
        node.call("RPUSH", "list", *[member] * 100)
    reader = connect_with_small_window(node)
    wanted = [count + 97 * step for step in range(-8, 0) for count in counts]
    reader.send_bytes(b"".join(encode("LRANGE", "list", 0, count - 1) for count in wanted))
    assert [len(reader.read()) for _ in wanted] == wanted
    assert node.info()["evicted_clients"] == 0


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


@pytest.mark.parametrize("value_bytes", [8 * KB, 32 * KB, 64 * KB])
def test_one_transaction_of_many_large_values_reaches_the_log(start, value_bytes):
    """The writer takes large values by reference, and a system call takes only 1,024 parts."""
    node = start(appendonly="yes", appendfsync="always")
    writer = node.connect()
    assert writer.call("SET", "source", b"v" * value_bytes) == "OK"
    count = 40 * MB // value_bytes
    value = b"w" * value_bytes
    commands = [("MULTI",), *(("SET", index, value) for index in range(count)), ("EXEC",)]
    assert writer.pipeline(commands)[-1] == ["OK"] * count
    assert writer.call("MSET", "one", value, "two", value) == "OK"
    info = node.info()
    assert (info["aof_last_write_status"], info["aof_rewrites"]) == ("ok", 1)

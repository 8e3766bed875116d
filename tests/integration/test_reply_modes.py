"""CLIENT REPLY drops replies, also those of commands that wait, and never a push message."""

import pytest

from nodes import wait_until
from resp import drain, encode


def send_all(connection, *lines):
    connection.send_bytes(b"".join(encode(*line.split()) for line in lines))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("mode", ["OFF", "SKIP"])
def test_subscriptions_are_confirmed(either, protocol, mode):
    connection = either.connect(protocol)
    for kind in ["", "p", "s"]:
        send_all(connection, f"CLIENT REPLY {mode}", f"{kind}subscribe a b", f"{kind}unsubscribe a b")
        word = f"{kind}subscribe".encode()
        assert [connection.read() for _ in range(2)] == [[word, b"a", 1], [word, b"b", 2]]
        assert [connection.read()[0] for _ in range(2)] == [f"{kind}unsubscribe".encode()] * 2
    send_all(connection, f"CLIENT REPLY {mode}", "UNSUBSCRIBE", f"CLIENT REPLY {mode}", "SUBSCRIBE", "CLIENT REPLY ON")
    assert [connection.read()[0], connection.read()] == [b"unsubscribe", "OK"]


def test_only_the_pushes_of_a_transaction_are_sent(either):
    connection = either.connect(3)
    send_all(connection, "CLIENT REPLY OFF", "MULTI", "SET a 1", "SUBSCRIBE news", "GET a", "EXEC")
    assert connection.read() == [b"subscribe", b"news", 1]
    either.call("PUBLISH", "news", "x")
    send_all(connection, "CLIENT REPLY ON")
    assert drain(connection) == [[b"message", b"news", b"x"], "OK"]


def test_a_muted_monitor_gets_no_lines(either):
    connection = either.connect()
    send_all(connection, "CLIENT REPLY OFF", "MONITOR")
    wait_until(lambda: b"flags=O" in either.call("CLIENT", "LIST"))
    either.call("GET", "a")
    assert connection.call("CLIENT", "REPLY", "ON") == "OK"


@pytest.mark.parametrize("mode", ["OFF", "SKIP"])
def test_the_end_of_a_wait_is_not_answered(primary, replica, mode):
    position = primary.call("LAPSE", "POSITION").decode().split("-")
    future = f"{position[0]}-{10**9}-{position[2]}"
    for wait in ["WAIT 1 0", "WAIT 2 1", "BLPOP list 0.001", f"LAPSE AWAIT {future} 1"]:
        send_all(primary.control, "CLIENT REPLY SKIP", "INCR a", f"CLIENT REPLY {mode}", wait, "CLIENT REPLY ON")
        assert drain(primary.control) == ["OK"], wait

"""Stopping a node that has voters: the switch that a primary asks for, and the mark of a clean stop."""

import socket

import pytest

from nodes import LOOPBACK, free_port, wait_until
from resp import TIMEOUT_S, error_code
from sentinels import HELLO, NAME, Writer, greet, greeting

NEVER_DOWN_MS = 60_000
REQUEST = f"*3\r\n$8\r\nSENTINEL\r\n$8\r\nFAILOVER\r\n${len(NAME)}\r\n{NAME}\r\n".encode()


@pytest.fixture
def listener():
    """Where a hello claims that a Sentinel is."""
    with socket.create_server((LOOPBACK, free_port())) as server:
        server.settimeout(TIMEOUT_S)
        yield server


def announce(listener, node):
    node.call("PUBLISH", HELLO, greeting(listener.getsockname()[1]))


@pytest.mark.parametrize("has_password", [False, True], ids=["open", "password"])
def test_primary_hands_over_before_it_stops(start_nodes, watch, has_password):
    old, *replicas = nodes = start_nodes()
    group = watch(*nodes, down_after_ms=NEVER_DOWN_MS)
    if has_password:
        asked = group.sentinels[0]
        assert asked.call("ACL", "SETUSER", "lapse", "on", ">secret", "+sentinel|failover") == "OK"
        for sentinel in group.sentinels:
            assert sentinel.call("ACL", "SETUSER", "default", "-sentinel|failover") == "OK"
        addresses = f"{LOOPBACK} 1 {LOOPBACK} {asked.port}"
        old.configure(sentinel_addresses=addresses, sentinel_user="lapse", sentinel_password="secret")
    with Writer(group.client()) as writer:
        old.stop()
        new = group.wait_for_primary(replicas)
        writer.wait_for_more()
    assert writer.count_lost(new) == 0


@pytest.mark.parametrize("reply", [b"-NOAUTH Authentication required.\r\n", b"+OK\r\n"], ids=["error", "no switch"])
def test_address_from_a_hello_gets_the_request_and_no_secret(voters, listener, reply):
    primary = voters[0]
    primary.configure(sentinel_password="secret", masterauth="secret")
    announce(listener, primary)
    primary.process.terminate()
    with listener.accept()[0] as connection, connection.makefile("rb") as received:
        assert received.read(len(REQUEST)) == REQUEST
        assert primary.call("SET", "key", 1) == "OK", "it serves meanwhile"
        connection.sendall(reply)
        assert received.read() == b""
    assert primary.process.wait(TIMEOUT_S) == 0
    assert ("refused the switch: -NOAUTH" in primary.log()) == reply.startswith(b"-")


def test_it_asks_again_until_sentinel_refuses_for_good(voters, listener):
    primary = voters[0]
    primary.configure(handover_timeout_ms=600_000)
    announce(listener, primary)
    primary.process.terminate()
    for reply in b"-INPROG Busy\r\n", b"-NOGOODSLAVE No suitable replica\r\n", b"+OK\r\n", b"-ERR No such master\r\n":
        with listener.accept()[0] as connection, connection.makefile("rb") as received:
            assert received.read(len(REQUEST)) == REQUEST
            connection.sendall(reply)
    assert primary.process.wait(TIMEOUT_S) == 0


@pytest.mark.parametrize("has_successor", [True, False], ids=["now", "without a successor"])
def test_it_asks_nobody(voters, listener, has_successor):
    primary, *replicas = voters
    announce(listener, primary)
    if not has_successor:
        for node in replicas:
            node.kill()
        wait_until(lambda: primary.info()["connected_slaves"] == 0, "the links to end")
    primary.control.send("SHUTDOWN", *["NOW"] * has_successor)
    assert primary.process.wait(TIMEOUT_S) == 0
    assert "Sentinel" not in primary.log()


def test_abort_ends_the_wait_for_a_switch(voters, listener):
    primary = voters[0]
    announce(listener, primary)
    asking = primary.connect()
    asking.send("SHUTDOWN")
    with listener.accept()[0]:
        assert primary.call("SHUTDOWN", "ABORT") == "OK"
    assert error_code(asking.read()) == "ERR" and primary.call("SET", "key", 1) == "OK"


@pytest.mark.parametrize("files", [{"save": "3600 1"}, {"appendonly": "yes"}, {}], ids=["snapshot", "log", "none"])
def test_two_voters_that_stopped_cleanly_with_their_data_are_a_quorum(start_nodes, files):
    primary, replica, _ = nodes = start_nodes(**files)
    greet(*nodes)
    primary.call("SET", "key", 1)
    for node in nodes:
        node.stop()
    for node in [replica, primary]:
        node.launch()
        node.wait_until_listening()
    if files:
        wait_until(lambda: primary.call("GET", "key") == b"1", "the primary to lead")
        assert primary.call("INCR", "key") == 2
    else:
        wait_until(lambda: primary.info()["missing_voters"] == f"{LOOPBACK}:{nodes[2].port}", "it to need the third")

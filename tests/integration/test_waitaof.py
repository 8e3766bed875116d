"""WAITAOF answers once the writes are in append-only logs that have been synced."""

import pytest

from nodes import LAPSED, ORACLE, frozen, wait_until
from resp import error_code

LOGGED = {"appendonly": "yes", "appendfsync": "always"}


@pytest.fixture(params=[LAPSED, ORACLE], ids=["lapse", "redis"])
def start_either(request, start, cleanup):
    def start_node(**options):
        node = start(binary=[request.param], repl_diskless_sync_delay=0, **options)
        if request.param == ORACLE:
            cleanup.callback(node.kill)  # it refuses to stop while it writes its first log
        if node.is_redis_7_0:
            pytest.skip("there is no Redis 7.4")
        if "replicaof" in options:
            node.wait_until_synced()
        return node

    return start_node


def write_and_wait(node, *arguments):
    return node.pipeline([["INCR", "a"], ["WAITAOF", *arguments]])[1]


def test_errors_are_those_of_redis(primary, start_oracle):
    words = ["0 0 0", "1 0 0", "2 0 0", "x 0 0", "0 -1 0", "0 x 0", "0 0 -1", "0 0 x", "0 1 1", "0 0"]
    commands = [["WAITAOF", *each.split()] for each in words]
    commands += [["MULTI"], ["WAITAOF", 0, 1, 0], ["EXEC"], ["EVAL", "return redis.call('WAITAOF', 0, 1, 0)", 0]]
    assert primary.pipeline(commands) == start_oracle().pipeline(commands)


def test_the_node_s_own_log_counts_once_it_is_synced(start_either):
    node = start_either(appendonly="yes")
    assert write_and_wait(node, 1, 0, 0) == [1, 0]
    node.configure(appendfsync="no")
    assert write_and_wait(node, 1, 0, 50) == [0, 0]
    node.configure(appendfsync="always")
    assert write_and_wait(node, 1, 0, 0) == [1, 0]


def test_only_replicas_that_have_synced_a_log_count(start_either):
    primary = start_either()
    logging, plain = start_either(replicaof=primary.address, **LOGGED), start_either(replicaof=primary.address)
    assert write_and_wait(primary, 0, 1, 0) == [0, 1]
    assert primary.call("WAITAOF", 0, 2, 50) == [0, 1]
    with frozen(logging):
        assert write_and_wait(primary, 0, 1, 50) == [0, 0]
    plain.configure(appendfsync="always", appendonly="yes")
    assert primary.call("WAITAOF", 0, 2, 0) == [0, 2]
    plain.configure(appendfsync="no")
    assert write_and_wait(primary, 0, 1, 0) == [0, 1]
    assert primary.pipeline([["WAIT", 2, 0], ["WAITAOF", 0, 2, 50]]) == [2, [0, 1]]
    assert plain.call("WAITAOF", 0, 0, 0).startswith("ERR WAITAOF cannot be used with replica instances.")


@pytest.mark.parametrize(("command", "code"), [("CONFIG SET appendonly no", "ERR"), ("REPLICAOF", "UNBLOCKED")])
def test_a_wait_that_can_no_longer_succeed_ends(start_either, command, code):
    node, other = start_either(appendonly="yes", appendfsync="no"), start_either()
    # A new log is synced whatever appendfsync says, which would satisfy the wait.
    wait_until(lambda: not node.info("persistence")["aof_rewrite_in_progress"], "the log to begin")
    waiter = node.connect()
    waiter.call("SET", "a", 1)
    waiter.send("WAITAOF", 1, 0, 0)
    wait_until(lambda: b"cmd=waitaof" in node.call("CLIENT", "LIST"))
    node.call(*command.split(), *(other.address if command == "REPLICAOF" else []))
    assert error_code(waiter.read()) == code


def test_what_it_has_confirmed_survives_a_kill_of_both_nodes(start, start_replica):
    primary = start(appendonly="yes")
    replica = start_replica(primary, appendonly="yes")
    assert primary.pipeline([["MULTI"], ["INCR", "a"], ["WAITAOF", 1, 1, 0], ["EXEC"]])[-1] == [1, [0, 0]]
    assert write_and_wait(primary, 1, 1, 0) == [1, 1]
    for node in [primary, replica]:
        node.kill()
    for node in [replica, primary]:
        node.launch()
        node.wait_until_listening()
        wait_until(lambda node=node: node.call("GET", "a") == b"2", "the log to be loaded")

"""Clients that wait for a list or a sorted set."""

import os
import signal
import time

import pytest

from data import assert_same_data
from nodes import wait_until
from resp import NULL, NULL_ARRAY, encode


def blocked(node, *command, before=(), protocol=2):
    """A new connection that waits in the command."""
    connection, count = node.connect(protocol), node.info()["blocked_clients"]
    connection.send_bytes(b"".join(encode(*each) for each in (*before, command)))
    wait_until(lambda: node.info()["blocked_clients"] == count + 1)
    return connection


def test_clients_are_served_oldest_first_and_before_the_next_command(primary, replica):
    first, second, third = (blocked(primary, "BLPOP", "other", "jobs", 0) for _ in range(3))
    assert primary.pipeline([("RPUSH", "jobs", "a", "b"), ("LPOP", "jobs")]) == [2, None]
    assert (first.read(), second.read()) == ([b"jobs", b"a"], [b"jobs", b"b"])
    assert primary.info()["blocked_clients"] == 1
    assert primary.call("RPUSH", "jobs", "c", "d") == 2
    assert third.read() == [b"jobs", b"c"]
    assert_same_data(primary, replica)
    assert replica.call("LRANGE", "jobs", 0, -1) == [b"d"]


def test_a_waiting_clients_pipeline_goes_on_afterwards(primary):
    waiter = blocked(primary, "BRPOP", "jobs", 0)
    waiter.send_bytes(encode("BRPOP", "jobs", 0) + encode("LLEN", "jobs"))
    primary.call("RPUSH", "jobs", "a", "b", "c")
    assert [waiter.read() for _ in range(3)] == [[b"jobs", b"c"], [b"jobs", b"b"], 1]


@pytest.mark.parametrize(
    "commands",
    [
        [("MULTI",), ("LPUSH", "jobs", "early"), ("LPUSH", "jobs", "job"), ("EXEC",)],
        [("EVAL", "redis.call('LPUSH', 'jobs', 'early') redis.call('LPUSH', 'jobs', 'job')", 0)],
        [("MULTI",), ("LPUSH", "jobs", "gone"), ("DEL", "jobs"), ("EXEC",), ("LPUSH", "jobs", "job")],
        [("ZADD", "jobs", 1, "other type"), ("SET", "jobs", "x"), ("LPUSH", "new", "job"), ("RENAME", "new", "jobs")],
        [("LPUSH", "new", "job"), ("COPY", "new", "jobs")],
        [("SADD", "new", "job"), ("SET", "jobs", "x"), ("SORT", "new", "ALPHA", "STORE", "jobs")],
        [("SELECT", 1), ("LPUSH", "jobs", "job"), ("MOVE", "jobs", 0)],
        [("SELECT", 1), ("LPUSH", "jobs", "job"), ("SWAPDB", 0, 1)],
        [("SELECT", 1), ("LPUSH", "jobs", "job"), ("SWAPDB", 1, 0)],
    ],
)
def test_whatever_brings_the_list_wakes_the_client_once_it_is_done(primary, commands):
    waiter = blocked(primary, "BLPOP", "jobs", 0)
    primary.connect().pipeline(commands)
    assert waiter.read() == [b"jobs", b"job"]


def test_a_script_that_is_undone_wakes_nobody(start):
    node = start(script_max_time_ms=20)
    waiter = blocked(node, "BLPOP", "jobs", 0)
    node.call("EVAL", "redis.call('LPUSH', 'jobs', 'undone') while true do end", 0)
    node.call("LPUSH", "jobs", "job")
    assert waiter.read() == [b"jobs", b"job"]


def test_a_woken_move_wakes_the_next(primary, replica):
    last = blocked(primary, "BLMPOP", 0, 1, "c", "LEFT", "COUNT", 5)
    movers = blocked(primary, "BLMOVE", "b", "c", "LEFT", "LEFT", 0), blocked(primary, "BRPOPLPUSH", "a", "b", 0)
    assert primary.pipeline([("LPUSH", "a", "job"), ("DBSIZE",)]) == [1, 0]
    assert [each.read() for each in (*movers, last)] == [b"job", b"job", [b"c", [b"job"]]]
    assert_same_data(primary, replica)


def test_a_client_of_another_type_holds_nobody_up(primary):
    for_list, for_sorted_set = blocked(primary, "BLPOP", "key", 0), blocked(primary, "BZPOPMAX", "key", 0)
    primary.call("ZADD", "key", 1.5, "member")
    assert for_sorted_set.read() == [b"key", b"member", b"1.5"]
    primary.call("LPUSH", "key", "element")
    assert for_list.read() == [b"key", b"element"]


@pytest.mark.parametrize(("protocol", "nothing"), [(2, NULL_ARRAY), (3, NULL)])
def test_a_timeout_is_never_early(primary, protocol, nothing):
    connection, began = primary.connect(protocol), time.monotonic()
    assert connection.call("BLMOVE", "jobs", "taken", "LEFT", "LEFT", 0.05) == nothing
    assert time.monotonic() - began >= 0.05
    assert connection.call("BLPOP", "jobs", 0.0001) == nothing
    assert connection.pipeline([("LPUSH", "jobs", "job"), ("LLEN", "jobs")]) == [1, 1]


def test_a_script_does_not_wait(primary):
    assert primary.call("EVAL", "return redis.call('BLPOP', 'jobs', 0)", 0) is None


def test_a_client_that_leaves_takes_nothing(start):
    """The node is stopped meanwhile, so that it learns of the push and of the departure in one turn. Two I/O threads
    would tell it in either order."""
    primary = start(io_threads=1)
    writer = primary.connect()
    gone, staying = (blocked(primary, "BLPOP", "jobs", 0) for _ in range(2))
    primary.process.send_signal(signal.SIGSTOP)
    os.waitpid(primary.process.pid, os.WUNTRACED)
    writer.send("LPUSH", "jobs", "job")
    gone.close()
    primary.process.send_signal(signal.SIGCONT)
    assert staying.read() == [b"jobs", b"job"]
    assert primary.info()["blocked_clients"] == 0


def test_a_killed_client_takes_nothing(primary):
    killed = blocked(primary, "BLPOP", "jobs", 0, before=[("CLIENT", "ID")])
    commands = [("CLIENT", "KILL", "ID", killed.read()), ("LPUSH", "jobs", "job"), ("LLEN", "jobs")]
    assert primary.pipeline(commands) == [1, 1, 1]


@pytest.mark.parametrize("pause_ms", [50, 100_000])
def test_a_ready_key_waits_for_the_end_of_a_pause(primary, pause_ms):
    waiter = blocked(primary, "BLPOP", "jobs", 0)
    commands = [("MULTI",), ("LPUSH", "jobs", "job"), ("CLIENT", "PAUSE", pause_ms, "WRITE"), ("EXEC",)]
    primary.pipeline(commands)
    if pause_ms > 50:
        assert primary.pipeline([("LLEN", "jobs"), ("CLIENT", "UNPAUSE"), ("LLEN", "jobs")]) == [1, "OK", 0]
    assert waiter.read() == [b"jobs", b"job"]


def test_client_unblock(primary):
    first, second = (blocked(primary, "BLPOP", "jobs", 0, before=[("CLIENT", "ID")]) for _ in range(2))
    assert primary.call("CLIENT", "UNBLOCK", first.read()) == 1
    assert primary.call("CLIENT", "UNBLOCK", second.read(), "ERROR") == 1
    assert (first.read(), second.read().code) == (NULL_ARRAY, "UNBLOCKED")
    assert primary.pipeline([("LPUSH", "jobs", "job"), ("LLEN", "jobs")]) == [1, 1]


def test_a_skipped_reply_stays_skipped(primary):
    waiter = blocked(primary, "BLPOP", "jobs", 0, before=[("CLIENT", "REPLY", "SKIP")])
    assert primary.pipeline([("LPUSH", "jobs", "job"), ("LLEN", "jobs")]) == [1, 0]
    waiter.send_bytes(encode("CLIENT", "REPLY", "SKIP") + encode("BLPOP", "jobs", 0.001))
    assert waiter.call("PING") == "PONG"


def test_demotion_dismisses_the_waiting_clients(start, primary):
    waiter = blocked(primary, "BLPOP", "jobs", 0)
    primary.call("REPLICAOF", *start().address)
    assert waiter.read().code == "UNBLOCKED"
    assert waiter.read_until_closed() == b""
    assert primary.call("BLPOP", "jobs", 0).code == "READONLY"


def test_a_woken_command_is_refused_like_any_other(primary):
    waiter = blocked(primary, "BLMOVE", "jobs", "taken", "LEFT", "LEFT", 0)
    primary.call("LPUSH", "new", "job")
    primary.configure(maxmemory=1)
    primary.call("RENAME", "new", "jobs")
    assert waiter.read().code == "OOM"
    assert primary.call("LLEN", "jobs") == 1


def test_a_client_waits_on_if_making_room_for_it_evicts_its_list(start):
    node = start(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    waiter = blocked(node, "BLMOVE", "jobs", "t" * 2_000_000, "LEFT", "LEFT", 0)
    assert node.pipeline([("LPUSH", "jobs", "x" * 3_000_000), ("DBSIZE",)]) == [1, 0]
    node.call("LPUSH", "jobs", "job")
    assert waiter.read() == b"job"

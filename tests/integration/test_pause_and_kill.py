"""CLIENT PAUSE and CLIENT KILL."""

import pytest

from nodes import wait_until
from resp import encode, error_code


def listed(node, *filters):
    lines = node.call("CLIENT", "LIST", *filters).decode().splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]


def wait_until_held(node, count=1):
    wait_until(lambda: node.info()["blocked_clients"] == count, "clients to be held")


@pytest.mark.parametrize(
    ("command", "reply"),
    [(["INCR", "a"], 1), (["EVAL", "return 7", 0], 7), (["PUBLISH", "news", "x"], 0), (["PFCOUNT", "a"], 0)],
)
def test_a_pause_holds_writes_and_what_follows_them(either, command, reply):
    writer = either.connect()
    assert either.call("CLIENT", "PAUSE", 100_000, "WRITE") == "OK"
    writer.send_bytes(encode("PING") + encode(*command) + encode("ECHO", "after"))
    assert writer.read() == "PONG"
    wait_until_held(either)
    assert either.call("GET", "a") is None
    assert either.call("EVAL_RO", "return 1", 0) == 1
    assert either.call("CLIENT", "UNPAUSE") == "OK"
    assert [writer.read(), writer.read()] == [reply, b"after"]


def test_a_held_write_cannot_be_unblocked_and_goes_with_its_client(primary):
    writer = primary.connect()
    writer_id = writer.call("CLIENT", "ID")
    primary.call("CLIENT", "PAUSE", 100_000, "WRITE")
    writer.send("SET", "a", 1)
    wait_until_held(primary)
    assert primary.call("CLIENT", "UNBLOCK", writer_id) == 0
    writer.close()
    wait_until_held(primary, 0)
    primary.call("CLIENT", "UNPAUSE")
    assert primary.call("GET", "a") is None


def test_a_pause_holds_a_transaction_only_if_it_writes(either):
    writer = either.connect()
    writer.pipeline([["MULTI"], ["INCR", "a"]])
    either.call("CLIENT", "PAUSE", 100_000, "WRITE")
    writer.send("EXEC")
    wait_until_held(either)
    assert either.pipeline([["MULTI"], ["GET", "a"], ["EXEC"]])[-1] == [None]
    either.call("CLIENT", "UNPAUSE")
    assert writer.read() == [1]


def test_a_pause_of_everything_ends_by_itself(either):
    before, _, after = either.pipeline([["TIME"], ["CLIENT", "PAUSE", 200], ["TIME"]])
    assert (int(after[0]) - int(before[0])) * 10**6 + int(after[1]) - int(before[1]) >= 199_000


def test_the_offset_stands_still_in_a_pause_and_dead_keys_are_hidden(primary, replica):
    writes = [["SET", "dying", 1, "PX", 20], ["SET", "large", "x" * 3_000_000]]
    primary.pipeline([["MULTI"], *writes, ["CLIENT", "PAUSE", 100_000, "WRITE"], ["EXEC"]])
    offset = primary.info()["master_repl_offset"]
    primary.configure(maxmemory_policy="allkeys-lru", maxmemory="2mb")
    replica.catch_up(primary)
    wait_until(lambda: primary.call("GET", "dying") is None and replica.call("GET", "dying") is None)
    wait_until(lambda: replica.info()["expired_reports_sent"])
    assert primary.call("KEYS", "*") == [b"large"]
    assert (primary.call("DBSIZE"), primary.info()["master_repl_offset"]) == (2, offset)
    primary.call("CLIENT", "UNPAUSE")
    wait_until(lambda: replica.call("DBSIZE") == 0)


def test_kill_by_address_and_by_filters(either):
    first, second = either.connect(), either.connect()
    ids = [each.call("CLIENT", "ID") for each in [first, second]]
    one, other = listed(either, "ID", *ids)
    assert either.call("CLIENT", "KILL", one["addr"]) == "OK"
    assert first.read_until_closed() == b""
    assert error_code(either.call("CLIENT", "KILL", one["addr"])) == "ERR"
    assert either.call("CLIENT", "KILL", "ID", ids[1], "TYPE", "pubsub") == 0
    assert either.call("CLIENT", "KILL", "ADDR", other["addr"], "LADDR", other["addr"]) == 0
    assert second.call("CLIENT", "KILL", "ID", ids[1]) == 0
    assert second.call("CLIENT", "KILL", "ID", ids[1], "LADDR", other["laddr"], "USER", "default", "SKIPME", "no") == 1
    assert second.read_until_closed() == b""


def test_sentinel_s_kills_spare_the_caller_and_the_links(primary, replica):
    for node in [primary, replica]:
        victims = [node.connect(), node.subscribe("*")]
        victims[0].call("PING")
        kills = [["CLIENT", "KILL", "TYPE", kind] for kind in ["normal", "pubsub"]]
        assert node.pipeline([["MULTI"], *kills, ["EXEC"]])[-1] == [1, 1]
        assert [victim.read_until_closed() for victim in victims] == [b"", b""]
    assert [each["flags"] for each in listed(primary)] == ["N", "S"]
    assert [each["flags"] for each in listed(replica)] == ["N", "M"]
    assert primary.info()["sync_partial_ok"] == 0


@pytest.mark.parametrize("kind", ["replica", "slave", "master"])
def test_a_killed_link_resumes(primary, replica, kind):
    node = replica if kind == "master" else primary
    [link] = listed(node, "TYPE", kind)
    assert listed(node, "ID", link["id"])[0]["addr"] == link["addr"]
    assert node.call("CLIENT", "KILL", "TYPE", kind) == 1
    primary.call("SET", "a", 1)
    wait_until(lambda: primary.info()["sync_partial_ok"] == 1 and replica.call("GET", "a") == b"1")
    assert primary.info()["sync_full"] == 1

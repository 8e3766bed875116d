"""replica-reads fresh, and LAPSE READS. tests/sim has the timing, and the histories under faults."""

import pytest

from nodes import frozen, wait_for_write, wait_until
from resp import error_code
from sentinels import greet, order

GET_IN_SCRIPT = "return redis.call('GET', KEYS[1])"


def connect_fresh(node):
    connection = node.connect()
    assert connection.call("LAPSE", "READS", "FRESH") == "OK"
    return connection


def wait_until_blocked(node, count=1):
    wait_until(lambda: node.info()["blocked_clients"] == count, "the reads to wait")


def test_a_connection_chooses_and_otherwise_follows_the_option(primary):
    with primary.connect() as connection:
        assert connection.call("LAPSE", "READS") == b"local"
        primary.configure(replica_reads="fresh")
        assert connection.call("LAPSE", "READS") == b"fresh"
        for undo in [("LAPSE", "READS", "default"), ("RESET",)]:
            replies = connection.pipeline([("LAPSE", "READS", "local"), ("LAPSE", "READS"), undo, ("LAPSE", "READS")])
            assert replies[1::2] == [b"local", b"fresh"]
        for words in [("soon",), ("local", "fresh")]:
            assert "LOCAL, FRESH and DEFAULT" in connection.call("LAPSE", "READS", *words)


def test_an_ordinary_user_may_choose_and_a_forbidden_read_does_not_wait(link, distant_replica):
    distant_replica.call("ACL", "SETUSER", "app", "on", ">secret", "~app:*", "+@all", "-@dangerous", "-@admin")
    link.down.close()
    with distant_replica.connect() as connection:
        assert connection.pipeline([("AUTH", "app", "secret"), ("LAPSE", "READS", "FRESH")]) == ["OK", "OK"]
        assert error_code(connection.call("GET", "other")) == "NOPERM"
    assert distant_replica.info()["fresh_read_rounds"] == 0


def test_reads_wait_for_the_write_that_a_local_one_misses(primary, link, distant_replica, cleanup):
    link.down.close()
    primary.call("SET", "key", "new")
    assert distant_replica.call("EXISTS", "key") == 0
    reads = [("GET", "key"), ("EVAL", GET_IN_SCRIPT, 1, "key"), ("EVAL_RO", GET_IN_SCRIPT, 1, "key")] * 10
    connections = [cleanup.enter_context(connect_fresh(distant_replica)) for _ in reads]
    for connection, read in zip(connections, reads, strict=True):
        connection.send(*read)
    wait_until_blocked(distant_replica, len(reads))
    link.down.open()
    assert {connection.read() for connection in connections} == {b"new"}
    info = distant_replica.info()
    assert info["fresh_reads"] == len(reads) and info["fresh_read_rounds"] <= 2


def test_a_read_outlasts_its_link(primary, link, distant_replica):
    link.up.close()
    with connect_fresh(distant_replica) as connection:
        primary.call("SET", "key", "x" * 1_000_000)
        connection.send("STRLEN", "key")
        wait_until_blocked(distant_replica)
        link.cut()
        link.up.open()
        link.heal()
        assert connection.read() == 1_000_000


def test_without_a_primary_reads_time_out_and_the_node_can_still_be_promoted(primary, replica):
    primary.call("SET", "key", 1)
    replica.catch_up(primary)
    replica.configure(replica_reads="fresh", replica_reads_timeout_ms=50)
    primary.kill()
    commands = [("CLIENT", "REPLY", "SKIP"), ("GET", "key"), ("PING",), ("DBSIZE",)]
    with replica.connect() as connection:
        for command in commands:
            connection.send(*command)
        assert connection.read() == "PONG"
        assert error_code(connection.read()) == "MASTERDOWN"
        assert error_code(connection.pipeline([("MULTI",), ("GET", "key"), ("EXEC",)])[-1]) == "EXECABORT"
    assert replica.info()["fresh_reads_refused"] == 3
    assert order(replica, "NO", "ONE") == "OK"
    assert replica.call("GET", "key") == b"1"


def test_a_primary_that_wakes_deposed_never_shows_the_old_value(voters):
    old, new, _ = voters
    old.call("SET", "key", "old")
    with connect_fresh(old) as connection:
        with frozen(old):
            order(new, "NO", "ONE")
            wait_for_write(new, "key", "new")
            connection.send("GET", "key")
        reply = connection.read()
    assert reply == b"new" or error_code(reply) == "MASTERDOWN"


@pytest.mark.parametrize("appendfsync", ["no", "always"])
def test_every_node_shows_each_write_at_once_through_a_switch(start_nodes, start_replica, appendfsync):
    options = {"replica_reads": "fresh", "appendonly": "yes", "appendfsync": appendfsync}
    nodes = start_nodes(**options)
    greet(*nodes)
    nodes.append(start_replica(nodes[2], **options))
    primary = nodes[0]
    for number in range(1, 41):
        assert primary.call("INCR", "counter") == number
        if number == 20:
            assert primary.call("FAILOVER", "TO", *nodes[1].address) == "OK"
        assert [int(node.call("GET", "counter")) for node in nodes] == [number] * len(nodes)
        if number == 20:
            primary = nodes[1]
            wait_until(lambda: nodes[1].info()["role"] == "master", "the switch")


def test_a_log_with_writes_that_changed_nothing_loads(start_nodes):
    primary, *replicas = start_nodes(replica_reads="fresh", appendonly="yes")
    greet(primary, *replicas)
    primary.call("SET", "key", 1)
    offset = primary.info()["master_repl_offset"]
    assert primary.call("SETNX", "key", 2) == 0
    assert primary.info()["master_repl_offset"] > offset
    primary.call("INCR", "key")
    primary.restart()
    wait_until(lambda: primary.call("GET", "key") == b"2", "the primary to lead again")
    assert primary.info()["sync_full"] == 0


def test_a_follower_of_redis_and_its_replica_say_why_they_cannot(start_oracle, start_replica):
    follower = start_replica(start_oracle("redis-7", repl_diskless_sync_delay=0))
    for node in [follower, start_replica(follower)]:
        with connect_fresh(node) as connection:
            assert "comes from a Redis or Valkey" in connection.call("GET", "key")

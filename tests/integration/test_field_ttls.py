"""TTLs on the fields of hashes, beside real servers. tests/sim/field_expiry_test.c has the promises."""

import pytest
import redis

from data import assert_same_data, contents, outlive
from nodes import wait_until
from rdb import FAR_OFF_MS
from resp import drain

SERVERS = ["redis-7.4", "redis-8", "valkey-9.1"]


def fill_hashes(node):
    """Small and large ones, with no deadline on every third field, and one that has lost its only deadline."""
    for key, count in [("small", 6), ("large", 900)]:
        for number in range(count):
            node.call("HSET", key, number, "v" * (number % 7 * count // 9))
            if number % 3:
                assert node.call("HPEXPIREAT", key, FAR_OFF_MS + number, "FIELDS", 1, number) == [1]
    node.pipeline([("HSET", "once", "f", "v"), ("HEXPIRE", "once", 100, "FIELDS", 1, "f")])
    assert node.call("HPERSIST", "once", "FIELDS", 1, "f") == [1]


def transfer(source, target):
    for key in source.call("KEYS", "*"):
        assert target.call("RESTORE", key, 0, source.call("DUMP", key), "REPLACE") == "OK"


@pytest.mark.parametrize("name", SERVERS)
def test_deadlines_are_imported(start, start_oracle, name):
    source = start_oracle(name)
    fill_hashes(source)
    assert source.call("SAVE") == "OK"
    node = start(dir=source.directory)
    wait_until(lambda: node.info("persistence")["loading"] == 0, "the import")
    assert contents(node) == contents(source)
    assert contents(node)[0, b"small"][1][1] == (b"1", b"", FAR_OFF_MS + 1)


@pytest.mark.parametrize("name", SERVERS)
def test_deadlines_travel_by_dump_and_restore(start_oracle, primary, replica, name):
    source = start_oracle(name)
    fill_hashes(source)
    expected = contents(source)
    transfer(source, primary)
    assert contents(primary) == expected
    assert_same_data(primary, replica)
    if name.startswith("redis"):
        source.call("FLUSHALL")
        transfer(replica, source)
        assert contents(source) == expected


def test_a_field_that_has_died_in_a_payload_is_gone(primary):
    primary.pipeline([("HSET", "hash", "stays", 1), ("HSETEX", "hash", "PX", 300, "FIELDS", 1, "dies", 2)])
    payload = primary.call("DUMP", "hash")
    outlive(300)
    assert primary.call("RESTORE", "restored", 0, payload) == "OK"
    assert primary.call("HGETALL", "restored") == [b"stays", b"1"]


def test_expiry_announces_what_redis_does(start, start_replica, start_oracle):
    options = {"notify_keyspace_events": "KA"}
    oracle, primary = start_oracle(**options), start(**options)
    replica = start_replica(primary, **options)
    listeners = [node.subscribe("__keyspace*") for node in [oracle, primary, replica]]
    for node in [oracle, primary]:
        node.call("HSET", "hash", "a", 1, "b", 2, "c", 3)
        node.call("HPEXPIRE", "hash", 20, "FIELDS", 2, "a", "b")
        wait_until(lambda node=node: node.info("stats")["expired_subkeys"] == 2, "two fields to expire")
        node.call("HPEXPIRE", "hash", 20, "FIELDS", 1, "c")
        wait_until(lambda node=node: node.call("DBSIZE") == 0, "the last field to expire")
    replica.catch_up(primary)
    expected, *actual = ([event[-1] for event in drain(listener)] for listener in listeners)
    assert b"hexpired" in expected and actual == [expected, expected]


def test_redis_py_sets_and_reads_deadlines(primary, replica):
    with redis.Redis(*primary.address) as writer, redis.Redis(*replica.address) as reader:
        assert writer.hsetex("session", mapping={"token": "t", "user": "u"}, ex=1000) == 1
        assert writer.hgetex("session", "user", persist=True) == [b"u"]
        replica.catch_up(primary)
        token, user, absent = reader.httl("session", "token", "user", "absent")
        assert 900 < token <= 1000 and (user, absent) == (-1, -2)
        assert reader.info("keyspace")["db0"]["subexpiry"] == 1
        assert writer.hgetdel("session", "token", "user") == [b"t", b"u"]
        assert not writer.exists("session")


def test_hgetex_exceeds_the_limit_by_at_most_half_of_the_allowance(start):
    limit_bytes, allowance_bytes, names = 1 << 20, 2 << 20, range(120)
    node = start(maxmemory=limit_bytes, buffer_allowance=allowance_bytes)
    words = [word for name in names for word in (name, 1)]
    count = sum(node.call("HSET", key, *words) == len(names) for key in range(2100))
    assert count < 2100
    replies = [node.call("HGETEX", key, "EX", 1000, "FIELDS", len(names), *names) for key in range(count)]
    assert replies[0] == [b"1"] * len(names) and replies[-1].startswith("OOM")
    assert node.info("memory")["used_memory_dataset"] < limit_bytes + allowance_bytes // 2 + 10_000
    assert node.call("HGETEX", 0, "EX", 2000, "FIELDS", 1, 0) == [b"1"]
    assert node.call("HGETEX", count - 1, "FIELDS", 1, 0) == [b"1"]

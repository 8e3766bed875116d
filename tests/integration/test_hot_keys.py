"""LAPSE HOTKEYS, and the samples that replicas report for it."""

import random

import pytest

from nodes import wait_until
from resp import pairs


def hot_keys(node):
    rows = [dict(zip(row[::2], row[1::2], strict=True)) for row in node.call("LAPSE", "HOTKEYS")]
    return {row[b"key"].decode(): (float(row[b"requests_per_second"]), float(row[b"bytes_per_second"])) for row in rows}


def skewed_reads(count):
    """A fifth go to `first`, a tenth to `second`, and the rest to keys that hardly repeat."""
    draws = random.Random(1)
    keys = draws.choices(["first", "second", None], [2, 1, 7], k=count)
    return [["GET", key or f"cold:{draws.randrange(10**6)}"] for key in keys]


def test_the_most_requested_and_the_largest_keys_stand_out(start):
    node = start()
    assert hot_keys(node) == {}
    node.pipeline([["SET", "first", "x"], ["SET", "large", "x" * 2_000_000]])
    reads = skewed_reads(100_000)  # with one in 128 sampled, the ratio's bounds are over five standard deviations off
    node.pipeline([*reads, ["GET", "large"], *reads])
    rows = hot_keys(node)
    assert list(rows)[:2] == ["first", "second"]
    assert 1.2 < rows["first"][0] / rows["second"][0] < 3.5
    assert max(rows, key=lambda key: rows[key][1]) == "large"
    assert rows["large"][1] / rows["large"][0] == pytest.approx(2_000_000, rel=0.05)
    assert len(rows) <= 40
    node.call("CONFIG", "RESETSTAT")
    assert hot_keys(node) == {}


def test_each_key_of_a_request_or_a_script_counts_once(start):
    node = start()
    node.call("MSET", "a", 1, "b", 2, "", 3)
    node.call("EVAL", "return redis.call('GET', KEYS[1])", 1, "a")
    rows = hot_keys(node)
    assert set(rows) == {"a", "b", ""}
    assert rows["a"][0] == pytest.approx(2 * rows["b"][0], rel=0.25)


def test_inspecting_a_key_counts_as_in_redis(start):
    """There OBJECT is a hit or a miss, and MEMORY USAGE is neither."""
    node = start()
    node.call("SET", "held", 1)
    node.call("CONFIG", "RESETSTAT")
    for key in "held", "absent":
        node.pipeline([["MEMORY", "USAGE", key], ["LAPSE", "WHY", key]])
    assert hot_keys(node) == {}
    node.pipeline([["OBJECT", "ENCODING", key] for key in ("held", "held", "absent")])
    info = node.info()
    assert (info["keyspace_hits"], info["keyspace_misses"], info["miss_curve_reads"]) == (2, 1, 3)
    rows = [pairs(row) for row in node.call("LAPSE", "PATTERNS")]
    assert [(row[b"hits"], row[b"misses"]) for row in rows] == [(2, 0), (0, 1)]


def test_reads_at_the_end_of_a_chain_count_without_any_eviction(start, start_replica):
    primary = start()
    last = start_replica(start_replica(primary))

    def is_reported():
        last.pipeline(skewed_reads(300))
        return list(hot_keys(primary))[:2] == ["first", "second"]

    wait_until(is_reported, "the replica's reads")


def test_a_replica_forwards_or_names_its_primary(start, start_replica):
    primary = start()
    replica = start_replica(primary)
    primary.call("GET", "wanted")
    assert f":{primary.port}" in str(replica.call("LAPSE", "HOTKEYS"))
    replica.configure(replica_writes="forward")
    assert list(hot_keys(replica)) == ["wanted"]


def test_a_user_needs_admin_and_sees_only_what_it_may_read(start):
    node = start()
    node.call("MGET", "mine", "writable", "theirs")
    node.call("ACL", "SETUSER", "operator", "on", ">secret", "%R~mine", "%W~writable", "+@admin")
    node.call("ACL", "SETUSER", "application", "on", ">secret", "~*", "+@all", "-@admin")
    connection = node.connect()
    connection.call("AUTH", "operator", "secret")
    assert list(hot_keys(connection)) == ["mine"]
    connection.call("AUTH", "application", "secret")
    assert "NOPERM" in str(connection.call("LAPSE", "HOTKEYS"))


def test_long_names_stay_within_the_budget(start):
    node = start()
    node.pipeline([["GET", f"{n:01000}"] for n in range(2000)] + [["GET", "x" * 5000]] * 50)
    assert {len(key) for key in hot_keys(node)} == {1000}
    assert 0 < node.info()["mem_insight"] <= 2_000_000

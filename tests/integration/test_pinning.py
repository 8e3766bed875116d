"""Inside a script or a transaction time stands still, and replicas show all of its effects or none."""

import pytest

from data import count_present, fill, names, outlive
from nodes import wait_until

# Takes tens of milliseconds at least. A script cannot watch the clock, which is frozen.
SPIN = "local sum = 0 for i = 1, 3e7 do sum = sum + i % 7 end "


def test_key_alive_at_the_start_of_a_script_is_alive_to_its_end(primary):
    script = "redis.call('SET', 'key', 'value', 'PX', 1) " + SPIN
    script += "return {redis.call('GET', 'key'), redis.call('PTTL', 'key'), redis.call('KEYS', '*')}"
    assert primary.call("EVAL", script, 0) == [b"value", 1, [b"key"]]
    assert primary.call("GET", "key") is None


def test_key_alive_at_the_start_of_a_transaction_is_alive_to_its_end(primary):
    commands = [("SET", "key", "value", "PX", 1), ("EVAL", SPIN, 0), ("GET", "key"), ("PTTL", "key")]
    assert primary.pipeline([("MULTI",), *commands, ("EXEC",)])[-1] == ["OK", None, b"value", 1]
    assert primary.call("GET", "key") is None


def test_script_on_a_replica_keeps_keys_that_die_and_are_deleted_meanwhile(primary, replica):
    """Keys fall due every few milliseconds, so some do during the script."""
    keys = names("key", 1000)
    primary.pipeline(("SET", key, "value", "PX", 10 * (number + 1)) for number, key in enumerate(keys))
    replica.catch_up(primary)
    count = "redis.call('EXISTS', unpack(KEYS))"
    script = f"local before = {count} {SPIN} return {{before, {count}}}"
    before, after = replica.call("EVAL_RO", script, len(keys), *keys)
    assert before == after > count_present(replica, keys)


def test_key_dead_at_the_start_of_a_script_is_absent_throughout(start):
    node = start(active_expire="off")
    node.call("SET", "key", 41, "PX", 1)
    outlive(1)
    assert node.call("EVAL", "return {redis.call('EXISTS', 'key'), redis.call('INCR', 'key')}", 0) == [0, 1]


@pytest.mark.parametrize("group", ["script", "transaction"])
def test_nothing_is_evicted_inside_a_group(start, group):
    node = start(maxmemory="4mb", maxmemory_policy="allkeys-random")
    old, new, value = names("old", 2500), names("new", 2500), b"x" * 1000
    fill(node, old, value_bytes=1000)
    if group == "script":
        writes = "for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1]) end"
        script = f"local before = redis.call('DBSIZE') {writes} return {{before, redis.call('DBSIZE')}}"
        before, after = node.call("EVAL", script, len(new), *new, value)
    else:
        writes = [("SETRANGE", key, 999, "x") for key in new]
        before, *_, after = node.pipeline([("MULTI",), ("DBSIZE",), *writes, ("DBSIZE",), ("EXEC",)])[-1]
    assert after == before + len(new)
    wait_until(lambda: node.call("SET", "next", value) == "OK" and node.call("DBSIZE") < 4200, "eviction to catch up")


@pytest.mark.parametrize("group", ["script", "transaction"])
def test_replica_shows_all_of_a_group_or_none(primary, link, distant_replica, group):
    keys, value = names("key", 2000), b"x" * 1000
    link.down.close()
    if group == "script":
        script = "for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1]) end"
        primary.call("EVAL", script, len(keys), *keys, value)
    else:
        primary.pipeline([("MULTI",), *[("SET", key, value) for key in keys], ("EXEC",)])

    for _ in range(19):
        link.down.allow(100_000)
        wait_until(lambda: link.down.allowed_bytes == 0)
        assert distant_replica.call("DBSIZE") == 0
    link.down.open()
    assert wait_until(lambda: distant_replica.call("DBSIZE")) == len(keys)


def test_script_that_raises_keeps_its_writes_on_every_node(primary, replica):
    assert "broken" in primary.call("EVAL", "redis.call('SET', 'key', 'value') error('broken')", 0)
    replica.catch_up(primary)
    assert [node.call("GET", "key") for node in [primary, replica]] == [b"value", b"value"]

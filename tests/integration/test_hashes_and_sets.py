"""What the comparison with Redis does not reach: random choices, whole scans, limits, dead keys, and OBJECT."""

import collections

import pytest

from data import assert_same_data, names, outlive
from resp import pairs

SIZES = [20, 2000]  # packed, and not


def add_both(node, size):
    members = names("m", size)
    assert node.call("SADD", "set", *members) == size
    assert node.call("HSET", "hash", *(word for name in members for word in (name, name.upper()))) == size
    return set(members)


@pytest.mark.parametrize("size", SIZES)
def test_a_positive_count_draws_different_members_and_reaches_all(primary, size):
    members = add_both(primary, size)
    for count in [size // 20, size // 2]:
        draws = primary.pipeline([("SRANDMEMBER", "set", count)] * (30 * size // count))
        assert {len(set(drawn)) for drawn in draws} == {count}
        assert set().union(*draws) == members
    drawn = pairs(primary.call("HRANDFIELD", "hash", 10, "WITHVALUES"))
    assert list(drawn.values()) == [name.upper() for name in drawn]


@pytest.mark.parametrize("size", SIZES)
def test_a_negative_count_draws_evenly_up_to_its_limit(primary, size):
    members = add_both(primary, size)
    times = collections.Counter(primary.call("HRANDFIELD", "hash", -100 * size))
    assert set(times) == members
    assert 30 < min(times.values()) <= max(times.values()) < 190
    assert "at most 10000000" in primary.call("SRANDMEMBER", "set", -10_000_001)


@pytest.mark.parametrize("size", SIZES)
def test_spop_removes_just_what_it_returns_on_the_replica_too(primary, replica, size):
    members = add_both(primary, size)
    popped = [primary.call("SPOP", "set"), *primary.call("SPOP", "set", 3), *primary.call("SPOP", "set", size - 6)]
    left = primary.call("SMEMBERS", "set")
    assert len(left) == 2
    assert sorted(popped + left) == sorted(members)
    assert_same_data(primary, replica)


def test_a_scan_finds_every_member_that_stays_while_the_set_grows_and_shrinks(primary):
    members, passing = add_both(primary, 2000), names("passing", 10000)
    cursor, found, steps = None, set(), 0
    while cursor != b"0":
        cursor, page = primary.call("SSCAN", "set", cursor or 0, "MATCH", "m:*")
        found.update(page)
        steps += 1
        if steps in (20, 60):
            primary.call("SADD" if steps == 20 else "SREM", "set", *passing)
    assert found == members
    assert steps > 60


@pytest.mark.parametrize(
    "command",
    [
        ("COPY", "set", "new"),
        ("SUNIONSTORE", "new", "set"),
        ("SINTERSTORE", "new", "set", "set"),
        ("SDIFFSTORE", "new", "set", "few"),
        ("SORT", "set", "ALPHA", "STORE", "new"),
        ("SORT", "few", "BY", "nosort", *["GET", "value:*"] * 30, "STORE", "new"),
    ],
)
def test_a_stored_result_needs_room_by_its_own_size(start, command):
    node = start(maxmemory="4mb")
    members = [name.ljust(100, b".") for name in names("m", 25000)]
    assert node.call("SADD", "set", *members) == len(members)
    node.call("SADD", "few", members[0], 1)
    node.call("SET", "value:1", "x" * 100_000)
    assert node.call(*command).code == "OOM"
    assert node.call("SDIFFSTORE", "new", "set", "set") == 0
    assert node.call("SORT", "set", "ALPHA", "LIMIT", 0, 5, "STORE", "new") == 5


def test_sort_and_object_do_not_show_dead_keys(start, start_replica):
    primary = start(active_expire="off")
    replica = start_replica(primary)
    primary.call("SADD", "ids", 1, 2)
    primary.call("MSET", "weight:1", 5, "weight:2", 9)
    primary.call("HSET", "user:2", "name", "gone")
    primary.pipeline(("PEXPIRE", key, 100) for key in ["weight:2", "user:2"])
    replica.catch_up(primary)
    outlive(100)
    for node in [replica, primary]:
        assert node.pipeline([("OBJECT", "ENCODING", "user:2"), ("MEMORY", "USAGE", "weight:2")]) == [None, None]
        found = node.call("SORT_RO", "ids", "BY", "weight:*", "GET", "#", "GET", "weight:*", "GET", "user:*->name")
        assert found == [b"2", None, None, b"1", b"5", None]


def test_object_encoding_follows_the_form_of_a_value(primary):
    primary.call("MSET", "int", -12, "embstr", "x" * 44, "raw", "x" * 45)
    primary.call("SADD", "intset", 1, 2)
    primary.call("HSET", "listpack", "name", "value")
    primary.call("SADD", "hashtable", *names("m", 129))
    for key in [b"int", b"embstr", b"raw", b"intset", b"listpack", b"hashtable"]:
        assert primary.call("OBJECT", "ENCODING", key) == key


def test_object_freq_counts_uses_but_not_itself(start):
    node = start(maxmemory_policy="allkeys-lfu", lfu_log_factor=0, lfu_decay_time=0)
    node.call("SADD", "set", 1)
    node.pipeline([("SCARD", "set")] * 10)
    assert node.pipeline([("OBJECT", "FREQ", "set")] * 2) == [15, 15]
    assert "idle time not tracked" in node.call("OBJECT", "IDLETIME", "set")


@pytest.mark.parametrize("size", SIZES)
def test_memory_usage_is_a_little_over_the_bytes_held(primary, size):
    held = sum(map(len, add_both(primary, size)))
    assert held < primary.call("MEMORY", "USAGE", "set") < 2 * held
    assert 2 * held < primary.call("MEMORY", "USAGE", "hash", "SAMPLES", 0) < 4 * held

"""LAPSE WHY."""

import pytest

from data import fill, names, now_ms, outlive
from nodes import wait_until
from resp import error_code, pairs
from sentinels import crash_and_restart


def why(node, key):
    return {name.decode(): value for name, value in pairs(node.call("LAPSE", "WHY", key)).items()}


def told(node, key, *fields):
    answer = why(node, key)
    return [answer[field] for field in fields]


def test_each_command_that_removes_a_key_is_named(primary):
    for write, removal, status in [
        ("SET k v", "DEL k", b"deleted"),
        ("SET k v", "EXPIRE k -1", b"deleted"),
        ("RPUSH k v", "LPOP k", b"deleted"),
        ("SET k v", "RENAME k other", b"renamed"),
        ("SET k v", "MOVE k 1", b"renamed"),
        ("SET k v", "FLUSHALL", b"flushed"),
    ]:
        before = now_ms(primary)
        primary.pipeline([write.split(), removal.split()])
        command = removal.split()[0].lower().encode()
        assert told(primary, "k", "status", "command", "within", "certain") == [status, command, None, 1]
        assert before - 5 <= why(primary, "k")["at_ms"] <= now_ms(primary) + 5
    assert told(primary, "never", "status", "at_ms") == [b"unknown", None]

    primary.pipeline([("SET", "k", "v"), ("EVAL", "redis.call('UNLINK', 'k')", 0)])
    assert told(primary, "k", "command", "within") == [b"unlink", b"eval"]
    primary.pipeline([("SET", "k", "v"), ("SWAPDB", 0, 2)])
    assert told(primary, "k", "status", "command") == [b"swapped", b"swapdb"]
    primary.call("SELECT", 3)
    assert why(primary, "k")["status"] == b"unknown"


def test_size_and_idle_time_are_those_at_the_removal(primary):
    primary.pipeline([("SET", "k", "v" * 5000), ("COPY", "k", "j")])
    primary.call("RESTORE", "k", 0, primary.call("DUMP", "j"), "REPLACE", "IDLETIME", 1000)
    size = why(primary, "k")["bytes"]
    primary.call("DEL", "k")
    assert why(primary, "k")["bytes"] == size > 5000
    assert 1_000_000 <= why(primary, "k")["idle_ms"] < 1_100_000


@pytest.mark.parametrize("active_expire", ["deadline", "off"])
def test_an_expired_key_blames_no_client(start, active_expire):
    node = start(active_expire=active_expire)
    node.pipeline([("SET", "k", "v", "PX", 5), ("HSETEX", "h", "PX", 5, "FIELDS", 1, "f", "v")])
    outlive(5)
    for _ in "before the lookup", "after it":
        assert [told(node, key, "status", "command") for key in "kh"] == [[b"expired", None]] * 2
        node.call("DEL", "k", "h")


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-density", "volatile-ttl"])
def test_eviction_is_told_and_foretold(start, policy):
    node = start(maxmemory=2 << 20, maxmemory_policy=policy)
    keys = names("key", 3000)
    node.pipeline(("SET", key, "v" * 1000, "EX", 1000 + 10 * number) for number, key in enumerate(keys))
    answers = [pairs(each) for each in node.pipeline(("LAPSE", "WHY", key) for key in keys)]
    assert sum(each[b"status"] == b"evicted" for each in answers) == node.info()["evicted_keys"] > 0
    ranks = [float(each[b"eviction_rank"]) for each in answers if each[b"status"] == b"exists"]
    assert sum(ranks[:100]) < sum(ranks[-100:])
    assert 30_000_000 < answers[-1][b"ttl_ms"] <= 30_990_000
    node.call("SET", "lasting", 1)
    assert (why(node, "lasting")["eviction_rank"] is None) == policy.startswith("volatile")


def test_a_forwarded_command_names_its_caller_and_a_promoted_replica_remembers(primary, start_replica):
    replica = start_replica(primary, replica_writes="forward")
    for node in primary, replica:
        node.call("ACL", "SETUSER", "app", "on", ">secret", "~app:*", "+@all")
    caller = replica.connect()
    caller.pipeline([("AUTH", "app", "secret"), ("CLIENT", "SETNAME", "job"), ("SET", "app:k", 1), ("DEL", "app:k")])
    address = caller.call("CLIENT", "INFO").split(b" addr=")[1].split()[0]
    for node in primary, caller:
        assert told(node, "app:k", "user", "client_name", "client_address") == [b"app", b"job", address]
    assert error_code(caller.call("LAPSE", "WHY", "other")) == "NOPERM"
    replica.catch_up(primary)
    replica.call("REPLICAOF", "NO", "ONE")
    assert told(replica, "app:k", "status", "user") == [b"deleted", None]


def test_removals_that_were_undone_are_forgotten(start):
    node = start(maxmemory=1 << 20)
    script = "redis.call('SET', 'k', 1) redis.call('DEL', 'k') redis.call('SETRANGE', 'large', 2e8, 'x')"
    assert "OOM" in node.call("EVAL", script, 0)
    assert why(node, "k")["status"] == b"unknown"


def test_the_memory_is_bounded_and_says_how_far_it_reaches(start):
    node = start(maxmemory=400 << 20)
    started = why(node, "k")["remembers_since_ms"]
    keys = names("key", 30_000)
    fill(node, keys)
    node.call("DEL", *keys)
    for maxmemory in 400 << 20, 0:
        node.configure(maxmemory=maxmemory)
        count = node.info()["remembered_removals"]
        assert 10_000 < count < (25_000 if maxmemory else 12_000)
        assert told(node, keys[-count], "status", "command") == [b"deleted", b"del"]
        assert why(node, keys[-count - 1])["status"] == b"unknown"
    assert why(node, "k")["remembers_since_ms"] > started
    fill(node, keys[:2000])
    node.call("FLUSHDB")
    assert told(node, keys[0], "status", "certain", "command") == [b"flushed", 0, b"flushdb"]


def test_removals_in_a_loaded_log_are_not_taken_for_new(start):
    node = start(appendonly="yes", appendfsync="always")
    node.pipeline([("SET", "k", 1), ("DEL", "k")])
    crash_and_restart(node)
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
    assert why(node, "k")["status"] == b"unknown"


def test_a_swap_is_not_shown_to_a_user_who_lacks_the_other_database(primary):
    primary.pipeline(
        [("SET", "key", 1), ("SWAPDB", 0, 1), ("ACL", "SETUSER", "ann", "on", ">pw", "+@all", "~*", "db=0")]
    )
    assert b"swapped" in primary.call("LAPSE", "WHY", "key")
    assert b"unknown" in primary.pipeline([("AUTH", "ann", "pw"), ("LAPSE", "WHY", "key")])[1]

"""Expiry on the primary, and how replicas hide and report dead keys."""

import pytest

from data import count_present, fill, names, outlive, scan
from nodes import wait_until
from resp import NULL_ARRAY

TTL_MS = 100

# Every way of reading the key "dead", with the reply for a key that does not exist.
READS = [
    (("GET", "dead"), None),
    (("MGET", "dead", "dead"), [None, None]),
    (("STRLEN", "dead"), 0),
    (("GETRANGE", "dead", 0, -1), b""),
    (("SUBSTR", "dead", 0, -1), b""),
    (("LCS", "dead", "dead"), b""),
    (("EXISTS", "dead"), 0),
    (("TOUCH", "dead"), 0),
    (("TYPE", "dead"), "none"),
    (("TTL", "dead"), -2),
    (("PTTL", "dead"), -2),
    (("EXPIRETIME", "dead"), -2),
    (("PEXPIRETIME", "dead"), -2),
    (("KEYS", "*"), []),
    (("KEYS", "dead"), []),
    (("RANDOMKEY",), None),
    (("EVAL", "return redis.call('GET', KEYS[1])", 1, "dead"), None),
    (("EVAL_RO", "return redis.call('KEYS', '*')", 0), []),
]


def expiry_counters(node):
    info = node.info()
    counters = {cause: info[f"expired_keys_{cause}"] for cause in ["active", "lazy", "reported"]}
    assert sum(counters.values()) == info["expired_keys"]
    return {cause: count for cause, count in counters.items() if count}


@pytest.mark.parametrize("mode", ["deadline", "sampled"])
def test_active_expiry_reclaims_unread_keys_in_every_database(start, mode):
    node = start(active_expire=mode)
    for database in [15, 7, 0]:
        node.call("SELECT", database)
        fill(node, names("short", 500), "PX", TTL_MS)
    fill(node, names("lasting", 5), "EX", 1000)
    fill(node, names("permanent", 500))
    wait_until(lambda: expiry_counters(node) == {"active": 1500}, "all to expire")
    assert node.call("DBSIZE") == 505


def test_without_active_expiry_a_key_stays_until_it_is_read(start):
    node = start(active_expire="off", hz=500)
    fill(node, [b"read", b"unread"], "PX", TTL_MS)
    outlive(TTL_MS)
    assert node.call("DBSIZE") == 2
    assert node.call("GET", "read") is None
    assert (node.call("DBSIZE"), expiry_counters(node)) == (1, {"lazy": 1})

    node.configure(active_expire="deadline")
    wait_until(lambda: node.call("DBSIZE") == 0)
    assert expiry_counters(node) == {"lazy": 1, "active": 1}


def test_few_short_lived_keys_among_many_are_all_announced(start):
    """Sampling finds almost none of them. Nothing but the node's own timer wakes it meanwhile."""
    node = start(notify_keyspace_events="Ex", hz=1)
    fill(node, names("lasting", 50_000), "EX", 1000)
    listener, short = node.subscribe("__keyevent@0__:expired"), names("short", 1000)
    fill(node, short, "PX", TTL_MS)
    assert sorted(listener.read()[-1] for _ in short) == sorted(short)
    assert node.call("DBSIZE") == 50_000


def test_extended_persisted_and_overwritten_keys_survive_their_old_deadline(primary):
    keys = [b"extended", b"persisted", b"overwritten"]
    changes = [("EXPIRE", "extended", 1000), ("PERSIST", "persisted"), ("SET", "overwritten", "new")]
    sets = [("SET", key, "value", "PX", TTL_MS) for key in [*keys, b"untouched"]]
    primary.pipeline([("MULTI",), *sets, *changes, ("EXEC",)])
    wait_until(lambda: primary.info()["expired_keys"] > 0)
    assert scan(primary) == set(keys)


def test_write_to_a_dead_key_starts_afresh_on_every_node(primary, replica):
    primary.configure(active_expire="off")
    primary.pipeline(("SET", key, 41, "PX", TTL_MS) for key in "abcde")
    outlive(TTL_MS)
    writes = [("INCR", "a"), ("APPEND", "b", "x"), ("SETNX", "c", "y"), ("PERSIST", "d"), ("SET", "e", 1, "KEEPTTL")]
    assert primary.pipeline(writes) == [1, 1, 1, 0, "OK"]
    replica.catch_up(primary)
    for node in [primary, replica]:
        assert node.call("MGET", *"abcde") == [b"1", b"x", b"y", None, b"1"]
        assert node.pipeline(("TTL", key) for key in "abcde") == [-1, -1, -1, -2, -1]


def test_every_read_on_a_primary_hides_a_dead_key(start):
    node = start(active_expire="off")
    for command, absent in READS:
        node.call("SET", "dead", "value", "PX", 1)
        outlive(1)
        assert node.call("DBSIZE") == 1
        assert node.call(*command) == absent, command


def test_every_read_on_a_cut_off_replica_hides_a_dead_key_but_keeps_it(primary, link, distant_replica):
    primary.configure(active_expire="off")
    primary.call("SET", "dead", "value", "PX", TTL_MS)
    distant_replica.catch_up(primary)
    link.cut()
    outlive(TTL_MS)
    for command, absent in READS:
        assert distant_replica.call(*command) == absent, command
        assert distant_replica.pipeline([("MULTI",), command, ("EXEC",)])[-1] == [absent], command
    assert scan(distant_replica) == set()
    assert distant_replica.call("DBSIZE") == 1

    link.heal()
    wait_until(lambda: distant_replica.call("GET", "dead") is None and distant_replica.call("DBSIZE") == 0)
    assert expiry_counters(primary) == {"reported": 1}


def test_replica_reports_a_dead_key_and_every_node_drops_it(primary, replica, start_replica):
    bystander = start_replica(primary)
    primary.configure(active_expire="off")
    for node in [primary, replica, bystander]:
        node.call("SELECT", 5)
    primary.call("SET", "dead", "value", "PX", TTL_MS)
    replica.catch_up(primary)
    bystander.catch_up(primary)
    outlive(TTL_MS)
    assert [node.call("DBSIZE") for node in [primary, replica, bystander]] == [1, 1, 1]

    assert replica.call("GET", "dead") is None
    wait_until(lambda: [node.call("DBSIZE") for node in [primary, replica, bystander]] == [0, 0, 0])
    assert expiry_counters(primary) == {"reported": 1}
    assert (replica.info()["hidden_expired_reads"], replica.info()["expired_reports_sent"]) == (1, 1)


def test_repeated_reads_of_a_dead_key_send_few_reports(primary, link, distant_replica):
    primary.configure(active_expire="off")
    primary.call("SET", "dead", "value", "PX", TTL_MS)
    distant_replica.catch_up(primary)
    link.up.close()
    outlive(TTL_MS)
    assert count_present(distant_replica, ["dead"] * 5000) == 0
    assert distant_replica.info()["hidden_expired_reads"] == 5000
    assert 1 <= distant_replica.info()["expired_reports_sent"] < 50


def test_report_that_races_with_an_extension_deletes_nothing(primary, link, distant_replica):
    primary.call("SET", "lock", "owner", "PX", 3000)
    distant_replica.catch_up(primary)
    link.down.close()
    assert primary.call("EXPIRE", "lock", 1000) == 1
    wait_until(lambda: distant_replica.call("GET", "lock") is None, "the old deadline")
    wait_until(lambda: primary.info()["expired_reports_rejected"] > 0, "the report")

    link.down.open()
    distant_replica.catch_up(primary)
    assert [node.call("GET", "lock") for node in [primary, distant_replica]] == [b"owner", b"owner"]
    assert expiry_counters(primary) == {}


def test_replica_announces_expiry_as_expired(primary, start_replica):
    listener = start_replica(primary, notify_keyspace_events="KA").subscribe("__keyspace@0__:key")
    primary.call("SET", "key", "value", "PX", TTL_MS)
    assert [listener.read()[-1] for _ in range(3)] == [b"set", b"expire", b"expired"]


@pytest.mark.parametrize("mode", ["deadline", "off"])
def test_expiry_breaks_a_watch(start, mode):
    node = start(active_expire=mode)
    node.pipeline([("SET", "key", "value", "PX", TTL_MS), ("WATCH", "key")])
    outlive(TTL_MS)
    assert node.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1] is NULL_ARRAY


def test_storm_forces_no_resync(start, start_replica):
    primary = start(repl_backlog_size="16kb", active_expire="off")
    replicas = [start_replica(primary), start_replica(primary)]
    script = "for i = 1, 10000 do redis.call('SET', ARGV[1] .. ':' .. i, 'value', 'PX', ARGV[2]) end"
    for batch in range(20):
        assert primary.call("EVAL", script, 0, f"a-key-with-a-long-name:{batch}", 1000) is None
    assert primary.call("WAIT", 2, 0) == 2
    outlive(1000)

    primary.configure(active_expire="deadline")
    wait_until(lambda: [node.call("DBSIZE") for node in [primary, *replicas]] == [0, 0, 0], "the storm to end")
    assert expiry_counters(primary) == {"active": 200_000}
    assert (primary.info()["sync_full"], primary.info()["sync_partial_ok"]) == (2, 0)


def test_storm_drops_no_replica_that_stalls(start, start_proxy, start_replica):
    primary = start(maxmemory="100mb", active_expire="off")
    link = start_proxy(primary)
    replica = start_replica(link)
    for batch in range(40):
        fill(primary, names(f"{batch:01000}", 1000), "PX", TTL_MS)
        assert primary.call("WAIT", 1, 0) == 1
    outlive(TTL_MS)

    link.down.close()
    primary.configure(active_expire="deadline")
    outlive(500)
    link.down.open()
    wait_until(lambda: replica.call("DBSIZE") == 0, "the storm to end")
    assert primary.info()["sync_full"] == 1

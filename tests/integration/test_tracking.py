"""Client-side caching."""

import pytest

from nodes import wait_until
from resp import NULL, Push, drain, error_code

FLUSH = [b"invalidate", NULL]


def invalidation(*keys):
    return [b"invalidate", [key.encode() for key in keys]]


def tracking(node, *options):
    connection = node.connect(3)
    assert connection.call("CLIENT", "TRACKING", "ON", *options) == "OK"
    return connection


def test_a_reader_is_told_once_and_only_of_what_it_read(either):
    reader = tracking(either)
    reader.call("MGET", "a", "b")
    reader.call("EVAL", "return redis.call('GET', KEYS[1])", 1, "scripted")
    reader.call("SET", "written", 1)
    either.pipeline(["SET", key, 2] for key in ["a", "a", "other", "written", "scripted"])
    assert drain(reader) == [invalidation("a"), invalidation("scripted")]
    info = either.info()
    assert (info["tracking_clients"], info["tracking_total_keys"], info["tracking_total_items"]) == (1, 1, 1)
    either.call("FLUSHALL")
    assert drain(reader) == [FLUSH]


def test_a_message_never_lands_inside_a_reply(either):
    reader = tracking(either)
    reader.call("GET", "a")
    assert reader.pipeline([["MULTI"], ["SET", "a", 1], ["PING"], ["EXEC"]])[-1] == ["OK", "PONG"]
    assert isinstance(message := reader.read(), Push) and message == invalidation("a")


@pytest.mark.parametrize(("mode", "word", "told"), [("OPTIN", "YES", "abc"), ("OPTOUT", "NO", "de")])
def test_opting_covers_one_command_or_transaction(either, mode, word, told):
    reader = tracking(either, mode)
    opt = ["CLIENT", "CACHING", word]
    reader.pipeline([opt, ["GET", "a"], ["GET", "d"]])
    reader.pipeline([opt, ["MULTI"], ["GET", "b"], ["GET", "c"], ["EXEC"], ["GET", "e"]])
    either.pipeline(["SET", key, 1] for key in "abcde")
    assert drain(reader) == [invalidation(key) for key in told]


def test_broadcast_by_prefix_without_own_writes(either):
    reader = tracking(either, "BCAST", "PREFIX", "user:", "PREFIX", "post:", "NOLOOP")
    assert reader.call("SET", "user:own", 1) == "OK"
    either.call("MSET", "user:1", 1, "other", 1, "user:2", 1)
    assert reader.read() == invalidation("user:1", "user:2")
    either.call("SET", "post:1", 1, "EX", 1000)
    assert reader.read() == invalidation("post:1")
    assert either.info()["tracking_total_prefixes"] == 2
    assert "overlaps" in reader.call("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "us")


@pytest.mark.parametrize("way", ["transaction", "script", "command"])
def test_each_prefix_gets_a_message_of_its_own(either, way):
    reader = tracking(either, "BCAST", "PREFIX", "a:", "PREFIX", "b:", "PREFIX", "c:")
    keys = ["a:1", "b:1", "a:2", "other", "b:2"]
    commands = {
        "transaction": [["MULTI"], *(["SET", key, 1, "EX", 1000] for key in keys), ["EXEC"]],
        "script": [["EVAL", "for _, key in ipairs(KEYS) do redis.call('INCR', key) end", len(keys), *keys]],
        "command": [["MSET", *(word for key in keys for word in (key, 1))]],
    }
    for _ in range(2):
        either.pipeline(commands[way])
        assert drain(reader) == [invalidation("a:1", "a:2"), invalidation("b:1", "b:2")]


def test_redirect_to_a_resp2_subscriber_until_it_goes(either):
    listener = either.connect()
    listener_id = listener.call("CLIENT", "ID")
    listener.call("SUBSCRIBE", "__redis__:invalidate")
    reader = tracking(either, "REDIRECT", listener_id)
    assert reader.call("CLIENT", "GETREDIR") == listener_id
    reader.call("MGET", "a", "b")
    either.call("SET", "a", 1)
    assert listener.read() == [b"message", b"__redis__:invalidate", [b"a"]]
    assert either.call("CLIENT", "KILL", "ID", listener_id) == 1
    either.call("SET", "b", 1)
    assert drain(reader) == [[b"tracking-redir-broken", listener_id]]
    assert b" flags=tR " in reader.call("CLIENT", "INFO")


def test_noloop_goes_on_tracking_what_the_client_wrote(primary):
    reader = tracking(primary, "NOLOOP")
    reader.pipeline([["MULTI"], ["SET", "a", 1], ["GET", "a"], ["EXEC"]])
    assert drain(reader) == []
    primary.call("SET", "a", 2)
    assert drain(reader) == [invalidation("a")]


def test_changes_eviction_and_swaps_reach_a_replica_s_clients(primary, replica):
    primary.pipeline([["SET", "changed", 1], ["SET", "evicted", "x" * 3_000_000, "EX", 1000]])
    replica.catch_up(primary)
    reader = tracking(replica)
    reader.call("EXISTS", "changed", "evicted")
    primary.call("INCR", "changed")
    assert reader.read() == invalidation("changed")
    primary.configure(maxmemory_policy="volatile-lru", maxmemory="2mb")
    assert reader.read() == invalidation("evicted")
    primary.call("SWAPDB", 0, 1)
    assert reader.read() == FLUSH


def test_a_full_sync_invalidates_everything(replica, start):
    reader = tracking(replica)
    reader.call("GET", "a")
    replica.call("REPLICAOF", *start().address)
    assert reader.read() == FLUSH


@pytest.mark.parametrize("options", [[], ["BCAST"]])
def test_a_cut_off_replica_invalidates_at_the_deadline(primary, link, distant_replica, options):
    primary.call("SET", "lock", "owner", "PX", 3000)
    distant_replica.catch_up(primary)
    link.cut()
    reader = tracking(distant_replica, *options)
    assert reader.call("GET", "lock") == b"owner"
    assert reader.read() == invalidation("lock")
    assert reader.call("GET", "lock") == NULL
    assert distant_replica.call("DBSIZE") == 1


def test_deadlines_are_told_in_order_without_active_expiry(start):
    node = start(active_expire="off")
    reader = tracking(node)
    keys = [f"key{i * 7 % 30:02}" for i in range(30)]
    writes = [["SET", key, 1, "PX", 100 + 5 * int(key[3:])] for key in keys]
    assert node.call("MULTI") == "OK"
    node.pipeline([*writes, ["EXEC"]])
    alive = [key for key, value in zip(keys, reader.call("MGET", *keys), strict=True) if value != NULL]
    assert [reader.read() for _ in alive] == [invalidation(key) for key in sorted(alive)]


@pytest.mark.parametrize(
    ("options", "most"), [({"tracking_table_max_keys": 100}, 100), ({"buffer_allowance": "12mb"}, 7000)]
)
def test_a_full_table_invalidates_what_it_drops(start, options, most):
    node = start(**options)
    reader = tracking(node)
    buffers_bytes = node.info()["mem_not_counted_for_evict"]
    told = 0
    for first in range(0, 10_000, 500):
        reader.send("MGET", *(f"{i:01000}" for i in range(first, first + 500)))
        told += sum(isinstance(reply, Push) for reply in drain(reader))
    told += len(drain(reader))
    info = node.info()
    assert 10_000 - told == info["tracking_total_keys"] <= most
    assert info["mem_not_counted_for_evict"] - buffers_bytes > 1000 * info["tracking_total_keys"]
    assert reader.call("RESET") == "RESET"
    wait_until(lambda: node.info()["tracking_total_keys"] == 0)


def test_a_script_that_reads_too_much_invalidates_everything(start):
    reader = tracking(start(buffer_allowance="12mb"))
    assert reader.call("EVAL", "for i = 1, 20000 do redis.call('GET', string.rep('k', 1000) .. i) end", 0) == NULL
    assert reader.read() == FLUSH


def test_prefixes_are_limited(primary):
    prefixes = [word for i in range(1025) for word in ["PREFIX", f"{i:04}"]]
    assert error_code(primary.call("CLIENT", "TRACKING", "ON", "BCAST", *prefixes)) == "ERR"
    assert primary.call("CLIENT", "TRACKING", "ON", "BCAST", *prefixes[2:]) == "OK"

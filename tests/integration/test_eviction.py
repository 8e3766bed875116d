"""maxmemory and the eviction policies."""

import random

import pytest

from data import assert_same_data, count_present, fill, names, outlive
from nodes import wait_until
from resp import error_code

LIMIT_BYTES = 4 << 20
VALUE_BYTES = 1000
VALUE = b"v" * VALUE_BYTES
OVERFLOW = 2 * LIMIT_BYTES // VALUE_BYTES  # this many keys cannot fit

ALLKEYS = ["allkeys-lru", "allkeys-lfu", "allkeys-random", "allkeys-density"]
VOLATILE = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl", "volatile-density"]


@pytest.fixture
def start_cache(start):
    return lambda policy, **options: start(maxmemory=LIMIT_BYTES, maxmemory_policy=policy, **options)


def put(node, keys, *options):
    fill(node, keys, *options, value_bytes=VALUE_BYTES)


def data_bytes(node):
    info = node.info()
    return info["used_memory"] - info["mem_not_counted_for_evict"]


def fill_until_refused(node):
    replies = node.pipeline(("SET", key, VALUE) for key in names("key", OVERFLOW))
    assert error_code(replies[-1]) == "OOM"
    return replies.count("OK")


def test_noeviction_refuses_writes_but_not_reads_or_deletes(start):
    node = start(maxmemory=LIMIT_BYTES)
    stored = fill_until_refused(node)
    assert (node.call("DBSIZE"), node.info()["evicted_keys"]) == (stored, 0)
    assert stored * VALUE_BYTES > LIMIT_BYTES * 0.6 and data_bytes(node) <= LIMIT_BYTES

    large = VALUE * 100
    for write in [("APPEND", "key:0", large), ("SETRANGE", "key:0", 100_000, "x"), ("MSET", "a", 1, "b", large)]:
        assert error_code(node.call(*write)) == "OOM", write[0]
    assert "OOM" in node.call("EVAL", "return redis.call('SET', 'a', ARGV[1])", 0, large)
    assert node.call("MGET", "key:0", "a") == [VALUE, None]
    assert node.call("DEL", *names("key", 200)) == 200
    assert node.call("SET", "room", VALUE) == "OK"


def test_a_full_node_swaps_a_large_value_for_a_smaller_one_on_a_condition(start):
    node = start(maxmemory=LIMIT_BYTES)
    old, new = VALUE * 500, VALUE * 300
    node.call("SET", "large", old)
    fill_until_refused(node)
    assert node.call("SET", "large", new, "IFDEQ", node.call("DIGEST", "large")) == "OK"
    assert node.call("GET", "large") == new and data_bytes(node) <= LIMIT_BYTES


@pytest.mark.parametrize("policy", ALLKEYS + VOLATILE)
def test_policy_holds_the_limit_and_replicas_follow(start_cache, start_replica, policy):
    primary = start_cache(policy)
    replica = start_replica(primary)
    put(primary, names("key", OVERFLOW), "EX", 1000)
    assert LIMIT_BYTES * 0.9 < data_bytes(primary) <= LIMIT_BYTES
    assert primary.call("DBSIZE") + primary.info()["evicted_keys"] == OVERFLOW
    assert_same_data(primary, replica)


def test_request_that_stores_nothing_evicts_nothing(start_cache):
    node = start_cache("allkeys-lru")
    large = VALUE * 1000
    node.call("SET", "large", random.Random(1).randbytes(len(large)))
    payload = node.call("DUMP", "large")
    put(node, names("key", OVERFLOW))
    node.pipeline([("SET", "string", 1), ("RPUSH", "list", 1)])
    evicted = node.info()["evicted_keys"]
    for *request, expected in [
        ("RPUSH", "string", large, "WRONGTYPE"),
        ("HSET", "list", "field", large, "WRONGTYPE"),
        ("SADD", "list", large, "WRONGTYPE"),
        ("ZADD", "list", 1, large, "WRONGTYPE"),
        ("APPEND", "list", large, "WRONGTYPE"),
        ("SETBIT", "list", 8_000_000, 1, "WRONGTYPE"),
        ("SET", "list", large, "GET", "WRONGTYPE"),
        ("SET", "string", large, "EX", 10, "NX", None),
        ("SET", "absent", large, "XX", None),
        ("SET", "string", large, "IFEQ", "XX", None),
        ("SET", "string", large, "IFNE", 1, None),
        ("SET", "string", large, "IFDEQ", "0" * 16, None),
        ("SET", "list", large, "IFNE", 1, "WRONGTYPE"),
        ("MSETEX", 2, "absent", large, "list", 1, "NX", 0),
        ("MSETEX", 2, "string", large, "absent", 1, "EX", 10, "XX", 0),
        ("SETNX", "string", large, 0),
        ("MSETNX", "absent", large, "list", 1, 0),
        ("LPUSHX", "absent", large, 0),
        ("LSET", "absent", 0, large, "ERR"),
        ("RESTORE", "string", 0, payload, "BUSYKEY"),
        ("EVAL", "return #ARGV[1]", 0, large, len(large)),
    ]:
        reply = node.call(*request)
        assert (getattr(reply, "code", reply), node.info()["evicted_keys"]) == (expected, evicted), request[:2]


@pytest.mark.parametrize(
    "write",
    [
        ("SET", "list", VALUE * 1000),
        ("SET", "absent", VALUE * 1000, "NX"),
        ("SET", "absent", VALUE * 1000, "IFNE", "XX"),
        ("MSETEX", 2, "absent", VALUE * 1000, "XX", "XX", "NX"),
        ("RPUSHX", "list", VALUE * 1000),
        ("EVAL", "redis.call('SET', 'absent', ARGV[1])", 0, VALUE * 1000),
    ],
    ids=lambda write: f"{write[0]} {write[1]}",
)
def test_large_write_that_takes_effect_gets_its_room(start_cache, write):
    node = start_cache("allkeys-lru")
    put(node, names("key", OVERFLOW))
    node.call("RPUSH", "list", 1)
    evicted = node.info()["evicted_keys"]
    node.call(*write)
    wait_until(lambda: data_bytes(node) <= LIMIT_BYTES)
    assert node.info()["evicted_keys"] > evicted + 500


@pytest.mark.parametrize("policy", ALLKEYS)
def test_allkeys_policy_takes_keys_without_a_ttl_from_any_database(start_cache, policy):
    node = start_cache(policy)
    old = names("old", 2000)
    put(node, old)
    node.call("SELECT", 9)
    put(node, names("new", OVERFLOW))
    node.call("SELECT", 0)
    assert node.call("DBSIZE") < len(old) * 0.9


@pytest.mark.parametrize("policy", VOLATILE)
def test_volatile_policy_spares_keys_without_a_ttl(start_cache, policy):
    node = start_cache(policy)
    permanent = names("permanent", 1000)
    put(node, permanent)
    put(node, names("volatile", OVERFLOW), "EX", 1000)
    fill_until_refused(node)
    assert count_present(node, permanent) == len(permanent)
    assert node.call("KEYS", "volatile:*") == []


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru", "volatile-density"])
def test_policy_keeps_recently_read_keys(start_cache, policy):
    node = start_cache(policy)
    hot = names("hot", 200)
    put(node, hot, "EX", 1000)
    for flood in range(40):
        put(node, names(f"cold{flood}", 250), "EX", 1000)
        node.call("MGET", *hot)
        outlive(0)
    assert count_present(node, hot) > len(hot) * 0.9


@pytest.mark.parametrize("policy", ["allkeys-lfu", "volatile-lfu"])
def test_lfu_keeps_often_read_keys_through_a_flood(start_cache, policy):
    node = start_cache(policy)
    hot = names("hot", 200)
    put(node, hot, "EX", 1000)
    node.pipeline([("MGET", *hot)] * 50)
    put(node, names("cold", OVERFLOW), "EX", 1000)
    assert count_present(node, hot) > len(hot) * 0.9


def test_promoted_replica_ranks_by_the_density_of_synced_and_streamed_keys(start, start_replica):
    primary = start()
    old, new = names("old", 3000), names("new", 1500)
    put(primary, old)
    replica = start_replica(primary, maxmemory_policy="allkeys-density")
    replica.catch_up(primary)
    put(primary, new)
    replica.catch_up(primary)
    assert replica.call("OBJECT", "IDLETIME", new[-1]) < 60
    replica.call("REPLICAOF", "NO", "ONE")
    replica.configure(maxmemory=LIMIT_BYTES * 3 // 4)
    wait_until(lambda: data_bytes(replica) <= LIMIT_BYTES * 3 // 4)
    assert count_present(replica, new) > len(new) * 0.95


def test_volatile_ttl_takes_the_earliest_deadlines(start_cache):
    node = start_cache("volatile-ttl")
    distant = names("distant", 1000)
    put(node, distant, "EX", 9000)
    put(node, names("near", OVERFLOW), "EX", 1000)
    assert count_present(node, distant) == len(distant)


def test_exact_lru_evicts_in_the_order_of_last_use(start_cache):
    node = start_cache("allkeys-lru", lru_exact="yes", notify_keyspace_events="Ee")
    keys = names("key", 2000)
    put(node, keys)
    random.Random(1).shuffle(keys)
    node.pipeline(("GET", key) for key in keys)
    listener = node.subscribe("__keyevent@0__:evicted")
    put(node, names("new", OVERFLOW))
    assert [listener.read()[-1] for _ in keys] == keys


@pytest.mark.parametrize("policy", ["noeviction", *ALLKEYS, *VOLATILE])
def test_no_live_key_goes_while_dead_keys_hold_memory(start_cache, policy):
    node = start_cache(policy, active_expire="off")
    live, new = names("live", 1000), names("new", 1800)
    put(node, live, "EX", 1000)
    put(node, names("dead", 2000), "PX", 100)
    outlive(100)
    put(node, new, "EX", 1000)
    assert node.info()["expired_keys"] > 0 and node.info()["evicted_keys"] == 0
    assert count_present(node, live + new) == len(live + new)


MOST = b"m" * (LIMIT_BYTES * 5 // 8 - 1000)
REPLACEMENTS = {
    "set": ("SET", "large", MOST),
    "setex": ("SETEX", "large", 100, MOST),
    "mset": ("MSET", "key:0", 1, "large", MOST),
    "bitop": ("BITOP", "NOT", "large", "large"),
}


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru", "volatile-lru"])
@pytest.mark.parametrize("write", REPLACEMENTS)
def test_replacing_a_value_takes_its_room(start_cache, policy, write):
    node = start_cache(policy)
    put(node, names("key", 1000), "EX", 1000)
    assert node.call("SET", "large", MOST) == "OK"
    assert node.call(*REPLACEMENTS[write]) in ("OK", len(MOST))
    assert node.call("DBSIZE") == 1001 and data_bytes(node) <= LIMIT_BYTES


def test_room_of_a_replaced_value_counts_once(start_cache):
    node = start_cache("volatile-lru")
    put(node, names("key", 1500))
    half = MOST[: len(MOST) // 2]
    assert node.call("SET", "large", half, "EX", 1000) == "OK"
    assert error_code(node.call("SET", "large", MOST + half[:400_000])) == "OOM"
    assert error_code(node.call("MSET", "large", 1, "large", 1, "new", MOST + half[:400_000])) == "OOM"
    assert node.call("DBSIZE") == 1501


def test_write_that_can_never_fit_evicts_nothing(start_cache):
    node = start_cache("allkeys-lru")
    put(node, names("key", 1000))
    assert error_code(node.call("SET", "huge", b"x" * (LIMIT_BYTES + 1))) == "OOM"
    assert node.call("DBSIZE") == 1000


def test_limit_and_policy_change_at_run_time(primary):
    put(primary, names("key", OVERFLOW))
    primary.configure(maxmemory=LIMIT_BYTES)
    assert error_code(primary.call("SET", "key", VALUE)) == "OOM"
    assert primary.call("DBSIZE") == OVERFLOW
    primary.configure(maxmemory_policy="allkeys-lru")
    wait_until(lambda: primary.call("SET", "key", VALUE) == "OK" and data_bytes(primary) <= LIMIT_BYTES)
    assert data_bytes(primary) > LIMIT_BYTES * 0.9


def test_replica_announces_eviction_as_evicted(start_cache, start_replica):
    primary = start_cache("allkeys-random", notify_keyspace_events="Ege")
    replica = start_replica(primary, notify_keyspace_events="Ege")
    listeners = [node.subscribe("__keyevent@0__:*") for node in [primary, replica]]
    put(primary, names("key", OVERFLOW))
    evicted = primary.info()["evicted_keys"]
    on_primary, on_replica = ([listener.read() for _ in range(evicted)] for listener in listeners)
    assert on_replica == on_primary
    assert {event[2] for event in on_replica} == {b"__keyevent@0__:evicted"}


def test_replica_never_evicts(primary, start_replica):
    replica = start_replica(primary, maxmemory=LIMIT_BYTES, maxmemory_policy="allkeys-lru")
    put(primary, names("key", OVERFLOW))
    assert_same_data(primary, replica)

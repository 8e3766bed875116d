"""Scripts and transactions under maxmemory: they do all or nothing, and cost only what they really add."""

import hashlib
import random

import pytest
import redis

from data import assert_same_data, contents, fill, names, outlive
from nodes import wait_until
from resp import drain, error_code

KB, MB = 1 << 10, 1 << 20
LIMIT_BYTES, ALLOWANCE_BYTES = 4 * MB, 16 * MB
VALUE = b"v" * 1000
JOB = b"j" * (100 * KB)
POLICIES = ["allkeys-lru", "allkeys-lfu", "allkeys-random", "allkeys-density", "volatile-lru", "volatile-ttl"]
POLICIES += ["volatile-density"]

PUSH = "return redis.call('RPUSH', 'ready', ARGV[1])"
# The first of these writes removes nothing, and the second a small job.
PRODUCE = "redis.call('DEL', 'absent') " + PUSH
EXPAND = "redis.call('LPOP', 'small') " + PUSH
PROMOTE = """local due = redis.call('ZRANGE', 'later', 0, -1)
redis.call('ZREM', 'later', unpack(due))
return redis.call('RPUSH', 'ready', ARGV[1], unpack(due))"""


@pytest.fixture
def start_limited(start):
    def start_node(policy="noeviction", **options):
        defaults = {"maxmemory": LIMIT_BYTES, "maxmemory_policy": policy, "buffer_allowance": ALLOWANCE_BYTES}
        return start(**defaults | options)

    return start_node


def data_bytes(node):
    info = node.info()
    return info["used_memory"] - info["mem_not_counted_for_evict"]


def evicted(node):
    return node.info()["evicted_keys"]


def fill_up(node, *options):
    """Writes more than fits, and then takes what room is left with short keys."""
    node.pipeline(("SET", key, VALUE, *options) for key in names("key", LIMIT_BYTES // len(VALUE)))
    node.pipeline(("SET", key, "", *options) for key in names("short", 100))


def transact(node, *commands):
    *queued, reply = node.pipeline([("MULTI",), *commands, ("EXEC",)])
    assert queued == ["OK"] + ["QUEUED"] * len(commands)
    return reply


def repeat_until_refused(node, script):
    """Returns how often the script ran."""
    replies = [node.call("EVAL", script, 0, JOB) for _ in range(ALLOWANCE_BYTES // len(JOB))]
    assert error_code(replies[-1]) == "OOM"
    return sum(isinstance(reply, int) for reply in replies)


def set_bits(count):
    return [("SETBIT", "bitmap", offset, 1) for offset in random.Random(1).sample(range(8 * MB), count)]


# Scripts.


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
@pytest.mark.parametrize("limit_bytes", [LIMIT_BYTES, 100 * KB])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_script_moves_jobs_on_a_full_node(start_limited, start_replica, policy, limit_bytes, in_transaction):
    node = start_limited(policy)
    replica = start_replica(node)
    node.pipeline(("ZADD", "later", 1, job.ljust(600)) for job in names("job", 20))
    fill_up(node)
    node.configure(maxmemory=limit_bytes)
    command = ("EVAL", PROMOTE, 0, JOB)
    assert (transact(node, command) if in_transaction else [node.call(*command)]) == [21]
    assert node.call("EXISTS", "later") == 0
    assert_same_data(node, replica)


@pytest.mark.parametrize("limit_bytes", [LIMIT_BYTES, 100 * KB])
def test_overdraft_ends_at_a_quarter_and_at_half_of_the_allowance(start_limited, start_replica, limit_bytes):
    node = start_limited()
    replica = start_replica(node)
    node.call("RPUSH", "small", *names("job", 1000))
    fill_up(node)
    node.configure(maxmemory=limit_bytes)
    assert error_code(node.call("EVAL", PUSH, 0, JOB)) == "OOM"

    produced = repeat_until_refused(node, PRODUCE)
    assert -2 * len(JOB) < data_bytes(node) - LIMIT_BYTES - ALLOWANCE_BYTES // 4 <= 0
    expanded = repeat_until_refused(node, EXPAND)
    assert -2 * len(JOB) < data_bytes(node) - LIMIT_BYTES - ALLOWANCE_BYTES // 2 <= 0
    assert node.pipeline([("LLEN", "ready"), ("LLEN", "small")]) == [produced + expanded, 1000 - expanded]
    assert_same_data(node, replica)

    consume = "redis.call('LPOP', 'ready') return redis.call('INCR', 'done')"
    assert [node.call("EVAL", consume, 0) for _ in range(expanded + 5)][-1] == expanded + 5
    assert repeat_until_refused(node, PRODUCE) in (4, 5)


def test_setting_options_gives_no_new_overdraft(start_limited):
    node = start_limited()
    fill_up(node)
    assert repeat_until_refused(node, PRODUCE)
    node.configure(maxmemory=LIMIT_BYTES, maxmemory_samples=7)
    assert repeat_until_refused(node, PRODUCE) == 0


def test_script_that_allows_oom_has_the_same_overdraft(start_limited):
    node = start_limited()
    fill_up(node)
    assert repeat_until_refused(node, "#!lua flags=allow-oom\n" + PUSH)
    assert data_bytes(node) <= LIMIT_BYTES + ALLOWANCE_BYTES // 4


@pytest.mark.parametrize("policy", POLICIES)
def test_what_eviction_frees_is_no_overdraft(start_limited, policy):
    node = start_limited(policy)
    for number in range(100):
        assert node.call("EVAL", "return redis.call('SETEX', KEYS[1], 1000, ARGV[1])", 1, number, JOB) == "OK"
    wait_until(lambda: data_bytes(node) <= LIMIT_BYTES)


@pytest.mark.parametrize("write", [("EVAL", PUSH, 0, JOB), ("RPUSH", "ready", JOB)], ids=["script", "plain"])
def test_dead_keys_give_way(start_limited, start_replica, write):
    node = start_limited(active_expire="off")
    replica = start_replica(node)
    node.call("SET", "dead", JOB * 10)
    fill_up(node)
    node.call("PEXPIRE", "dead", 1)
    outlive(1)
    assert transact(node, write) == [1]
    assert data_bytes(node) <= LIMIT_BYTES
    assert_same_data(node, replica)


# Transactions.


@pytest.mark.parametrize("policy", ["noeviction", *POLICIES])
@pytest.mark.parametrize("first", [("PING",), ("CONFIG", "GET", "port")], ids=["undoable", "forecast"])
def test_bits_of_one_bitmap_cost_one_bitmap(start_limited, policy, first):
    node = start_limited(policy)
    fill(node, names("key", 2000), "EX", 1000, value_bytes=1000)
    assert transact(node, first, *set_bits(400))[1:] == [0] * 400
    assert evicted(node) == 0


@pytest.mark.parametrize("policy", POLICIES)
def test_transaction_evicts_for_what_it_added(start_limited, start_replica, policy):
    node = start_limited(policy)
    replica = start_replica(node)
    fill_up(node, "EX", 1000)
    assert transact(node, *set_bits(400)) == [0] * 400
    assert LIMIT_BYTES - 50 * KB < data_bytes(node) <= LIMIT_BYTES
    assert node.call("BITCOUNT", "bitmap") == 400
    assert_same_data(node, replica)


ADDING_NOTHING = {
    "overwrite": [("SET", "large", JOB)] * 30,
    "replace": [("DEL", "large"), ("SET", "other", JOB)],
    "add first": [("SET", "other", JOB), ("DEL", "large")],
    "temporary": [("COPY", "large", "copy"), ("STRLEN", "copy"), ("DEL", "copy")],
    "declined": [("SET", "large", JOB * 2, "NX"), ("LPUSHX", "absent", JOB)],
    "in place": [("SETRANGE", "large", 5, VALUE), ("SETBIT", "large", 9, 1)],
}


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_transaction_that_adds_nothing_works_and_evicts_nothing(start_limited, policy):
    node = start_limited(policy, script_max_memory=MB)
    for name, commands in ADDING_NOTHING.items():
        node.call("FLUSHALL")
        node.configure(maxmemory=0)
        fill(node, names("key", 1000), value_bytes=1000)
        node.pipeline([("SET", "large", JOB), ("SET", "spare", 1), ("DEL", "spare")])
        node.configure(maxmemory=data_bytes(node) + KB)
        reply = transact(node, *commands)
        assert not any(map(error_code, [reply, *reply])), name
        assert evicted(node) == 0, name


def test_reads_and_deletes_work_whatever_their_size(start_limited):
    node = start_limited(script_max_memory=10 * KB)
    node.call("RPUSH", "list", *range(100_000))
    fill_up(node)
    node.configure(maxmemory=KB)
    keys = names("key", 3000)
    reply = transact(node, ("LTRIM", "list", 0, 0), *[(word, key) for key in keys for word in ("GET", "DEL")])
    assert reply == ["OK"] + [VALUE, 1] * len(keys)


def test_without_maxmemory_a_transaction_has_no_budget(start):
    node = start(script_max_memory=10 * KB)
    assert transact(node, *[("SET", key, JOB) for key in names("key", 50)]) == ["OK"] * 50


TOO_MUCH = {
    "copies": [("SETRANGE", "seed", 900 * KB, "x"), *[("COPY", "seed", key) for key in names("copy", 500)]],
    "one command": [("SETRANGE", "huge", 500 * MB, "x")],
    "arguments": [("SET", key, JOB, "EX", 1000) for key in names("job", 50)],
    "many keys": [("SET", key, "") for key in names("new", 20_000)] + [("SETRANGE", "huge", LIMIT_BYTES, "x")],
    "forecast": [("CLIENT", "SETNAME", "named"), ("SETRANGE", "huge", LIMIT_BYTES, "x")],
    "script": [("EVAL", "for i = 1, 200 do redis.call('SET', i, ARGV[1]) end", 0, JOB)],
}


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru", "volatile-lru"])
@pytest.mark.parametrize("excess", TOO_MUCH)
def test_undone_transaction_leaves_no_trace(start_limited, start_replica, policy, excess):
    node = start_limited(policy, notify_keyspace_events="KEA")
    replica = start_replica(node)
    fill(node, names("old", 500), "EX", 1000, value_bytes=1000)  # what LRU evicts
    node.pipeline([("RPUSH", "list", *range(5000)), ("HSET", "hash", "a", 1), ("SET", "watched", 1)])
    fill_up(node, "EX", 1000)
    subscriber, watcher, blocked = node.subscribe("*"), node.connect(), node.connect()
    watcher.call("WATCH", "watched")
    blocked.send("BLPOP", "queue", 0)
    wait_until(lambda: node.info()["blocked_clients"] == 1)
    before, evicted_before = contents(node), evicted(node)

    script = "redis.call('HDEL', 'hash', 'a') return 1"
    changes = [("SET", "watched", 2), ("RPUSH", "queue", "job"), ("PUBLISH", "news", "x"), ("EVAL", script, 0)]
    changes += [("LTRIM", "list", 3000, 3010), ("GET", "key:3001"), ("SELECT", 0 if excess == "many keys" else 3)]
    assert error_code(transact(node, *changes, *TOO_MUCH[excess])) == "OOM"

    assert (contents(node), evicted(node)) == (before, evicted_before)
    assert node.call("DBSIZE") == len(before) and node.call("CLIENT", "GETNAME") != b"named"
    assert drain(subscriber) == [] and node.info()["blocked_clients"] == 1
    assert transact(watcher, ("PING",)) == ["PONG"]
    assert_same_data(node, replica)
    sha = hashlib.sha1(script.encode()).hexdigest()
    assert node.call("SCRIPT", "EXISTS", sha) == replica.call("SCRIPT", "EXISTS", sha)


def test_transaction_may_not_evict_its_own_keys_to_fit(start_limited):
    node = start_limited("volatile-lru")
    fill(node, names("lasting", 3000), value_bytes=1000)
    assert error_code(transact(node, *[("SET", key, JOB, "EX", 1000) for key in names("job", 20)])) == "OOM"
    assert evicted(node) == 0


def test_transaction_stops_at_a_scripts_budget(start_limited):
    node = start_limited(script_max_memory=MB)
    reply = transact(node, *[("SET", key, JOB) for key in names("job", 20)])
    assert error_code(reply) == "OOM" and "script-max-memory" in reply
    assert node.call("DBSIZE") == 0


def test_undo_log_that_outgrows_the_budget_ends(start_limited):
    node = start_limited(script_max_memory=MB)
    node.pipeline([("SET", "large", JOB), ("SET", "copy", JOB)])
    assert transact(node, *[("BITOP", "NOT", "copy", "large")] * 500) == [len(JOB)] * 500


def test_limit_holds_when_the_forecast_was_wrong(start_limited):
    node = start_limited()
    copies = [("COPY", "seed", key) for key in names("copy", 100)]
    reply = transact(node, ("CONFIG", "GET", "port"), ("SET", "seed", JOB * 5), *copies)
    assert error_code(reply[-1]) == "OOM"
    assert data_bytes(node) <= LIMIT_BYTES + ALLOWANCE_BYTES // 2


def test_stopped_script_is_undone_alone(start_limited, start_replica):
    node = start_limited(script_max_memory=MB)
    replica = start_replica(node)
    endless = "redis.call('DEL', 'first') while true do redis.call('SET', 'same', ARGV[1]) end"
    first, stopped, last = transact(node, ("SET", "first", 1), ("EVAL", endless, 0, VALUE), ("APPEND", "first", 2))
    assert (first, error_code(stopped), last) == ("OK", "OOM", 2)
    assert node.call("MGET", "first", "same") == [b"12", None]
    assert_same_data(node, replica)


@pytest.mark.parametrize("shebang", ["", "#!lua\n"])
def test_script_without_room_takes_its_transaction_along(start_limited, shebang):
    node = start_limited()
    node.call("RPUSH", "small", "job")
    fill_up(node)
    node.call("EVAL", PRODUCE, 0, JOB)
    assert error_code(transact(node, ("LPOP", "small"), ("EVAL", shebang + PUSH, 0, JOB))) == "OOM"
    assert node.pipeline([("LLEN", "small"), ("LLEN", "ready")]) == [1, 1]


def test_transaction_under_a_lowered_limit(start_limited):
    node = start_limited()
    fill_up(node)
    node.configure(maxmemory=MB)
    assert transact(node, ("DEL", *names("key", 10)), ("SET", "new", VALUE)) == [10, "OK"]
    assert error_code(transact(node, ("DEL", "new"), ("SET", "new", JOB))) == "OOM"
    assert node.call("GET", "new") == VALUE


def test_default_pipeline_of_redis_py(start_limited):
    client = start_limited().client()
    pipeline = client.pipeline()
    for command in set_bits(1000):
        pipeline.execute_command(*command)
    assert pipeline.execute() == [0] * 1000
    for key in names("job", 50):
        pipeline.set(key, JOB)
    with pytest.raises(redis.exceptions.OutOfMemoryError):
        pipeline.execute()
    assert client.keys() == [b"bitmap"]

"""Memory stays within maxmemory, the allowance and one large request, and the node says where it is."""

import contextlib
import select
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from data import assert_same_data, fill, names
from nodes import wait_until
from resp import encode, error_code, pairs

MB = 1 << 20
LIMIT, ALLOWANCE = 24 * MB, 16 * MB
LARGE = b"v" * 7 * MB


@pytest.fixture
def cache(start):
    """Nearly full, and with one large value."""
    node = start(maxmemory=LIMIT, maxmemory_policy="allkeys-lru")
    assert node.call("SET", "large", LARGE) == "OK"
    fill(node, names("key", 1500), value_bytes=10_000)
    return node


def assert_limit_held(node, in_flight_bytes):
    info = node.info()
    assert info["used_memory_peak"] <= LIMIT + ALLOWANCE + in_flight_bytes
    assert info["evicted_keys"] == 0


def at_once(node, count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [node.connect() for _ in range(count)]))


def test_client_that_never_reads_is_not_read_from(cache):
    greedy, requests = cache.connect(), encode("GET", "key:0") * 10_000
    greedy.socket.settimeout(0.5)
    with pytest.raises((TimeoutError, ConnectionError)):
        for _ in range(1000):
            greedy.send_bytes(requests)
    assert cache.call("GET", "large") == LARGE
    assert_limit_held(cache, len(LARGE))


@pytest.mark.parametrize(
    "command", [("GET", "large"), ("GETEX", "large"), ("EVAL", "return redis.call('GET', 'large')", 0)], ids=str
)
def test_large_replies_wait_for_room_and_all_arrive(cache, command):
    waiting = {connection.socket: connection for connection in [cache.connect() for _ in range(20)]}
    for connection in waiting.values():
        connection.send_bytes(encode(*command) + encode("INCR", "served"))
    assert cache.pipeline([("SET", "small", 1), ("GET", "small")]) == ["OK", b"1"]
    wait_until(lambda: b"waiting for buffers" in cache.call("MEMORY", "DOCTOR"), "clients to wait")
    while waiting:
        connection = waiting.pop(select.select(waiting, [], [], 30)[0][0])
        assert connection.read() == LARGE and connection.read() > 0
    assert cache.call("GET", "served") == b"20"
    assert_limit_held(cache, 4 * len(LARGE))


def test_large_requests_come_in_one_at_a_time(cache):
    key = b"k" * 20 * MB
    assert at_once(cache, 12, lambda each: each.pipeline([("EXISTS", key), ("EXISTS", "large")])) == [[0, 1]] * 12
    assert_limit_held(cache, 1.5 * len(key))


def test_large_transactions_come_in_one_at_a_time(cache):
    commands = [encode("MULTI"), *[encode("EXISTS", "k" * 10_000)] * 1500, encode("EXEC")]

    def transact(connection):
        connection.send_bytes(b"".join(commands))
        return [connection.read() for _ in commands][-1]

    assert at_once(cache, 10, transact) == [[0] * 1500] * 10
    assert_limit_held(cache, 20 * MB)


STALLS = {
    "request": lambda: encode("EXISTS", LARGE * 2)[:-10],
    "transaction": lambda: encode("MULTI") + encode("EXISTS", LARGE * 2),
    "reply": lambda: encode("MGET", "large", "large", "large"),
}


@pytest.mark.parametrize("stall", STALLS)
def test_client_that_stalls_while_others_wait_is_closed(cache, stall):
    stalled = cache.connect()
    stalled.send_bytes(STALLS[stall]())
    wait_until(lambda: cache.info()["mem_clients_normal"] > 2 * len(LARGE))
    assert cache.call("EXISTS", LARGE * 2) == 0
    assert cache.info()["evicted_clients"] == 1
    stalled.read_until_closed()


def subscribers(node, count, channel="news"):
    return [node.subscribe(channel) for _ in range(count)]


def test_large_messages_are_kept_once_and_reach_every_subscriber(cache):
    listeners, messages = subscribers(cache, 20), [b"first", LARGE, b"between", b"w" * 7 * MB, b"last"]
    with ThreadPoolExecutor(len(listeners)) as pool:
        heard = pool.map(lambda listener: [listener.read()[-1] for _ in messages] == messages, listeners)
        assert [cache.call("PUBLISH", "news", message) for message in messages] == [20] * 5
        assert all(heard)
    assert_limit_held(cache, 2 * len(LARGE))


@pytest.mark.parametrize("message_bytes", [100, 4000, 20_000])
def test_burst_of_messages_to_many_subscribers_stays_within_the_allowance(cache, message_bytes):
    listeners = subscribers(cache, 600)
    messages = [name.ljust(message_bytes, b".") for name in names("message", 60_000 // message_bytes)]
    cache.pipeline([("MULTI",), *(("PUBLISH", "news", message) for message in messages), ("EXEC",)])
    for listener in listeners[::50]:
        assert [listener.read()[-1] for _ in messages] == messages
    assert cache.call("PUBLISH", "news", "again") == len(listeners)
    assert_limit_held(cache, 0)


def test_subscribers_that_do_not_read_hold_one_large_message_on_top(cache):
    for number in range(3):
        subscribers(cache, 2, f"news:{number}")
    assert [cache.call("PUBLISH", f"news:{number}", b"m" * 12 * MB) for number in range(3)] == [2] * 3
    assert cache.info()["evicted_clients"] == 4


def test_subscriptions_and_watches_have_a_limit(cache):
    hoarder, other, name = cache.connect(), cache.connect(), b"n" * MB
    replies = [hoarder.call("WATCH", name + bytes([number])) for number in range(8)]
    assert (replies[0], error_code(replies[-1])) == ("OK", "OOM")
    assert error_code(other.call("SUBSCRIBE", name * 2)) == "OOM"
    hoarder.pipeline([("MULTI",), ("SET", "unguarded", 1), ("EXEC",)])
    assert cache.call("EXISTS", "unguarded") == 0
    assert other.call("SUBSCRIBE", name * 2)[-1] == 1


@pytest.mark.parametrize("backlog", ["1mb", "1gb"])
def test_frozen_replica_costs_no_more_than_the_allowance(start, start_replica, backlog):
    primary = start(maxmemory=LIMIT, maxmemory_policy="allkeys-lru", repl_backlog_size=backlog)
    replica = start_replica(primary)
    with contextlib.ExitStack() as frozen:
        replica.process.send_signal(signal.SIGSTOP)
        frozen.callback(replica.process.send_signal, signal.SIGCONT)
        for _ in range(4):
            fill(primary, names("key", 2200), value_bytes=10_000)
        assert_limit_held(primary, 0)
    assert ("repl-backlog-size is more than" in primary.log()) == (backlog == "1gb")
    wait_until(lambda: primary.info()["sync_full"] == 2)
    assert_same_data(primary, replica)


def members(total_bytes):
    return [name.ljust(1000, b".") for name in names("member", total_bytes // 1000)]


def paired(first, items):
    return [word for item in items for word in (first or item[:20], item)]


TOO_LARGE = {
    "set": lambda: [("SET", "new", b"x" * 5 * MB)],
    "mset": lambda: [("MSET", *paired(None, members(5 * MB)))],
    "append": lambda: [("APPEND", "string", b"x" * 3 * MB)],
    "setrange": lambda: [("SETRANGE", "string", 5 * MB, "x")],
    "setbit": lambda: [("SETBIT", "string", 8 * 5 * MB, 1)],
    "hset": lambda: [("HSET", "new", *paired(None, members(5 * MB)))],
    "rpush": lambda: [("RPUSH", "new", *members(5 * MB))],
    "sadd": lambda: [("SADD", "new", *members(5 * MB))],
    "zadd": lambda: [("ZADD", "new", *paired(1, [name.ljust(50) for name in names("member", 40_000)]))],
    "multi": lambda: [("MULTI",), *[("RPUSH", "new", *members(MB))] * 5, ("EXEC",)],
}


@pytest.mark.parametrize("write", TOO_LARGE)
def test_write_that_cannot_fit_is_refused_and_evicts_nothing(start, write):
    node = start(maxmemory=4 * MB, maxmemory_policy="allkeys-lru")
    fill(node, [b"string"], value_bytes=2 * MB)
    fill(node, names("key", 1000), value_bytes=1000)
    assert "OOM" in node.pipeline(TOO_LARGE[write]())[-1]
    assert (node.call("DBSIZE"), node.call("STRLEN", "string")) == (1001, 2 * MB)


def test_arguments_of_a_read_only_script_cost_no_key(cache):
    assert cache.call("EVAL_RO", "return #ARGV[1]", 0, LARGE) == len(LARGE)
    assert cache.info()["evicted_keys"] == 0


def test_percentage_reads_as_bytes_and_is_rewritten_as_typed(start, tmp_path):
    file = tmp_path / "lapse.conf"
    file.write_text("maxmemory 75%\n")
    node = start(file)
    whole = node.info()["total_system_memory"]
    assert int(node.config("maxmemory")) == node.info()["maxmemory"] == whole * 75 // 100
    for bad in ["0%", "101%", "%", "7.5%"]:
        assert "from 1 to 100" in node.call("CONFIG", "SET", "maxmemory", bad)
    assert error_code(node.call("CONFIG", "SET", "maxmemory", 1, "hz", "x")) == "ERR"
    for value, size in [("75%", whole * 75 // 100), ("100mb", 100 * MB), ("10%", whole // 10)]:
        node.configure(maxmemory=value)
        assert node.call("CONFIG", "REWRITE") == "OK"
        assert (file.read_text().split("\n")[0], node.info()["maxmemory"]) == (f"maxmemory {value}", size)


def test_parts_add_up(cache, start_replica):
    start_replica(cache)
    cache.call("EVAL", "return redis.call('SET', 'a', ARGV[1])", 0, "x" * 100_000)
    info, stats = cache.info("memory"), pairs(cache.call("MEMORY", "STATS"))
    parts = {
        "used_memory_dataset": b"dataset.bytes",
        "mem_tables": b"overhead.db.hashtable.lut",
        "mem_clients_normal": b"clients.normal",
        "mem_tls": b"tls",
        "mem_replication_backlog": b"replication.backlog",
        "mem_clients_slaves": b"clients.slaves",
        "used_memory_scripts": b"lua.caches",
    }
    assert all(info[field] > 0 and abs(info[field] - stats[name]) < 20_000 for field, name in parts.items())
    assert sum(info[field] for field in parts) == info["used_memory"]
    assert sum(stats[name] for name in parts.values()) == stats[b"total.allocated"]
    assert (
        info["used_memory_dataset"]
        == sum(cache.pipeline(("MEMORY", "USAGE", key) for key in cache.call("KEYS", "*"))) - 8 * stats[b"keys.count"]
    )
    assert info["mem_allowance"] == ALLOWANCE

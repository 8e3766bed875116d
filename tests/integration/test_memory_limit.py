"""The data stays within maxmemory, and the node says where its memory is. test_buffers.py has what comes on top."""

import pytest

from data import fill, names
from resp import error_code, pairs

MB = 1 << 20
LIMIT, ALLOWANCE = 24 * MB, 16 * MB
LARGE = b"v" * 7 * MB


@pytest.fixture
def cache(start):
    """Nearly full, and with one large value."""
    node = start(maxmemory=LIMIT, maxmemory_policy="allkeys-lru", buffer_allowance=ALLOWANCE)
    assert node.call("SET", "large", LARGE) == "OK"
    fill(node, names("key", 1500), value_bytes=10_000)
    return node


def test_subscriptions_and_watches_have_a_limit(cache):
    hoarder, other, name = cache.connect(), cache.connect(), b"n" * MB
    replies = [hoarder.call("WATCH", name + bytes([number])) for number in range(8)]
    assert (replies[0], error_code(replies[-1])) == ("OK", "OOM")
    assert error_code(other.call("SUBSCRIBE", name * 2)) == "OOM"
    hoarder.pipeline([("MULTI",), ("SET", "unguarded", 1), ("EXEC",)])
    assert cache.call("EXISTS", "unguarded") == 0
    assert other.call("SUBSCRIBE", name * 2)[-1] == 1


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


@pytest.mark.parametrize("command", [("EXPIRE", 1000), ("GETEX", "EX", 1000)], ids=lambda command: command[0])
def test_first_ttls_on_a_full_node_stay_within_the_allowance(start, command):
    node = start(maxmemory_policy="noeviction", buffer_allowance=ALLOWANCE)
    keys = [b"%08d" % number for number in range(10_000)]
    fill(node, keys, value_bytes=4096 - 16)  # eight more bytes take each to the next size class
    limit = node.info()["used_memory_dataset"]
    node.call("CONFIG", "SET", "maxmemory", limit)
    name, *options = command
    refused = [key for key in keys if error_code(node.call(name, key, *options)) == "OOM"]
    assert keys[0] not in refused
    assert node.call("TTL", refused[0]) == -1
    assert node.info()["used_memory_dataset"] <= limit + ALLOWANCE // 2 + 4096
    assert (node.call("EXPIRE", keys[0], 2000), node.call("EXPIRE", refused[0], 0)) == (1, 1)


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
    assert float(stats[b"dataset.percentage"]) == 100 * stats[b"dataset.bytes"] / stats[b"total.allocated"]
    assert float(stats[b"peak.percentage"]) == 100 * stats[b"total.allocated"] / stats[b"peak.allocated"]
    assert (b"jemalloc" in cache.call("MEMORY", "MALLOC-STATS")) == (info["mem_allocator"] == "jemalloc")
    assert (
        info["used_memory_dataset"]
        == sum(cache.pipeline(("MEMORY", "USAGE", key) for key in cache.call("KEYS", "*"))) - 8 * stats[b"keys.count"]
    )
    assert info["mem_allowance"] == ALLOWANCE

"""No client can tell that values are compressed: on any node, through failovers and restarts, or in the background."""

import random

import pytest

from compressible import COMPRESSING, SAMPLES, compressed_count, records, store_samples, train
from data import assert_same_data, contents, names
from nodes import run_lapsed, wait_until, wait_until_following
from resp import drain
from sentinels import crash_and_restart, greet
from test_export import run_cli

KEYS = names("key", 2000)
VALUE = SAMPLES[0]
READS = [
    *["GET a", "MGET a b nothing a", "STRLEN a", "GETRANGE a 5 -5", "SUBSTR a -20 -1", "LCS a b", "LCS a b IDX"],
    *["TYPE a", "OBJECT ENCODING a", "OBJECT REFCOUNT a", "SCAN 0 TYPE string MATCH a COUNT 100000", "DIGEST a"],
    *["GETBIT a 9", "BITCOUNT a", "BITCOUNT a 3 99 BIT", "BITPOS a 1 7", "BITFIELD_RO a GET u8 80", "PFCOUNT a"],
    *["LLEN a", "HGET a f", "SORT_RO list BY nosort GET *"],
]
WRITES = [
    *["APPEND a tail", "SETRANGE a 10 middle", "SETRANGE a 5000 far", "SETBIT a 9 0", "BITFIELD a INCRBY u8 80 1"],
    *["BITOP XOR c a b", "BITOP NOT a a", "INCR a", "DECRBY a 2", "INCRBYFLOAT a 1.5", "INCREX a", "PFADD a x"],
    *["PFMERGE c a", "GETSET a short", "GETDEL a", "GETEX a PXAT 7000000000000", "GETEX a PERSIST", "SET a 1 GET"],
    *["SET a 1 NX GET", "SET a 1 IFEQ value", "SET a 1 IFNE value", "DELEX a IFEQ value", "MSETNX a 1 c 2"],
    *["RENAME a b", "RENAME a " + "long" * 100, "COPY a c", "COPY a c DB 1", "MOVE a 1", "SWAPDB 0 1", "UNLINK a"],
    *["PEXPIREAT a 7000000000000", "SORT list BY nosort GET * STORE c", "SADD a x", "SUNIONSTORE c a"],
]


def wait_for_compressed(node, count):
    wait_until(lambda: compressed_count(node) >= count, f"{count} compressed values")


def fill_compressed(node):
    train(node)
    stored = store_samples(node, KEYS)
    wait_for_compressed(node, len(KEYS))
    return stored


def assert_holds(node, stored):
    assert node.call("MGET", *stored) == list(stored.values())


def test_every_command_on_a_compressed_value_does_what_redis_does(start, start_replica, start_oracle):
    """The keys are new each time, since one that was changed in place stays plain for a while."""
    oracle, primary = start_oracle("redis-8"), start(**COMPRESSING)
    replica = start_replica(primary)
    train(primary)
    for number, line in enumerate(READS + WRITES):
        words = {name: f"{name}{number}" for name in "abc"} | {"value": VALUE}
        command = [words.get(word, word) for word in line.split()]
        for node in (oracle, primary):
            node.pipeline([("MSET", words["a"], VALUE, words["b"], SAMPLES[1]), ("RPUSH", "list", words["a"])])
        assert compressed_count(primary) == 2, line
        replica.catch_up(primary)
        expected = oracle.call(*command)
        assert primary.call(*command) == expected, line
        assert line in WRITES or replica.call(*command) == expected, line
        replica.catch_up(primary)
        assert contents(primary) == contents(replica) == contents(oracle), line
        for node in (oracle, primary):
            node.pipeline([("SELECT", 1), ("FLUSHDB",), ("SELECT", 0), ("FLUSHDB",)])


def test_operands_need_not_fit_the_buffer_allowance_together(start, start_oracle):
    oracle, node = start_oracle("redis-8"), start(**COMPRESSING, buffer_allowance="4mb")
    chance = random.Random(1)
    long_keys, common = names("long", 24), records(chance, 1000)
    values = {key: common + records(chance, chance.randint(150_000, 250_000)) for key in long_keys}
    values |= {"twin": values[long_keys[-1]], "number": b"12", "short": VALUE[:40]}
    for each in (oracle, node):
        for key, value in values.items():
            each.pipeline([("SET", key, value), ("RPUSH", "list", key, "nothing")])
    wait_for_compressed(node, len(long_keys) + 1)

    for options in ["", "DESC", "LIMIT 30 9", "LIMIT 40 2 GET *"]:
        command = ["SORT", "list", "BY", "*", "ALPHA", *options.split()]
        assert node.call(*command) == oracle.call(*command), options
    for logic in ["AND", "OR", "XOR", "DIFF", "DIFF1", "ANDOR", "ONE"]:
        for keys in [long_keys, long_keys[:2], long_keys[:4], ["short", *long_keys[:3], "number"]]:
            commands = [("BITOP", logic, "result", *keys), ("DIGEST", "result")]
            assert node.pipeline(commands) == oracle.pipeline(commands), (logic, keys)


def test_reads_of_parts_share_one_decompression_and_see_each_write(start):
    node = start(**COMPRESSING)
    train(node)
    reads = [
        ("GETRANGE", "a", 0, 30),
        ("GETBIT", "a", 9),
        ("BITCOUNT", "a", 0, 0),
        ("BITFIELD_RO", "a", "GET", "u8", 0),
    ]
    for value in [VALUE, VALUE[:15] + b"x" + VALUE[16:]]:
        before = node.info()["decompressions"]
        replies = node.pipeline([("MULTI",), ("SET", "a", value), *reads * 3, ("EXEC",)])[-1]
        assert replies[1:] == [value[:31], 0, value[0].bit_count(), [value[0]]] * 3
        assert node.info()["decompressions"] == before + 1


def test_a_replica_resumes_across_the_reuse_of_a_dictionarys_id(start, start_replica, start_proxy):
    primary = start(**COMPRESSING, repl_backlog_size="64mb")
    fill_compressed(primary)
    link = start_proxy(primary)
    middle = start_replica(link)
    last = start_replica(middle)
    link.cut()
    primary.configure(value_compression="no")
    wait_until(lambda: not primary.info()["compression_dictionaries"], "the dictionary to go")
    stored = {key: b"<p>" + value.upper() for key, value in zip(KEYS, SAMPLES, strict=True)}
    primary.pipeline(("SET", *pair) for pair in stored.items())
    primary.configure(value_compression="yes")
    wait_for_compressed(primary, len(KEYS))
    stored[KEYS[0]] += b"+"
    primary.call("APPEND", KEYS[0], "+")
    link.heal()
    assert_same_data(primary, middle, last)
    assert_holds(last, stored)
    assert compressed_count(last) == len(KEYS) - 1
    assert [node.info()["sync_full"] for node in (primary, middle)] == [1, 1]


@pytest.mark.parametrize("is_running", [True, False])
def test_redis_loads_exports(start, start_oracle, is_running):
    node = start(**COMPRESSING)
    stored = fill_compressed(node)
    if is_running:
        assert run_cli(node, "--rdb", node.directory / "dump.rdb").returncode == 0
    else:
        assert node.call("SAVE") == "OK"
        node.stop()
        assert run_lapsed("--export-rdb", "dump.rdb", cwd=node.directory).returncode == 0
    oracle = start_oracle("redis-7", dir=node.directory)
    wait_until(lambda: oracle.info("persistence")["loading"] == 0, "Redis to load the file")
    assert_holds(oracle, stored)


def test_redis_restores_dumps(start, start_oracle):
    node, oracle = start(**COMPRESSING), start_oracle("redis-7")
    fill_compressed(node)
    assert oracle.call("RESTORE", "restored", 0, node.call("DUMP", KEYS[0])) == "OK"
    assert node.call("MIGRATE", *oracle.address, KEYS[1], 1, 10000) == "OK"
    assert oracle.pipeline([("GET", "restored"), ("SELECT", 1), ("GET", KEYS[1])])[::2] == SAMPLES[:2]


def test_a_library_reads_its_writes_at_the_end_of_a_chain(start, start_replica):
    primary = start(**COMPRESSING)
    stored = fill_compressed(primary)
    middle = start_replica(primary, replica_writes="forward")
    last = start_replica(middle, replica_writes="forward")
    client, chance = last.client(), random.Random(1)
    for size in [47, 48, 700, 5000, 70_000, 256 << 10, (256 << 10) + 1]:
        value = stored[f"new:{size}"] = records(chance, size)
        assert client.set(f"new:{size}", value) and client.get(f"new:{size}") == value
        assert client.eval("return redis.call('GET', KEYS[1])", 1, f"new:{size}") == value
    assert_holds(last, stored)
    assert_same_data(primary, middle, last)
    assert compressed_count(last) > len(KEYS)


def test_a_promoted_replica_carries_on(start_nodes):
    old, *others = nodes = start_nodes(**COMPRESSING)
    greet(*nodes)
    stored = fill_compressed(old)
    assert old.call("FAILOVER") == "OK"
    new = wait_until(lambda: next((node for node in others if node.info()["role"] == "master"), None))
    followers = [node for node in nodes if node is not new]
    wait_until_following(new, followers)
    stored |= store_samples(new, names("later", 50))  # too few to train on
    wait_for_compressed(old, len(stored))
    assert_holds(old, stored)
    assert_same_data(new, *followers)


@pytest.mark.parametrize("command", ["SAVE", "BGREWRITEAOF", "PING"])
def test_values_outlast_a_crash(start, command):
    node = start(**COMPRESSING, appendonly="no" if command == "SAVE" else "yes", appendfsync="always")
    stored = fill_compressed(node)
    node.call(command)
    crash_and_restart(node)
    wait_until(lambda: node.call("DBSIZE") == len(stored), "the files to load")
    assert compressed_count(node) == len(stored)
    assert_holds(node, stored)


def test_background_work_is_neither_a_write_nor_a_use(start_nodes):
    nodes = primary, replica = start_nodes(replicas=1, notify_keyspace_events="KEAnm", maxmemory_policy="allkeys-lfu")
    for node in nodes:
        node.configure(lfu_decay_time=0)
    stored = store_samples(primary, KEYS)
    replica.catch_up(primary)
    listeners = [node.subscribe("__key*") for node in nodes]
    watchers = [node.connect(3) for node in nodes]
    for watcher in watchers:
        watcher.pipeline([("CLIENT", "TRACKING", "ON"), ("MGET", *KEYS), ("WATCH", *KEYS)])

    def frequencies():
        return [node.pipeline(("OBJECT", "FREQ", key) for key in KEYS) for node in nodes]

    before = frequencies()
    for choice, count in [("yes", len(KEYS)), ("no", 0)]:
        primary.configure(value_compression=choice)
        wait_until(lambda count=count: compressed_count(replica) == count, f"{count} compressed values")
    assert frequencies() == before
    assert [drain(each) for each in listeners + watchers] == [[]] * 4
    assert [each.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1] for each in watchers] == [["PONG"]] * 2
    assert_holds(replica, stored)


def test_a_full_node_evicts_nothing_to_turn_it_off(start_nodes):
    primary, replica = start_nodes(replicas=1, **COMPRESSING, maxmemory="3mb", maxmemory_policy="allkeys-lru")
    train(primary)
    keys = list(store_samples(primary, names("key", 45_000)))
    assert primary.info()["evicted_keys"] > 0

    def values(node):
        return [value for start in range(0, len(keys), 500) for value in node.call("MGET", *keys[start : start + 500])]

    held = values(primary)
    assert sum(len(value) for value in held if isinstance(value, bytes)) > 6 << 20
    wait_until(lambda: not primary.info()["compression_pass_running"], "the old values to be compressed")
    passes = primary.info()["compression_passes"]
    primary.configure(value_compression="no")
    wait_until(lambda: primary.info()["compression_passes"] > passes, "a pass over the values")
    assert compressed_count(primary) > 0
    replica.catch_up(primary)
    assert values(primary) == values(replica) == held


def test_a_full_node_that_may_not_evict_refuses_to_make_a_value_plain(start):
    node = start(**COMPRESSING, maxmemory_policy="noeviction")
    stored = fill_compressed(node)
    info = node.info("memory")
    node.configure(maxmemory=info["used_memory"] - info["mem_not_counted_for_evict"] + 100_000)
    replies = node.pipeline(("APPEND", key, "+") for key in KEYS)
    assert isinstance(replies[0], int) and replies[-1].code == "OOM"
    for key, reply in zip(KEYS, replies, strict=True):
        stored[key] += b"+" if isinstance(reply, int) else b""
    assert_holds(node, stored)

"""Compressed values in hashes, small and large."""

import random
import shutil

import pytest

from compressible import COMPRESSING, SAMPLES, compressed_count, records, train
from data import assert_same_data, contents, names
from nodes import ROOT, run_lapsed, wait_until
from resp import drain, pairs
from sentinels import crash_and_restart
from test_export import run_cli
from test_loading import LOG, RECORD_DICTIONARY_PUT, RECORD_SELECT, SNAPSHOT, YEAR_2200_MS, log_with_batch

RECORD_CREATE, RECORD_PUT_COMPRESSED_FIELD, TYPE_HASH = 14, 46, 4
LONG = [sample for sample in SAMPLES if len(sample) >= 256]
LINES = [
    *["HGET a f", "HMGET a f nothing g f", "HSTRLEN a f", "HEXISTS a f", "HLEN a", "HSETNX a f x", "HSET a f x"],
    *["HSCAN a 0 MATCH f COUNT 1000", "HINCRBY a f 1", "HINCRBYFLOAT a f 1", "HDEL a f"],
    *["HGETDEL a FIELDS 2 f f", "HGETEX a PXAT 7000000000000 FIELDS 2 f g", "HGETEX a PXAT 1 FIELDS 1 f"],
    *["HSETEX a PXAT 7000000000000 FIELDS 2 f value new value", "HPEXPIREAT a 7000000000000 FIELDS 1 f"],
    *["SORT list BY nosort GET *->f GET *->g", "SORT list BY *->f ALPHA", "SORT list BY *->g"],
    *["COPY a b", "COPY a b DB 1", "RENAME a b", "MOVE a 1", "SWAPDB 0 1", "UNLINK a", "SET a 1"],
    *["PEXPIREAT a 7000000000000", "HSET a long_name value"],
]


def fields_of(count):
    return {name: LONG[number % len(LONG)] for number, name in enumerate(names("field", count))}


def store_hashes(node, small=300, large=1500):
    """Returns how many values it has stored that can be compressed."""
    hashes = {key: {"state": 1, "data": LONG[number % len(LONG)]} for number, key in enumerate(names("small", small))}
    hashes["large"] = fields_of(large)
    node.pipeline(("HSET", key, *(word for pair in each.items() for word in pair)) for key, each in hashes.items())
    node.pipeline([("HPEXPIREAT", "large", YEAR_2200_MS, "FIELDS", 1, "field:1")])
    node.pipeline([("HPEXPIREAT", "small:1", YEAR_2200_MS, "FIELDS", 1, "data")])
    return small + large


def wait_for_count(node, count):
    wait_until(lambda: compressed_count(node) == count, f"{count} compressed values")


@pytest.mark.parametrize("others", [0, 40])
def test_commands_do_what_redis_does(start, start_replica, start_oracle, others):
    oracle, primary = start_oracle("redis-8"), start(**COMPRESSING)
    replica = start_replica(primary)
    train(primary)
    fields = {"f": LONG[0], "g": LONG[1]} | fields_of(others)
    for line in LINES:
        command = [{"value": LONG[2], "long_name": "n" * 9000}.get(word, word) for word in line.split()]
        for node in (oracle, primary):
            node.pipeline([*(("HSET", "a", *pair) for pair in fields.items()), ("RPUSH", "list", "a", "b")])
        assert compressed_count(primary) == len(fields), line
        assert primary.call(*command) == oracle.call(*command), line
        replica.catch_up(primary)
        assert contents(primary) == contents(replica) == contents(oracle), line
        assert compressed_count(replica) == compressed_count(primary), line
        for node in (oracle, primary):
            node.pipeline([("SELECT", 1), ("DEL", "a", "b"), ("SELECT", 0), ("DEL", "a", "b", "list")])
        assert compressed_count(primary) == 0, line


@pytest.mark.parametrize("count", [3, 40])
def test_reads_in_any_order_give_plain_values(start, count):
    node, fields = start(**COMPRESSING), fields_of(count)
    train(node)
    node.pipeline(("HSET", "a", *pair) for pair in fields.items())
    assert compressed_count(node) == count
    assert sorted(node.call("HVALS", "a")) == sorted(fields.values())
    assert sorted(node.call("HKEYS", "a")) == sorted(fields)
    assert pairs(node.call("HRANDFIELD", "a", count, "WITHVALUES")) == fields
    assert pairs(node.call("HRANDFIELD", "a", -9, "WITHVALUES")).items() <= fields.items()
    assert node.call("RESTORE", "b", 0, node.call("DUMP", "a")) == "OK"
    assert pairs(node.call("HGETALL", "b")) == fields and compressed_count(node) == 2 * count


def test_a_long_number_is_still_a_number(start):
    node, keys = start(**COMPRESSING), names("number", 1000)
    node.pipeline(("HSET", key, "f", f"{number}." + "0" * 600) for number, key in enumerate(keys))
    wait_for_count(node, len(keys))
    assert node.call("HINCRBYFLOAT", keys[7], "f", 0.5) == b"7.5"
    node.call("RPUSH", "list", keys[10], keys[9])
    assert node.call("SORT", "list", "BY", "*->f") == [keys[9], keys[10]]


def test_the_encoding_is_that_of_the_plain_hash(start):
    plain, node, chance = start(), start(**COMPRESSING), random.Random(1)
    train(node)
    commands = []
    for key in names("hash", 30):
        for _ in range(25):
            commands += [("HSET", key, chance.randrange(15), records(chance, chance.randrange(200, 1300)))]
            commands += [("OBJECT", "ENCODING", key)]
    expected = plain.pipeline(commands)
    assert node.pipeline(commands) == expected and {b"listpack", b"hashtable"} < set(expected)
    assert compressed_count(node) > 0


def test_a_failed_script_brings_compressed_values_back(start):
    node = start(**COMPRESSING, script_max_memory="2mb")
    train(node)
    count = store_hashes(node, small=3, large=40)
    before = contents(node)
    script = """for _, key in ipairs(KEYS) do
        redis.call('HSET', key, 'data', 1, 'field:1', ARGV[1], 'new', ARGV[1]) redis.call('HDEL', key, 'field:2') end
        redis.call('FLUSHALL') local all = {} while true do all[#all + 1] = {} end"""
    assert "memory" in node.call("EVAL", script, 2, "small:1", "large", LONG[9]).lower()
    assert contents(node) == before and compressed_count(node) == count


def test_old_values_are_compressed_and_made_plain_unseen(start_nodes, start_replica):
    nodes = primary, replica = start_nodes(replicas=1, notify_keyspace_events="KEAnm", maxmemory_policy="allkeys-lfu")
    for node in nodes:
        node.configure(lfu_decay_time=0)
    count, keys = store_hashes(primary), ["large", *names("small", 300)]
    replica.catch_up(primary)
    before, plain_bytes = contents(primary), primary.call("MEMORY", "USAGE", "large")
    listeners = [node.subscribe("__key*") for node in nodes]
    watchers = [node.connect(3) for node in nodes]
    for watcher in watchers:
        watcher.pipeline([("CLIENT", "TRACKING", "ON"), *(("HLEN", key) for key in keys), ("WATCH", *keys)])

    def traits():
        return [node.pipeline(("OBJECT", word, key) for key in keys for word in ["FREQ", "ENCODING"]) for node in nodes]

    old_traits = traits()
    primary.configure(value_compression="yes")
    wait_for_count(replica, count)
    assert primary.call("MEMORY", "USAGE", "large") < plain_bytes / 2
    late = start_replica(primary)
    late.catch_up(primary)
    assert compressed_count(late) == count and contents(late) == before
    primary.configure(value_compression="no")
    wait_until(lambda: replica.info()["compression_dictionaries"] == 0, "the dictionaries to go")
    assert traits() == old_traits and primary.call("MEMORY", "USAGE", "large") == plain_bytes
    assert [drain(each) for each in listeners + watchers] == [[]] * 4
    assert [each.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1] for each in watchers] == [["PONG"]] * 2
    assert contents(primary) == before
    assert_same_data(primary, replica, late)


def test_a_full_node_evicts_nothing_to_turn_it_off(start):
    node = start(**COMPRESSING, maxmemory_policy="allkeys-lru")
    train(node)
    count = store_hashes(node, small=2000, large=4000)
    wait_until(lambda: not node.info()["compression_pass_running"], "the old values to be compressed")
    before, info = contents(node), node.info()
    node.configure(maxmemory=info["used_memory"] - info["mem_not_counted_for_evict"] + 100_000, value_compression="no")
    wait_until(lambda: node.info()["compression_passes"] > info["compression_passes"], "a pass over the values")
    assert 0 < compressed_count(node) < count and node.info()["evicted_keys"] == 0
    assert contents(node) == before


@pytest.mark.parametrize("command", ["SAVE", "PING"])
def test_values_outlast_a_crash(start, command):
    node = start(**COMPRESSING, appendonly="no" if command == "SAVE" else "yes", appendfsync="always")
    count = store_hashes(node)
    wait_for_count(node, count)
    node.pipeline([(command,), ("SET", "synced", 1), ("DEL", "synced")])
    before = node.pipeline([("HMGET", "large", *fields_of(1500)), ("HGETALL", "small:1")])
    crash_and_restart(node)
    wait_until(lambda: not node.info("persistence")["loading"], "the files to load")
    assert compressed_count(node) == count
    assert node.pipeline([("HMGET", "large", *fields_of(1500)), ("HGETALL", "small:1")]) == before


def test_redis_loads_an_export(start, start_oracle):
    start_oracle("redis-7.4").stop()  # skips before Redis 7.0 fails on the file
    node = start(**COMPRESSING)
    wait_for_count(node, store_hashes(node))
    assert run_cli(node, "--rdb", node.directory / "dump.rdb").returncode == 0
    oracle = start_oracle("redis-7.4", dir=node.directory)
    wait_until(lambda: oracle.info("persistence")["loading"] == 0, "Redis to load the file")
    assert contents(oracle) == contents(node)


@pytest.mark.parametrize("claimed_bytes", [300, 30_000])
def test_a_damaged_value_gives_errors_that_name_its_key(start, tmp_path, claimed_bytes):
    """The greater length makes the hash large."""
    strings = [b"a dictionary", b"broken", b"broken", b"f", (claimed_bytes - 1).to_bytes(3, "little") + b"not zstd"]
    kinds = [RECORD_SELECT, RECORD_DICTIONARY_PUT, RECORD_CREATE, RECORD_PUT_COMPRESSED_FIELD]
    numbers = [0, 0, 0, 0, 2 * TYPE_HASH, 0]  # in zigzag form
    columns = [bytes(kinds), bytes(4), bytes(map(len, strings)), bytes(numbers), b"".join(strings)]
    batch = b"".join(bytes([number << 3 | 2, len(column)]) + column for number, column in enumerate(columns, 1))
    (tmp_path / LOG).write_bytes(log_with_batch(batch))
    problem = "the value of key 'broken' is damaged"
    exported = run_lapsed("--export-rdb", "export.rdb", cwd=tmp_path)
    assert exported.returncode == 1 and problem in exported.stderr

    node = start(dir=tmp_path, save="")
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
    node.call("RPUSH", "names", "broken")
    for line in [
        *["HGET broken f", "HMGET broken f", "HGETALL broken", "HVALS broken", "HSCAN broken 0", "DUMP broken"],
        *["HRANDFIELD broken 1 WITHVALUES", "HGETDEL broken FIELDS 1 f", "HINCRBYFLOAT broken f 1"],
        "SORT names BY nosort GET *->f",
    ]:
        assert problem in str(node.call(*line.split())), line
    assert node.pipeline([("HSTRLEN", "broken", "f"), ("HSET", "broken", "f", 1)]) == [claimed_bytes, 0]
    assert compressed_count(node) == 0


@pytest.mark.parametrize("name", [SNAPSHOT, LOG])
def test_the_sample_files_open_whole(start, tmp_path, name):
    """The log goes on to add a field, and then to make all plain and drop the dictionary."""
    shutil.copy(ROOT / "tests/samples/version-1-compressed-fields" / name, tmp_path)
    node = start(dir=tmp_path, save="")
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
    form = b'{"order":%d,"status":"awaiting shipment","payment_method":"bank transfer","notes":[]}'
    later = {b"later": form % 3 * 4} if name == LOG else {}
    assert pairs(node.call("HGETALL", "small")) == {b"lasting": form % 1 * 4, b"expiring": form % 2 * 4} | later
    assert abs(node.call("HPEXPIRETIME", "small", "FIELDS", 1, "expiring")[0] - YEAR_2200_MS) < 1000
    assert pairs(node.call("HGETALL", "large")) == {b"%d" % number: form % number * 4 for number in range(30)}
    assert (node.info()["decompressions"] > 0) == (name == SNAPSHOT)

"""DUMP and RESTORE, with real servers at the other end. The differential tests compare their options and errors."""

import math
import random
import struct

import pytest

from data import assert_same_data, contents, fill, names, scan
from footer import payload
from rdb import (
    INTEGERS,
    RARE_BODIES,
    SOURCES,
    collections,
    fill_with_every_encoding,
    listpack,
    short,
    start_source,
    values,
    ziplist,
)
from resp import drain, error_code

HUGE = b"\x81" + struct.pack(">Q", 2**62)
BAD_BODIES = {
    "nothing": b"",
    "string cut short": b"\x00\x05abc",
    "huge string": b"\x00" + HUGE,
    "huge count": b"\x01" + HUGE + short(b"a"),
    "impossible compression": b"\x00\xc3\x02\x80\x10\x00\x00\x00\x00a",
    "compressed to another length": b"\x00\xc3\x02\x05\x00a",
    "reference before the start": b"\x00\xc3\x02\x03\x20\x09",
    "bytes left over": b"\x00" + short(b"a") + b"b",
    "empty set": b"\x02\x00",
    "only empty nodes": b"\x12\x01\x02" + listpack(),
    "unknown node": b"\x12\x01\x03" + listpack(b"a"),
    "member twice": b"\x02\x03" + short(b"a", b"b", b"a"),
    "long member twice": b"\x02\x03" + short(b"a member of some length", b"b", b"a member of some length"),
    "member twice among many": b"\x02\x40\xc9" + short(*(b"m%d" % (number % 200) for number in range(201))),
    "integer twice in two forms": b"\x02\x02\xc0\x07" + short(b"7"),
    "scored member twice": b"\x11" + listpack(b"a", b"2", b"b", b"1", b"a", b"0"),
    "list with bytes left over": b"\x01\x01" + short(b"a", b"b"),
    "integer twice": b"\x0b" + short(struct.pack("<IIhh", 2, 2, 7, 7)),
    "integers of no width": b"\x0b" + short(struct.pack("<II", 0, 2**32 - 1)),
    "field twice": b"\x10" + listpack(b"f", b"1", b"f", b"2"),
    "half a pair": b"\x0d" + ziplist(b"f", b"1", b"g"),
    "wrong count": b"\x14" + listpack(b"a", count=2),
    "NaN": b"\x05\x01" + short(b"a") + struct.pack("<d", math.nan),
    "NaN as a length": b"\x03\x01" + short(b"a") + b"\xfd",
    "NaN as text": b"\x11" + listpack(b"a", b"nan"),
}


def transfer(source, target):
    keys = sorted(scan(source))
    payloads = source.pipeline(("DUMP", key) for key in keys)
    replies = target.pipeline(("RESTORE", key, 0, each) for key, each in zip(keys, payloads, strict=True))
    assert set(replies) == {"OK"}


@pytest.mark.parametrize("name", SOURCES)
def test_every_value_goes_both_ways_and_reaches_replicas(start, primary, replica, name):
    source = start_source(start, name)
    fill_with_every_encoding(source)
    expected = values(source)
    transfer(source, primary)
    assert values(primary) == expected
    assert_same_data(primary, replica)

    source.call("FLUSHALL")
    transfer(replica, source)
    assert values(source) == expected


def test_rare_encodings_mean_what_they_do_in_redis(start, primary):
    oracle = start_source(start, "redis-7")
    for node in [oracle, primary]:
        assert set(node.pipeline(("RESTORE", name, 0, payload(body)) for name, body in RARE_BODIES.items())) == {"OK"}
    assert values(primary) == values(oracle)


def lookups(key, kind, members):
    if kind == "list":
        return [("LRANGE", key, 0, -1), ("LINDEX", key, len(members) // 2)]
    return [({"set": "SISMEMBER", "hash": "HGET", "zset": "ZRANK"}[kind], key, member) for member in members]


@pytest.mark.parametrize("count", [1, 128, 129, 512, 513])
def test_each_restored_member_is_found_at_the_limits_of_the_encodings(start, primary, count):
    oracle, chance = start_source(start, "redis-7"), random.Random(count)
    texts = ["t" * length for length in [*range(35), 63, 64, 128, 129, 223, 224, 512, 513]] + ["-", "-0", "07", "1x"]
    fillers = [chance.randrange(-(2**bits), 2**bits) for bits in range(10, 64) for _ in range(12)]
    for pool in [[*INTEGERS, *fillers], [*texts, *INTEGERS, *names("m", count)], ["x" * 65535], ["x" * 65536]]:
        members = list(dict.fromkeys(pool))[:count]
        chance.shuffle(members)
        oracle.call("FLUSHALL")
        oracle.pipeline([("RPUSH", "list", *members), ("SADD", "set", *members)])
        oracle.pipeline(("HSET", "hash", member, chance.choice(members)) for member in members)
        oracle.pipeline(("ZADD", "zset", chance.choice([0, 1, -2.5, "inf"]), member) for member in members)
        for kind in ["list", "set", "hash", "zset"]:
            expected = oracle.pipeline(lookups(kind, kind, members))
            for source, key, target in [(oracle, kind, primary), (primary, "copy", primary), (primary, "copy", oracle)]:
                assert target.call("RESTORE", "copy", 0, source.call("DUMP", key), "REPLACE") == "OK"
                assert target.pipeline(lookups("copy", kind, members)) == expected, kind


def test_a_small_set_may_come_with_its_integers_in_any_order(primary):
    assert primary.call("RESTORE", "set", 0, payload(b"\x14" + listpack(b"9", b"a", b"3", b"5"))) == "OK"
    assert primary.call("SMISMEMBER", "set", 3, 5, 9, "a", 4) == [1, 1, 1, 1, 0]


def test_a_bad_payload_changes_nothing(start):
    node = start(notify_keyspace_events="KEAn", maxmemory="1mb", maxmemory_policy="allkeys-lru")
    node.call("SET", "key", "old")
    before, listener = contents(node), node.subscribe("__key*")
    for name, body in BAD_BODIES.items():
        assert node.call("RESTORE", "key", 0, payload(body), "REPLACE").startswith("ERR Bad data format"), name
    assert "a module's value" in node.call("RESTORE", "key", 0, payload(b"\x07"), "REPLACE")
    good = payload(b"\x00" + short(b"new"))
    for bad in [b"", good[:-1], good.replace(b"new", b"now"), payload(b"\x00" + short(b"new"), version=15)]:
        assert node.call("RESTORE", "key", 0, bad, "REPLACE") == "ERR DUMP payload version or checksum are wrong"
    assert contents(node) == before
    assert drain(listener) == []


def test_a_small_payload_cannot_pass_maxmemory(start):
    oracle = start_source(start, "redis-7")
    oracle.call("SETRANGE", "string", 8 << 20, "x")
    oracle.call("RPUSH", "list", *["x" * 1000] * 8000)
    node = start(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    fill(node, names("kept", 100))
    for key in ["string", "list"]:
        small = oracle.call("DUMP", key)
        assert len(small) < 300_000
        assert error_code(node.call("RESTORE", key, 0, small)) == "OOM"
    assert node.call("DBSIZE") == 100


@pytest.mark.parametrize("length", [1, 30, 61, 130, 3000])
def test_a_restored_value_takes_no_more_room_than_was_made(primary, length):
    for command in collections("any", [f"{number:x>{length}}" for number in range(300_000 // (length + 100))]):
        primary.configure(maxmemory=0)
        primary.call(*command)
        dumped = primary.call("DUMP", command[1])
        primary.call("FLUSHALL")
        assert primary.call("RESTORE", "key", 0, dumped) == "OK"
        needed = primary.call("MEMORY", "USAGE", "key")
        primary.call("FLUSHALL")
        primary.configure(maxmemory=needed - 1)
        assert error_code(primary.call("RESTORE", "key", 0, dumped)) == "OOM", command[0]


def test_idle_time_and_frequency_are_taken(either):
    value = payload(b"\x00" + short(b"value"))
    assert either.call("RESTORE", "idle", 0, value, "IDLETIME", 5000) == "OK"
    assert 4999 <= either.call("OBJECT", "IDLETIME", "idle") < 5100
    either.configure(maxmemory_policy="allkeys-lfu", lfu_decay_time=0)
    assert either.call("RESTORE", "frequent", 0, value, "FREQ", 100) == "OK"
    assert either.call("OBJECT", "FREQ", "frequent") == 100


def test_a_large_restore_takes_less_scratch_memory_where_the_allowance_is_small(start):
    source = start_source(start, "redis-7")
    source.call("EVAL", "for i = 0, 300000 do redis.call('ZADD', 'key', i, 'm' .. i) end", 0)
    dumped = source.call("DUMP", "key")

    def peak_growth_bytes(node):
        before = node.peak_resident_bytes()
        assert node.pipeline([("RESTORE", "key", 0, dumped), ("ZRANK", "key", "m123456")]) == ["OK", 123456]
        return node.peak_resident_bytes() - before

    tight, roomy = start(buffer_allowance="16mb"), start(buffer_allowance="1gb")
    assert peak_growth_bytes(tight) < 0.8 * peak_growth_bytes(roomy) or tight.is_sanitized

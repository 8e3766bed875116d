"""Streams in DUMP's payloads and in RDB files, with real servers at the other end."""

import random
import struct

import pytest

from data import assert_same_data, contents, without_layout
from footer import payload
from nodes import wait_until
from rdb import INTEGERS, SOURCES, TEXTS, listpack, short, start_source
from resp import Error, error_code, pairs

KEYS = ["jobs", "sizes", "trimmed away", "never filled"]
GREATEST = 2**64 - 1


def fill(node):
    """The sizes lie on both sides of each step in the forms of a listpack's item."""
    noise = random.Random(1).randbytes
    long = [noise(length) for length in [125, 126, 4095, 4096, 16377, 16378, 16379, 2**21 - 6, 2**21 - 5]]
    ids = [f"{number // 3 * 1000 + 1}-{number % 3 * 2**40}" for number in range(600)] + [f"{GREATEST}-{GREATEST}"]
    commands = [("XADD", "jobs", name, "job", at, *["extra", ""] * (at % 7 == 3)) for at, name in enumerate(ids)]
    commands += [("XADD", "sizes", f"1-{at}", each, each) for at, each in enumerate([*INTEGERS, *TEXTS, *long])]
    commands += [("XADD", "trimmed away", "MAXLEN", 0, "5-5", "f", "v")]
    commands += [("XGROUP", "CREATE", key, 12, 0, "MKSTREAM") for key in KEYS]
    commands += [("XGROUP", "CREATE", "jobs", "late", ids[300]), ("XGROUP", "CREATECONSUMER", "jobs", "late", "idle")]
    commands += [("XREADGROUP", "GROUP", 12, name, "COUNT", 40, "STREAMS", "jobs", ">") for name in ["a", 7, "", "a"]]
    commands += [("XCLAIM", "jobs", 12, "b", 0, ids[50], "TIME", 1000, "RETRYCOUNT", 2**40)]
    commands += [
        ("XACK", "jobs", 12, *ids[10:90:3]),
        ("XDEL", "jobs", *ids[:250:9]),
        ("XTRIM", "jobs", "MINID", ids[5]),
    ]
    assert not [reply for reply in node.pipeline(commands) if isinstance(reply, Error)]


def without(reply, names):
    if not isinstance(reply, list):
        return reply
    return [
        without(item, names)
        for at, item in enumerate(reply)
        if not any(word in names for word in reply[max(at - 1, 0) : at + 1])
    ]


def streams(node, source_name):
    """Redis 6 has no counts of past entries, and no times of activity."""
    newer = [
        b"max-deleted-entry-id",
        b"entries-added",
        b"recorded-first-entry-id",
        b"entries-read",
        b"lag",
        b"active-time",
    ]
    replies = node.pipeline(("XINFO", "STREAM", key, "FULL", "COUNT", 0) for key in KEYS)
    is_old = source_name == "redis-6" or (source_name == "redis-7" and node.is_redis_7_0)
    return without(without_layout(replies), [b"lag", *newer] if is_old else [b"lag"])


def transfer(source, target):
    payloads = source.pipeline(("DUMP", key) for key in KEYS)
    assert (
        target.pipeline(("RESTORE", key, 0, each, "REPLACE") for key, each in zip(KEYS, payloads, strict=True))
        == ["OK"] * 4
    )


def import_from(start, source):
    assert source.call("SAVE") == "OK"
    node = start(dir=source.directory)
    wait_until(lambda: node.info("persistence")["loading"] == 0, "the import")
    return node


@pytest.mark.parametrize("name", SOURCES)
def test_streams_are_restored_and_imported_and_go_back(start, primary, replica, name):
    source = start_source(start, name)
    if name == "redis-7" and source.is_redis_7_0:
        pytest.skip("there is no Redis 7.4: tests/run installs it where there is micromamba")
    fill(source)
    expected = streams(source, name)
    transfer(source, primary)
    assert streams(primary, name) == expected
    assert_same_data(primary, replica)
    assert contents(import_from(start, source)) == contents(primary)
    if name == "redis-6":
        return  # it cannot read the kind of stream that Redis 7.2 brought

    if name in ("redis-8", "valkey-9.1"):  # they cannot read Redis 7.4's items of these sizes either
        entries = primary.call("XRANGE", "sizes", "-", "+")
        primary.call("XDEL", "sizes", *(at for at, (_, value) in entries if len(value) in (16378, 2**21 - 6)))
        replica.catch_up(primary)
        expected = streams(primary, name)
    source.configure(sanitize_dump_payload="yes")
    transfer(replica, source)
    assert streams(source, name) == expected
    assert source.call("XREVRANGE", "sizes", "+", "-") == primary.call("XREVRANGE", "sizes", "+", "-")


def test_what_only_redis_8_has_costs_no_entry(start):
    source = start_source(start, "redis-8")
    jobs = source.pipeline(("XADD", "jobs", "IDMP", f"producer {at % 2}", at, "*", "job", at) for at in range(5))
    source.call("XGROUP", "CREATE", "jobs", "workers", 0)
    source.call("XREADGROUP", "GROUP", "workers", "first", "STREAMS", "jobs", ">")
    assert source.call("XNACK", "jobs", "workers", "FAIL", "IDS", 2, jobs[3], jobs[1]) == 2
    source.call("SET", "after", "the stream")
    node = import_from(start, source)
    assert node.call("XRANGE", "jobs", "-", "+") == source.call("XRANGE", "jobs", "-", "+")
    assert pairs(node.call("XINFO", "GROUPS", "jobs")[0])[b"pending"] == len(jobs)
    assert node.call("XAUTOCLAIM", "jobs", "workers", "second", 10**9, 0, "JUSTID")[1] == [jobs[1], jobs[3]]


def raw_id(ms):
    return struct.pack(">QQ", ms, 0)


def body(entries=(b"2", b"0", b"0", b"v", b"4"), counters=b"\1\1\0", pending=(1,), owned=(1,), groups=1):
    """Of the oldest kind: the entry 1-0 with the field f, and a group with one consumer."""
    node = short(raw_id(1)) + listpack(b"1", b"0", b"1", b"f", b"0", *entries)
    group = short(b"g") + bytes([1, 0, len(pending)]) + b"".join(raw_id(ms) + bytes(8) + b"\1" for ms in pending)
    consumer = b"\1" + short(b"c") + bytes(8) + bytes([len(owned)]) + b"".join(map(raw_id, owned))
    return b"\x0f\1" + node + counters + bytes([groups]) + (group + consumer) * groups


BAD_BODIES = {
    "node cut short": body(entries=(b"2", b"0", b"0")),
    "items left over": body(entries=(b"2", b"0", b"0", b"v", b"4", b"2")),
    "text as a number": body(entries=(b"2", b"x", b"0", b"v", b"4")),
    "no fields": body(entries=(b"0", b"0", b"0", b"0", b"4")),
    "huge count of fields": body(entries=(b"0", b"0", b"0", b"-1", b"4")),
    "the ID 0-0": body(entries=(b"2", b"-1", b"0", b"v", b"4")),
    "wrong length": body(counters=b"\2\1\0"),
    "last ID too low": body(counters=b"\1\0\1"),
    "pending twice": body(pending=(1, 1)),
    "pending without a consumer": body(owned=()),
    "owned but not pending": body(owned=(1, 2)),
    "owned twice": body(owned=(1, 1)),
    "group twice": body(groups=2),
}


def test_a_damaged_stream_is_refused(primary):
    assert primary.call("RESTORE", "jobs", 0, payload(body())) == "OK"
    expected = contents(primary)
    for name, bad in BAD_BODIES.items():
        assert error_code(primary.call("RESTORE", "jobs", 0, payload(bad), "REPLACE")) == "ERR", name
    assert contents(primary) == expected


@pytest.mark.parametrize(("node_entries", "name_count"), [(100, 1), (1, 1), (100, 7)])
def test_restore_asks_for_about_the_room_that_a_stream_takes(start, node_entries, name_count):
    node = start(stream_node_max_entries=node_entries)
    script = "for i = 1, 5000 do redis.call('XADD', 's', '*', 'temperature of room ' .. i % ARGV[1], i) end"
    node.call("EVAL", script, 0, name_count)
    size_bytes, payload = node.call("MEMORY", "USAGE", "s"), node.call("DUMP", "s")
    node.pipeline([("DEL", "s"), ("CONFIG", "SET", "maxmemory", size_bytes * 9 // 10)])
    assert node.call("RESTORE", "s", 0, payload).startswith("OOM")
    node.call("CONFIG", "SET", "maxmemory", size_bytes * 5 // 2)
    assert node.call("RESTORE", "s", 0, payload) == "OK"

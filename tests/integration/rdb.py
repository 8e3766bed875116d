"""The servers that write RDB data for the tests, values in all their encodings, and payloads that no server writes."""

import random
import struct

import pytest

from data import contents
from footer import payload
from nodes import ORACLE, ROOT
from resp import Error

SOURCES = {
    "redis-6": ROOT / ".cache/redis-6/bin/redis-server",
    "redis-7.2": ROOT / ".cache/redis-7.2/bin/redis-server",
    "redis-7": ORACLE,
    "redis-8": ROOT / ".cache/redis-8/bin/redis-server",
    "valkey-8": ROOT / ".cache/valkey-8/valkey-server",
    "valkey-9.0": ROOT / ".cache/valkey-9.0/bin/valkey-server",
    "valkey-9.1": ROOT / ".cache/valkey-9.1/bin/valkey-server",
}

FAR_OFF_MS = 7 * 10**12 + 1
INTEGERS = [0, 12, 13] + [
    sign * 2**bits + step for bits in [7, 12, 15, 23, 31, 62] for sign in [1, -1] for step in [-1, 0]
]
TEXTS = ["", "007", "-0", b"\0\xff\r\n", 2**63 - 1, -(2**63), 2**63, "x" * 63, "y" * 64]
SCORES = [0, 1, -1, 0.1, -2.5, 2**53, "1e308", "5e-324", "inf", "-inf"]


def start_source(start, name, **options):
    if not SOURCES[name].exists():
        pytest.skip(f"there is no {name}: tests/run installs it where there is micromamba")
    return start(binary=[SOURCES[name]], save="", **options)


def collections(name, members):
    return [
        ("RPUSH", f"list:{name}", *members),
        ("SADD", f"set:{name}", *members),
        ("HSET", f"hash:{name}", *(word for pair in zip(members, reversed(members), strict=True) for word in pair)),
        ("ZADD", f"zset:{name}", *(word for i, each in enumerate(members) for word in (SCORES[i % len(SCORES)], each))),
    ]


def fill_with_every_encoding(node):
    """The lengths lie on both sides of each step in the forms of a length."""
    noise = random.Random(1).randbytes
    long = [noise(length) for length in [125, 126, 250, 251, 254, 4095, 4096, 16377, 16378, 16379, 16383, 16384]]
    strings = [*INTEGERS, *TEXTS, *long, "ab" * 100_000, noise(300_000)]
    commands = [("SET", f"string:{number}", string) for number, string in enumerate(strings)]
    commands += [("SET", key, "named") for key in ["", 12345, "k" * 300, b"\0\xff"]]
    commands += [("PFADD", "sketch", *range(50))]
    commands += collections("small", INTEGERS + TEXTS) + collections("long", [*long, "z" * 70_000])
    commands += collections("many", [f"member:{number}" for number in range(3000)])
    for bits in [15, 31, 63]:
        commands += collections(bits, [-(2**bits), -1, 0, 2**bits - 1])
    commands += [("CONFIG", "SET", f"{kind}-max-ziplist-value", 100_000) for kind in ["hash", "zset"]]
    commands += [("CONFIG", "SET", "list-compress-depth", 1)]
    commands += collections("packed", long) + collections("compressed", [f"{number:050}" for number in range(1000)])
    commands += [("PEXPIREAT", f"{kind}:{name}", FAR_OFF_MS) for kind in ["list", "hash"] for name in ["small", "many"]]
    commands += [("PEXPIREAT", "string:0", FAR_OFF_MS)]
    assert not [reply for reply in node.pipeline(commands) if isinstance(reply, Error)]


def values(node):
    """As data.contents, but with scores as numbers, and no deadlines: Redis 6 cannot tell those."""
    return {
        place: (kind, list(zip(value[::2], map(float, value[1::2]), strict=True)) if kind == "zset" else value)
        for place, (kind, value, _) in contents(node).items()
    }


def library_payload(*codes):
    return payload(b"".join(b"\xf5\x80" + struct.pack(">I", len(code)) + code.encode() for code in codes), 10)


def short(*strings):
    """Strings of under 64 bytes, each behind its length."""
    return b"".join(bytes([len(string)]) + string for string in strings)


def listpack(*strings, count=None):
    items = b"".join(bytes([0x80 | len(string)]) + string + bytes([len(string) + 1]) for string in strings)
    return short(struct.pack("<IH", len(items) + 7, len(strings) if count is None else count) + items + b"\xff")


def ziplist(*strings):
    items, last = b"", b""
    for string in strings:
        last = bytes([len(last)]) + short(string)
        items += last
    return short(struct.pack("<IIH", len(items) + 11, len(items) + 10 - len(last), len(strings)) + items + b"\xff")


# Encodings that servers still read, but no longer write or write only for huge values.
RARE_BODIES = {
    "plain list": b"\x01\x02" + short(b"a", b"a"),
    "scores as text": b"\x03\x03" + short(b"a", b"1.5", b"b") + b"\xfe" + short(b"c") + b"\xff",
    "zipmap": b"\x09" + short(b"\x02" + short(b"f") + b"\x01\x02v.." + short(b"g") + b"\x00\x00\xff"),
    "one ziplist": b"\x0a" + ziplist(b"a", b"b"),
    "plain and empty nodes": b"\x12\x03\x01" + short(b"a") + b"\x02" + listpack() + b"\x02" + listpack(b"b"),
    "uncounted listpack": b"\x10" + listpack(b"f", b"v", count=0xFFFF),
}

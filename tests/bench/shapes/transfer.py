"""DUMP, RESTORE and MIGRATE of every type. A server restores the payload that it has dumped itself, and some of those
that Redis packs."""

import contextlib
import os
import struct

from footer import payload
from nodes import LOOPBACK
from rig import CLIENT_CORE, Rig
from shape import Shape, chunked

LISTPACK_HASH, LISTPACK_SET = b"\x10", b"\x14"


def values(draw):
    """Pairs of a label, and a function that gives the commands for the key "v"."""

    def string(text):
        return lambda: ("SET", "v", text())

    def collection(head, count, item):
        return lambda: chunked(f"{head} v", (item(number) for number in range(count)))

    def stream(count, pending):
        entries = (("XADD", "v", "*", "sensor", draw.text(12), "reading", draw.randrange(10_000)) for _ in range(count))
        yield from entries
        if pending:
            yield from ["XGROUP CREATE v g 0", "XREADGROUP GROUP g ann STREAMS v >"]

    yield "a string of 32 bytes", string(lambda: draw.text(draw.size(32)))
    yield "a string of 100 KB", string(lambda: draw.text(draw.size(100_000)))
    for nominal in [10, 100, 10_000]:
        count = draw.size(nominal)
        yield f"a list of {nominal:,}", collection("RPUSH", count, lambda _: draw.text(16))
        yield f"a hash of {nominal:,}", collection("HSET", count, lambda i: (f"field:{i}", draw.text(16)))
        yield f"a set of {nominal:,}", collection("SADD", count, lambda i: f"member:{i}")
        yield f"a set of {nominal:,} integers", collection("SADD", count, lambda _: draw.randrange(10**9))
        yield f"a sorted set of {nominal:,}", collection("ZADD", count, lambda i: (draw.randrange(10**6), f"m:{i}"))
        yield f"a stream of {nominal:,}", lambda count=count: stream(count, False)
    yield "a stream of 1,000 pending", lambda: stream(draw.size(1000), True)
    fields = [f"field:{number}" for number in range(draw.size(100))]
    expiring = [("HSET", "v", field, draw.text(16)) for field in fields]
    yield "a hash of 100 with TTLs", [*expiring, ("HEXPIRE", "v", 10_000, "FIELDS", len(fields), *fields)]


def packed(kind, strings):
    """As one listpack. Each string has under 64 bytes."""
    items = b"".join(bytes([0x80 | len(string)]) + string + bytes([len(string) + 1]) for string in strings)
    pack = struct.pack("<IH", len(items) + 7, len(strings)) + items + b"\xff"
    return payload(kind + struct.pack(">H", 0x4000 | len(pack)) + pack, 11)


def start_target(server):
    """Another server of the same binary, on the load's core. It ends with the shape's connections."""
    stack = contextlib.ExitStack()
    server.opened.append(stack)
    binary = f"/proc/{server.process.pid}/exe"
    return {"port": stack.enter_context(Rig(os.readlink(binary), 1).server(str(CLIENT_CORE))).port}


def migration_shapes(draw):
    value, head = draw.text(draw.size(32)), f"MIGRATE {LOOPBACK} {{port}}"
    target = {"ask": start_target, "most": 32, "value": value}
    moving = {"request": f"{head} key{{n}} 0 5000 REPLACE", "before": "SET key{n} {value}"} | target
    yield Shape("MIGRATE of a string", **moving)
    yield Shape("MIGRATE of a string, unpipelined", **moving | {"most": 1})
    keys = [f"key{number}" for number in range(draw.size(100))]
    request = (*head.split(), "", 0, 5000, "COPY", "REPLACE", "KEYS", *keys)
    yield Shape("MIGRATE COPY of 100 strings", request, [("SET", key, value) for key in keys], **target)
    for label, data in values(draw):
        if label.endswith(("100 KB", "hash of 100", "of 10,000")):
            yield Shape(f"MIGRATE COPY of {label}", f"{head} v 0 5000 COPY REPLACE", data, **target)


def shapes(draw):
    yield from migration_shapes(draw)
    dumped = {"ask": lambda server: {"payload": server.call("DUMP", "v")}, "keeps": True}
    for label, data in values(draw):
        yield Shape(f"DUMP of {label}", "DUMP v", data)
        yield Shape(f"RESTORE of {label}", "RESTORE copy 0 {payload} REPLACE", data, **dumped)

    names = [b"name:%03d" % number for number in range(draw.size(100))]
    for label, kind, items in [
        ("hash", LISTPACK_HASH, [word for name in names for word in (name, draw.text(16))]),
        ("set", LISTPACK_SET, names),
    ]:
        yield Shape(f"RESTORE of Redis's {label} of 100", ("RESTORE", "copy", 0, packed(kind, items), "REPLACE"))

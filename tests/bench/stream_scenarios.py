"""Scenarios for streams. An entry has one field, of 32 or of 1,000 bytes."""

import time

from collection_scenarios import sync_and_delete

VALUE_BYTES = [32, 1000]
ADD = "XADD key:{key} * job {value}"
MS = 1_700_000_000_000


def fill(server, keys, count, value_bytes, first_sequence=10**12):
    """The sequence numbers start with a 1, so that a template can name them."""
    for template in ["XGROUP CREATE key:{key} workers 0 MKSTREAM", f"XSETID key:{{key}} {MS}-{first_sequence - 1}"]:
        server.load(template, requests=keys, keys=keys, in_order=True)
    adding = f"XADD key:{{key}} {MS}-* job {{value}}"
    server.load(adding, requests=keys * count, keys=keys, value_bytes=value_bytes, in_order=True)


def consuming_ns(server, keys, count, at_once):
    """For each entry. All are read, and then all are acknowledged."""
    options = {"requests": keys * count // at_once, "keys": keys, "members": count // at_once, "in_order": True}
    ids = [f"{MS}-1{{member}}{digit if at_once > 1 else ''}" for digit in range(at_once)]
    cost_ns = server.load(f"XREADGROUP GROUP workers consumer COUNT {at_once} STREAMS key:{{key}} >", **options)
    cost_ns += server.load(["XACK", "key:{key}", "workers", *ids], **options)
    assert server.call("XPENDING", b"key:%012d" % 0, "workers")[0] == 0
    return cost_ns / at_once


def streams(rig):
    """CPU for adding to 100 capped streams, for consuming them in a group, and for reading ranges."""
    keys = 100
    for value_bytes in VALUE_BYTES:
        count = 10 * rig.scaled(500 if value_bytes < 100 else 200)
        for trimming in ["MAXLEN ~ 1000", "MAXLEN 1000"]:
            with rig.server() as server:
                adding = ADD.replace("*", f"{trimming} *")
                server.load(adding, requests=keys * 1000, keys=keys, value_bytes=value_bytes)
                cost_ns = server.load(adding, requests=2 * keys * count, keys=keys, value_bytes=value_bytes)
                yield f"XADD {trimming}, {value_bytes} bytes (CPU ns)", cost_ns
        for at_once in [10, 1]:
            with rig.server() as server:
                fill(server, keys, count, value_bytes, 10**12 * at_once)
                cost_ns = consuming_ns(server, keys, count, at_once)
                yield f"XREADGROUP COUNT {at_once} and XACK, {value_bytes} bytes (CPU ns an entry)", cost_ns
        with rig.server() as server:
            fill(server, keys, count, value_bytes)
            for at_once, pipeline in [(10, 32), (100, 4)]:
                reading = f"XRANGE key:{{key}} {MS}-1{{member}} + COUNT {at_once}"
                options = {
                    "requests": 2 * keys * count // at_once,
                    "keys": keys,
                    "members": count,
                    "pipeline": pipeline,
                }
                yield f"XRANGE COUNT {at_once}, {value_bytes} bytes (CPU ns)", server.load(reading, **options)


def entries(rig):
    """Memory for each entry of a stream."""
    numbers = "XADD key:{key} * time 1{member} user 4711 price -250 count 3"
    for figure, template, keys, count, value_bytes in [
        ("32 bytes, 10 streams", ADD, 10, rig.scaled(200_000), 32),
        ("32 bytes, streams of 10", ADD, rig.scaled(50_000), 10, 32),
        ("1000 bytes, 10 streams", ADD, 10, rig.scaled(20_000), 1000),
        ("four numbers, 10 streams", numbers, 10, rig.scaled(200_000), 0),
    ]:
        with rig.server() as server:
            server.load(template, requests=10_000, keys=1, first_key=keys, value_bytes=value_bytes)
            empty_bytes = server.memory_bytes()
            server.load(
                template, requests=keys * count, keys=keys, members=count, value_bytes=value_bytes, in_order=True
            )
            server.call("MEMORY", "PURGE")
            time.sleep(rig.scale)  # for rehashing to end, and buffers to be given back
            yield f"stream entry, {figure} (bytes)", (server.memory_bytes() - empty_bytes) / (keys * count)


def huge_stream(rig):
    """A replica syncs one stream of ten million entries, which is then deleted, while a client polls the primary."""
    yield from sync_and_delete(rig, "stream", ADD, "XLEN")

"""Scenarios for TTLs on the fields of hashes, in the shapes of collection_scenarios.py."""

import time

from collection_scenarios import shapes
from rig import percentile, unix_ms

PATIENCE_MS = 5000


def hsetex(ttl):
    return f"HSETEX key:{{key}} {ttl} FIELDS 1 name{{member}} {{value}}"


def fill(server, keys, count, ttl="EX 100000"):
    server.load(hsetex(ttl), requests=keys * count, keys=keys, members=count, in_order=True)


def expired_count(server):
    stats = server.info("stats")
    return stats.get("expired_subkeys", 0) + stats.get("expired_fields", 0)


def fields(rig):
    """CPU for HSETEX, and memory for each field with a TTL."""
    for shape, keys, count in shapes(rig):
        with rig.server() as server:
            empty_bytes = server.memory_bytes()
            fill(server, keys, count)
            server.call("MEMORY", "PURGE")
            time.sleep(rig.scale)  # for rehashing to end, and buffers to be given back
            yield f"field with a TTL, {shape} hash (bytes)", (server.memory_bytes() - empty_bytes) / (keys * count)
            cost_ns = server.load(hsetex("EX 100000"), requests=keys * count, keys=keys, members=count)
            yield f"HSETEX, {shape} hash (CPU ns)", cost_ns
    with rig.server() as server:
        cost_ns = server.load(
            hsetex("EX 100000"), requests=rig.scaled(300_000), keys=1000, members=50, value_bytes=1000
        )
        yield "HSETEX, values of 1,000 bytes (CPU ns)", cost_ns


def lateness_ms(server, keys, count):
    """A field falls due every millisecond. The server's count of reclaimed ones tells when as many have gone."""
    first_ms, delays_ms = int(unix_ms()) + 500, []
    due = (("HSETEX", b"key:%012d" % (n % keys), "PXAT", first_ms + n, "FIELDS", 1, n, "v") for n in range(count))
    assert set(server.pipeline(due)) == {1} and unix_ms() < first_ms
    while len(delays_ms) < count and unix_ms() < first_ms + count + PATIENCE_MS:
        time.sleep(0.0002)
        delays_ms += [unix_ms() - first_ms - n for n in range(len(delays_ms), expired_count(server))]
    return delays_ms + [PATIENCE_MS] * (count - len(delays_ms))


def field_expiry(rig):
    """2,000 fields fall due among a million. Then a million of one hash share a deadline, while a client polls."""
    for shape, keys, count in shapes(rig):
        with rig.server() as server:
            fill(server, keys, count)
            delays_ms = lateness_ms(server, keys, rig.scaled(2000))
            yield f"field reclaimed after its deadline, {shape} hashes, p99 (ms)", percentile(delays_ms, 0.99)

    count = rig.scaled(1_000_000)
    with rig.server() as server:
        deadline_ms = int(unix_ms()) + 1000 + count // 250
        server.call("HSET", b"key:%012d" % 0, "stays", "so that the hash is not deleted whole")
        fill(server, 1, count, f"PXAT {deadline_ms}")
        time.sleep((deadline_ms - unix_ms()) / 1000)

        waits_ms, expired = [], 0
        while expired < count:
            time.sleep(0.0005)
            asked_ms = unix_ms()
            expired = expired_count(server)
            waits_ms.append(unix_ms() - asked_ms)
            assert asked_ms < deadline_ms + 120_000, f"only {expired} fields are reclaimed after two minutes"
        yield "a million fields expire, time to reclaim all (ms)", unix_ms() - deadline_ms
        yield "a million fields expire, client wait, p99 (ms)", percentile(waits_ms, 0.99)

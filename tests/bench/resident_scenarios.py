"""Resident memory against `maxmemory`, under allkeys-lru. Figures are percentages of the limit."""

import time

from rig import SET, percentile

MB = 1 << 20
SMALL_BYTES, LARGE_BYTES = 100, 1000


def cache(rig, limit_bytes):
    return rig.server(maxmemory=limit_bytes, maxmemory_policy="allkeys-lru")


def write(server, first_key, count, value_bytes):
    server.load(SET, requests=count, keys=count, first_key=first_key, in_order=True, value_bytes=value_bytes)


def overfill(server, limit_bytes):
    """Writes small values that are half as much again as the limit."""
    write(server, 0, limit_bytes * 3 // 2 // SMALL_BYTES, SMALL_BYTES)
    assert server.info()["evicted_keys"] > 0


def resident(rig):
    """Resident memory at limits of 100 MB and 1 GB, after inserting 100-byte values well past them."""
    for name, limit_bytes in [("100 MB", rig.scaled(100 * MB)), ("1 GB", rig.scaled(1024 * MB))]:
        with cache(rig, limit_bytes) as server:
            overfill(server, limit_bytes)
            yield f"resident at {name} (%)", 100 * server.memory_bytes() / limit_bytes


def shift(rig):
    """At 1 GB, values change from 100 to 1,000 bytes for a minute, while reads keep a tenth of the small keys alive."""
    limit_bytes, seconds = rig.scaled(1024 * MB), rig.scaled(60)
    with cache(rig, limit_bytes) as server:
        # The keys that will be read are written in turn with nine others, so they are scattered over all the pages.
        kept = limit_bytes // SMALL_BYTES // 10
        in_turn = {"keys": kept, "requests": kept, "in_order": True}
        ten_keys = [word for digit in range(10) for word in (f"{digit}:{{key}}", "{value}")]
        server.load(["MSET", *ten_keys], value_bytes=SMALL_BYTES, **in_turn)
        per_second = 2 * limit_bytes // LARGE_BYTES // seconds
        started, peak_bytes = time.monotonic(), 0
        for second in range(seconds):
            if second % 4 == 0:
                server.load("GET 0:{key}", allow_null=True, **in_turn)
            write(server, second * per_second, per_second, LARGE_BYTES)
            time.sleep(max(0, started + second + 1 - time.monotonic()))
            peak_bytes = max(peak_bytes, server.memory_bytes())
        yield "resident a minute after a shift in size (%)", 100 * server.memory_bytes() / limit_bytes
        yield "resident at the peak of that minute (%)", 100 * peak_bytes / limit_bytes


def lowering(rig):
    """The limit falls from 1 GB to 100 MB, while a client sends PING every half millisecond."""
    high_bytes, low_bytes = rig.scaled(1024 * MB), rig.scaled(100 * MB)
    with cache(rig, high_bytes) as server:
        overfill(server, high_bytes)
        assert server.call("CONFIG", "SET", "maxmemory", low_bytes) == "OK"
        started = time.monotonic()

        def is_down():
            assert time.monotonic() < started + 120, "still over the limit after two minutes"
            info = server.info("memory")
            return info["used_memory"] - info["mem_not_counted_for_evict"] <= low_bytes

        waits_ms = server.waits_ms(is_down)
        yield "lowered limit, time to reach it (ms)", 1000 * (time.monotonic() - started)
        yield "lowered limit, client wait, p99 (ms)", percentile(waits_ms, 0.99)
        time.sleep(30 * rig.scale)
        yield "lowered limit, resident 30 s later (%)", 100 * server.memory_bytes() / low_bytes

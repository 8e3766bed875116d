"""The memory, the delay and the error of the commands that explain the cache."""

import collections
import itertools
import random
import time

from nodes import wait_until
from resp import pairs
from rig import GET, SET, in_background

MB = 1 << 20
LETTERS = "ghijklmnopqrstuvwxyz"  # a word of these is never taken for a number or a hash
VALUE_BYTES = 1000
BATCH = 1000


def word(draw):
    return "".join(draw.choices(LETTERS, k=6))


def pattern_bytes(server):
    rows = map(pairs, server.call("LAPSE", "PATTERNS"))
    return {row[b"pattern"].decode(): row[b"bytes"] for row in rows}


def watch_insight(server, peak):
    connection = server.connect()
    while True:
        fields = dict(line.partition(b":")[::2] for line in connection.call("INFO", "memory").splitlines())
        peak.value = max(peak.value, int(fields[b"mem_insight"]), 1)
        time.sleep(0.01)


def use_odd_names(server, draw, count):
    """Each name is a pattern of its own and up to 1 KB long, and each delete has another caller."""
    for _ in range(0, count, BATCH):
        commands = []
        for _ in range(BATCH):
            key = ":".join(word(draw) for _ in range(draw.randint(1, 8))).ljust(draw.choice([0, 1000]), "x")
            commands += [("SET", key, "v"), ("GET", key), ("GET", key + "z"), ("CLIENT", "SETNAME", word(draw))]
            commands += [("DEL", key)] * draw.randint(0, 1)
        server.pipeline(commands)


def peak_percent_of_budget(rig, limit_bytes):
    draw, keys = random.Random(1), limit_bytes * 3 // 2 // VALUE_BYTES
    with (
        rig.server(maxmemory=limit_bytes, maxmemory_policy="allkeys-density") as server,
        in_background(watch_insight, server) as peak,
    ):
        for _ in range(2):
            use_odd_names(server, draw, rig.scaled(15_000))
            server.load(SET, requests=keys, keys=keys, in_order=True, value_bytes=VALUE_BYTES)
            server.load(GET, requests=keys // 4, keys=keys, allow_null=True)
            server.load("DEL key:{key}", requests=keys // 10, keys=keys)
        use_odd_names(server, draw, BATCH)
        time.sleep(2 * rig.scale)
        assert server.info()["evicted_keys"] > 0
        return 100 * peak.value / max(limit_bytes // 100, 2_000_000)


def longest_delay_s(rig, keys, target_s):
    """Adds new patterns until a pass has seen all keys, so that some come just after it has passed their place."""
    names = map("".join, itertools.product(LETTERS, repeat=3))
    step_s, added_at, longest_s = target_s / 40, {}, 0
    with rig.server() as server:
        server.insert(SET, keys)
        # A key with 1 in 32,768 of the bytes is always sampled.
        value = bytes(server.info()["used_memory"] // 10_000)
        started = due = time.monotonic()
        while added_at or time.monotonic() < started + 3 or server.info("stats")["patterns_scanned_keys"] < keys:
            now = time.monotonic()
            assert now < started + 300, "a change has not shown in five minutes"
            if now >= due and (now < started + 3 or server.info("stats")["patterns_scanned_keys"] < keys):
                server.call("SET", name := next(names), value)
                added_at[name], due = now, now + step_s
            for name in added_at.keys() & pattern_bytes(server):
                longest_s = max(longest_s, time.monotonic() - added_at.pop(name))
                server.call("DEL", name)
            time.sleep(min(step_s / 5, 0.1))
    return longest_s


def worst_error_percent(rig, keys):
    """Sizes have a Pareto distribution. A tenth of the keys have names that follow no pattern."""
    draw, real = random.Random(1), collections.Counter()
    weights = {"page:*:html": 40, "session:*": 24, "user:*:cart": 12, "feed/*": 7, "job-*": 7, None: 10}
    with rig.server() as server:
        for first in range(0, keys, BATCH):
            chosen = draw.choices(list(weights), list(weights.values()), k=BATCH)
            names = [
                pattern.replace("*", str(number)) if pattern else f"{word(draw)}:{word(draw)}"
                for number, pattern in enumerate(chosen, first)
            ]
            server.pipeline(("SET", name, bytes(min(int(100 * draw.paretovariate(1.5)), MB))) for name in names)
            for pattern, used in zip(chosen, server.pipeline(("MEMORY", "USAGE", name) for name in names), strict=True):
                real[pattern] += used
        wait_until(lambda: server.info("stats")["patterns_age_ms"] == 0, "a pass", timeout_s=120)
        shown = pattern_bytes(server)
    large = [pattern for pattern in real if pattern and real[pattern] > 0.05 * real.total()]
    return max(100 * abs(shown.get(pattern, 0) / real[pattern] - 1) for pattern in large)


def explaining(rig):
    """Lapse alone: mem_insight against its budget, and how late and how exact LAPSE PATTERNS is."""
    with rig.server() as server:
        if "mem_insight" not in server.info():
            return
    for name, limit_bytes in [("100 MB", 100 * MB), ("1 GB", 1024 * MB)]:
        yield f"largest mem_insight at {name} (% of budget)", peak_percent_of_budget(rig, rig.scaled(limit_bytes))
    yield "patterns of 75,000 keys, longest delay (s)", longest_delay_s(rig, rig.scaled(75_000), 2)
    yield "patterns of 4 million keys, longest delay (s)", longest_delay_s(rig, rig.scaled(4_000_000), 60 * rig.scale)
    yield "patterns over 5%, largest error in bytes (%)", worst_error_percent(rig, rig.scaled(270_000))

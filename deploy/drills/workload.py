"""An application on redis-py that writes and reads throughout a drill, and remembers what it was promised."""

import bisect
import contextlib
import itertools
import random
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

import redis

from drills.layout import GROUP, NODE_PORT, NODES, SENTINEL_PORT, SENTINELS, Network
from drills.recorder import Recorder

WRITES_PER_SECOND = 500
TIMEOUT_S = 0.5
LASTING_MS = 3_600_000
FLEETING_MS = 500
FLEETING_EVERY = 10
READ_PERIOD_S = 0.1
READ_KEYS = 20
# A key counts as dead this long after its deadline, since a replica only estimates its primary's clock.
GRACE_MS = 50
# A shorter wait for an acknowledgement is not worth a line in the timeline, or a mark in the report.
NOTABLE_GAP_S = 0.25

BALLAST_KEYS = 1000
BALLAST_BYTES = 4000
STORM_KEYS = 100_000
STORM_BATCH = 5000
STORM_LEAD_MS = 3000
STORM_LENGTH_MS = 2000
STORM_SCRIPT = "for i = ARGV[1], ARGV[2] do redis.call('SET', 'storm:' .. i, 'x', 'PXAT', ARGV[3] + i % ARGV[4]) end"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def read_locally(connection: Any) -> None:
    """A node that is cut off serves no fresh read, and it is the one most likely to show a dead key."""
    connection.on_connect()
    connection.send_command("LAPSE", "READS", "LOCAL")
    with contextlib.suppress(redis.ResponseError):  # from Redis, or an older release
        connection.read_response()


class Workload:
    def __init__(self, network: Network, recorder: Recorder, tell: Callable[[str], None]) -> None:
        self.recorder = recorder
        self.tell = tell
        self.acknowledged: dict[str, tuple[str, int]] = {}  # the value and deadline of each lasting key
        self.fleeting: list[tuple[int, str]] = []  # deadlines and keys, in order
        self.dead_keys_seen: set[str] = set()
        self.reads = 0
        self.longest_gap_s = 0.0
        self.last_write_at = time.monotonic()
        self.stopping = threading.Event()

        addresses = [(network.address(host), SENTINEL_PORT) for host in SENTINELS]
        options: dict[str, Any] = {"socket_timeout": TIMEOUT_S, "socket_connect_timeout": TIMEOUT_S}
        self.sentinel: Any = redis.Sentinel(addresses, **options)
        # Besides the replica that Sentinel offers, every node is read, so that none can show a dead key unseen.
        local = {**options, "redis_connect_func": read_locally}
        sources = [self.sentinel.slave_for(GROUP)]
        sources += [redis.Redis(network.address(host), NODE_PORT, **local) for host in NODES]
        self.threads = [threading.Thread(target=self.write, daemon=True)]
        self.threads += [threading.Thread(target=self.read, args=[source], daemon=True) for source in sources]

    def start(self) -> None:
        self.last_write_at = time.monotonic()
        for thread in self.threads:
            thread.start()

    def stop(self) -> None:
        self.note_gap()
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def wait_for_fleeting_keys(self) -> None:
        time.sleep((FLEETING_MS + GRACE_MS) / 1000)

    def note_gap(self) -> float:
        gap_s = time.monotonic() - self.last_write_at
        self.longest_gap_s = max(self.longest_gap_s, gap_s)
        if gap_s >= NOTABLE_GAP_S:
            self.recorder.note_gap(gap_s)
        return gap_s

    def write(self) -> None:
        """Writes each key once, so that no later write can cover a loss."""
        primary = self.sentinel.master_for(GROUP)
        errors: set[str] = set()
        due = time.monotonic()
        for number in itertools.count():
            due = max(due + 1 / WRITES_PER_SECOND, time.monotonic())
            if self.stopping.wait(due - time.monotonic()):
                return
            key = f"key:{number}"
            lasting = number % FLEETING_EVERY != 0
            deadline_ms = now_ms() + (LASTING_MS if lasting else FLEETING_MS)
            try:
                primary.set(key, number, pxat=deadline_ms)
            except redis.RedisError as error:
                if (text := f"{type(error).__name__}: {error}") not in errors:
                    errors.add(text)
                    self.tell(f"a write fails with {text}")
                time.sleep(0.02)
                continue
            self.recorder.note_write()
            if lasting:
                self.acknowledged[key] = (str(number), deadline_ms)
            else:
                bisect.insort(self.fleeting, (deadline_ms, key))
            if (gap_s := self.note_gap()) >= NOTABLE_GAP_S or errors:
                self.tell(f"a write is acknowledged, the first in {gap_s:.2f} s")
            self.last_write_at = time.monotonic()
            errors.clear()

    def read(self, source: Any) -> None:
        """Asks for the keys that died last, and for some that died at any time."""
        while not self.stopping.wait(READ_PERIOD_S):
            count = bisect.bisect(self.fleeting, (now_ms() - GRACE_MS, ""))
            dead = self.fleeting[:count]
            keys = [key for _, key in dead[-READ_KEYS:] + random.sample(dead, min(count, READ_KEYS))]
            try:
                values = source.mget(keys) if keys else []
            except redis.RedisError:
                continue
            self.reads += len(values)
            self.dead_keys_seen.update(key for key, value in zip(keys, values, strict=True) if value is not None)

    def add_ballast(self) -> None:
        """Writes enough that a full sync over a slow link takes a while."""
        deadline_ms = now_ms() + LASTING_MS
        ballast = {f"ballast:{i}": (secrets.token_hex(BALLAST_BYTES // 2), deadline_ms) for i in range(BALLAST_KEYS)}
        pipeline = self.sentinel.master_for(GROUP, socket_timeout=10).pipeline(transaction=False)
        for key, (value, _) in ballast.items():
            pipeline.set(key, value, pxat=deadline_ms)
        pipeline.execute()
        self.acknowledged.update(ballast)

    def brew_storm(self) -> None:
        """Writes many keys that die together, and returns as the first of them does."""
        primary = self.sentinel.master_for(GROUP, socket_timeout=10)
        start_ms = now_ms() + STORM_LEAD_MS
        for first in range(0, STORM_KEYS, STORM_BATCH):
            primary.eval(STORM_SCRIPT, 0, first, first + STORM_BATCH - 1, start_ms, STORM_LENGTH_MS)
        for i in random.sample(range(STORM_KEYS), 2000):
            bisect.insort(self.fleeting, (start_ms + i % STORM_LENGTH_MS, f"storm:{i}"))
        time.sleep(max(0, start_ms - now_ms()) / 1000)

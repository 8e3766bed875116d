"""Plain clients, which know one address each and nothing of Sentinel, and what they were promised.

Every write is an INCR of a key of its own, and is never sent again. So the key's last value is the number of times
that the write ran. Every read asks for each writer's last acknowledged key, and for the one that it has sent since.
"""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import redis

from drills.verdict import PlainFigures

# Longer than a failover, so that a command which waits for the next primary gets its answer.
TIMEOUT_S = 4
LONGEST_PAUSE_S = 0.02
RECONNECT_S = 0.05
BLOCK_S = 0.2
BATCH_KEYS = 1000


class NotForwardingError(Exception):
    """The node is a Redis, or a release that promises a plain client nothing."""


@dataclass
class Writer:
    """The fate of one connection's writes, by key."""

    keys: Iterator[str]
    sent: list[str] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def call(connection: Any, *command: Any) -> Any:
    connection.send_command(*command)
    return connection.read_response()


class PlainClients:
    """For each name and address: a writer, a reader, a blocked client and a subscriber.

    `options` are those of redis.Connection, such as a password. A bare connection is used because it never retries.
    """

    def __init__(self, addresses: dict[str, tuple[str, int]], tell: Callable[[str], None], **options: Any) -> None:
        self.tell = tell
        self.options = {"socket_timeout": TIMEOUT_S, "socket_connect_timeout": TIMEOUT_S, **options}
        if hasattr(redis.Connection, "get_protocol"):  # with RESP3, redis-py would skip the reply to SUBSCRIBE
            self.options["protocol"] = 2
        self.writers = {name: Writer(map(f"plain:{name}:{{}}".format, itertools.count())) for name in addresses}
        self.seen: set[str] = set()  # keys that a read showed, acknowledged or not
        self.served_at: dict[str, float] = {}  # when each connection last got an answer
        self.counts: Counter[str] = Counter()
        self.longest_wait_s = 0.0
        self.told: set[str] = set()
        self.lock = threading.Lock()
        self.stopping = threading.Event()
        roles = {"writer": self.write, "reader": self.read, "blocked client": self.block, "subscriber": self.subscribe}
        self.threads = [
            threading.Thread(target=self.repeat, args=[step, name, address], name=f"{role} of {name}", daemon=True)
            for name, address in addresses.items()
            for role, step in roles.items()
        ]

    def start(self) -> None:
        for thread in self.threads:
            thread.start()

    def stop(self) -> None:
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def unserved(self, seconds: float) -> list[str]:
        """The connections that have had no answer but errors for this long."""
        since = time.monotonic() - seconds
        return [thread.name for thread in self.threads if self.served_at.get(thread.name, 0) < since]

    def note(self, figure: str, text: str) -> None:
        """Counts something that went wrong, and tells of the first of its kind."""
        with self.lock:
            self.counts[figure] += 1
            if text not in self.told:
                self.told.add(text)
                self.tell(f"the {threading.current_thread().name} {text}")

    def repeat(self, step: Callable[[Any, str], None], name: str, address: tuple[str, int]) -> None:
        while not self.stopping.is_set():
            connection = redis.Connection(host=address[0], port=address[1], **self.options)
            try:
                if not call(connection, "CONFIG", "GET", "replica-writes"):
                    raise NotForwardingError
            except (redis.RedisError, NotForwardingError):
                self.stopping.wait(RECONNECT_S)
            else:
                self.use(connection, step, name)
            connection.disconnect()

    def use(self, connection: Any, step: Callable[[Any, str], None], name: str) -> None:
        """Returns once the connection has closed, or it is time to stop."""
        while not self.stopping.wait(random.uniform(0, LONGEST_PAUSE_S)):
            try:
                step(connection, name)
                self.served_at[threading.current_thread().name] = time.monotonic()
            except redis.ResponseError as error:
                self.note("errors", f"gets {error}")
            except redis.BusyLoadingError:  # redis-py closes the connection itself
                return self.note("errors", "gets LOADING")
            except redis.TimeoutError:
                return self.note("closed", f"has no answer in {TIMEOUT_S} s")
            except redis.ConnectionError:
                return self.note("closed", "loses its connection")

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        began_at = time.monotonic()
        try:
            yield
        finally:
            waited_s = time.monotonic() - began_at
            with self.lock:
                self.longest_wait_s = max(self.longest_wait_s, waited_s)

    def write(self, connection: Any, name: str) -> None:
        writer = self.writers[name]
        key = next(writer.keys)
        writer.sent.append(key)
        try:
            with self.timed():
                call(connection, "INCR", key)
        except (redis.ResponseError, redis.BusyLoadingError):
            writer.refused.append(key)
            raise
        writer.acknowledged.append(key)

    def read(self, connection: Any, _name: str) -> None:
        owed = {key for writer in self.writers.values() for key in writer.acknowledged[-1:]}
        keys = ["plain:none", *owed.union(*(writer.sent[-1:] for writer in self.writers.values()))]
        with self.timed():
            values = call(connection, "MGET", *keys)
        found = {key for key, value in zip(keys, values, strict=True) if value is not None}
        with self.lock:
            self.counts["reads"] += 1
            self.seen |= found
        if owed - found:
            self.note("stale", "misses an acknowledged write")

    def block(self, connection: Any, _name: str) -> None:
        call(connection, "BLPOP", "plain:none", BLOCK_S)

    def subscribe(self, connection: Any, _name: str) -> None:
        call(connection, "SUBSCRIBE", "plain:channel")
        self.stopping.wait(BLOCK_S)

    def judge(self, address: tuple[str, int]) -> PlainFigures:
        """Compares what the clients were told with what the primary at this address holds. Call `stop` first."""
        writers = self.writers.values()
        sent = [key for writer in writers for key in writer.sent]
        acknowledged = {key for writer in writers for key in writer.acknowledged}
        runs: dict[str, int] = {}
        connection = redis.Connection(host=address[0], port=address[1], **self.options)
        try:
            for first in range(0, len(sent), BATCH_KEYS):
                batch = sent[first : first + BATCH_KEYS]
                runs.update(zip(batch, (int(value or 0) for value in call(connection, "MGET", *batch)), strict=True))
        finally:
            connection.disconnect()
        return PlainFigures(
            writes_acknowledged=len(acknowledged),
            writes_lost=sum(not runs[key] for key in acknowledged | self.seen),
            writes_run_twice=sum(count > 1 for count in runs.values()),
            refused_writes_run=sum(runs[key] > 0 for writer in writers for key in writer.refused),
            reads=self.counts["reads"],
            stale_reads=self.counts["stale"],
            errors=self.counts["errors"],
            closed_connections=self.counts["closed"],
            longest_wait_ms=round(self.longest_wait_s * 1000),
        )

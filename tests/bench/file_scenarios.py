"""Saving and loading."""

import contextlib
import multiprocessing
import random
import re
import time
from pathlib import Path

from nodes import wait_until
from rig import percentile

SET = "SET key:{key} {value}"
WRITES_PER_SECOND, WRITES_PER_BATCH = 50_000, 50


def write_steadily(server, keys, written):
    connection, chance, started = server.connect(), random.Random(1), time.monotonic()
    while True:
        numbers = (chance.randrange(keys) for _ in range(WRITES_PER_BATCH))
        connection.pipeline(("SET", b"key:%012d" % number, b"v" * 32) for number in numbers)
        written.value += WRITES_PER_BATCH
        time.sleep(max(0, started + written.value / WRITES_PER_SECOND - time.monotonic()))


def watch_memory(server, peak):
    """With a forked child's, of which the pages that both share count once."""
    pid = server.process.pid
    while True:
        with contextlib.suppress(OSError, TypeError):
            family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
            rollups = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in family)
            total = sum(int(re.search(r"^Pss: +(\d+) kB", rollup, re.MULTILINE)[1]) * 1024 for rollup in rollups)
            peak.value = max(peak.value, total)
        time.sleep(0.05)


@contextlib.contextmanager
def in_background(work, *arguments):
    """Runs it in a process of its own, and yields the number that it keeps up to date."""
    number = multiprocessing.RawValue("q", 0)
    process = multiprocessing.get_context("fork").Process(target=work, args=(*arguments, number))
    process.start()
    try:
        wait_until(lambda: number.value)
        yield number
    finally:
        process.kill()
        process.join()


def is_loaded(server):
    return not server.info("persistence")["loading"]


def files(rig):
    """Two million keys are saved under 50,000 writes a second, and loaded by a restart."""
    keys = rig.scaled(2_000_000)
    with rig.server() as server:
        server.insert(SET, keys)
        with in_background(write_steadily, server, keys) as written:
            time.sleep(2 * rig.scale)  # for rehashing to end, and buffers to be given back
            before_bytes = server.memory_bytes()
            with in_background(watch_memory, server) as peak:
                started, first = time.monotonic(), written.value
                server.call("BGSAVE")
                waits_ms = [1000 * (time.monotonic() - started)]
                waits_ms += server.waits_ms(lambda: not server.info("persistence")["rdb_bgsave_in_progress"])
                seconds = time.monotonic() - started
                missed = 1 - (written.value - first) / seconds / WRITES_PER_SECOND
        assert server.info("persistence")["rdb_last_bgsave_status"] == "ok" and server.call("DBSIZE") == keys
        yield "save under writes, time (ms)", 1000 * seconds
        yield "save under writes, peak memory (% of before)", 100 * peak.value / before_bytes
        yield "save under writes, client wait, p99 (ms)", percentile(waits_ms, 0.99)
        yield "save under writes, writes not made (%)", 100 * max(0, missed)

        assert server.call("SAVE") == "OK"
        server.kill()
        started = time.monotonic()
        server.launch()
        server.wait_until_listening()
        wait_until(lambda: is_loaded(server), "loading to end")
        yield "restart from a snapshot (ms)", 1000 * (time.monotonic() - started)
        assert server.call("DBSIZE") == keys

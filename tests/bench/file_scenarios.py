"""Saving, loading and exporting."""

import random
import subprocess
import time

from nodes import LOOPBACK, wait_until
from rig import SET, in_background, percentile, watch_memory, write_steadily

WRITES_PER_SECOND = 50_000


def is_loaded(server):
    return not server.info("persistence")["loading"]


def files(rig):
    """Two million keys are saved under 50,000 writes a second, and loaded by a restart."""
    keys = rig.scaled(2_000_000)
    with rig.server() as server:
        server.insert(SET, keys)
        with in_background(write_steadily, server, keys, WRITES_PER_SECOND) as written:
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


def measure_export(server, name):
    before_bytes = server.memory_bytes()
    # It shares the observer's core, and must not delay the observer.
    command = ["chrt", "--idle", "0", "redis-cli", "-h", LOOPBACK, "-p", str(server.port), "--rdb", "-"]
    with in_background(watch_memory, server) as peak:
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as cli:
            waits_ms = server.waits_ms(lambda: cli.poll() is not None)
        seconds = time.monotonic() - started
    assert cli.returncode == 0
    yield f"{name}, time (ms)", 1000 * seconds
    yield f"{name}, peak memory (% of before)", 100 * peak.value / before_bytes
    yield f"{name}, client wait, p99 (ms)", percentile(waits_ms, 0.99)
    yield f"{name}, client wait, longest (ms)", max(waits_ms)


def export(rig):
    """`redis-cli --rdb` takes two million keys under 50,000 writes a second."""
    keys = rig.scaled(2_000_000)
    with rig.server(repl_diskless_sync_delay=0) as server:
        server.insert(SET, keys)
        with in_background(write_steadily, server, keys, WRITES_PER_SECOND):
            time.sleep(2 * rig.scale)  # for rehashing to end, and buffers to be given back
            yield from measure_export(server, "export under writes")


def change_huge_values(server, members, rounds):
    connection, chance = server.connect(), random.Random(1)
    while True:
        at = chance.randrange(members)
        name = b"%012d" % at
        changes = [("HSET", "hash", name, at), ("ZADD", "zset", at, name), ("LSET", "list", at, at)]
        changes += [("XACK", "stream", "group", f"1-{at}"), ("XDEL", "stream", f"1-{at}")]
        connection.pipeline([*changes, ("SETRANGE", "string", 100 * at, "x")])
        rounds.value += 1
        time.sleep(0.001)


def huge_export(rig):
    """It takes a hash, a list, a sorted set and a pending stream of a million each, and 100 MB, while all change."""
    members = rig.scaled(1_000_000)
    with rig.server(repl_diskless_sync_delay=0) as server:
        for template in [
            "HSET hash {key} {value}",
            "RPUSH list {value}",
            "ZADD zset 1 {key}",
            "XADD stream 1-* f {value}",
        ]:
            server.run_load(template, requests=members, keys=members, in_order=True)
        server.pipeline([("SETRANGE", "string", 100 * members, "x"), ("XGROUP", "CREATE", "stream", "group", 0)])
        deliver = "redis.call('XREADGROUP', 'GROUP', 'group', 'c', 'COUNT', 1000, 'STREAMS', 'stream', '>')"
        server.pipeline([("EVAL", deliver, 0)] * (members // 1000 + 1))
        assert server.call("XPENDING", "stream", "group")[0] == members
        with in_background(change_huge_values, server, members):
            yield from measure_export(server, "export of huge values")

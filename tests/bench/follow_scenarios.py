"""Following a Redis, and taking over from it. The source is always the oracle, and the binary under test follows it.

Valkey cannot load the data of Redis 7.4, so it has no part in these.
"""

import contextlib
import itertools
import time

from nodes import ORACLE, wait_until
from replica_scenarios import is_lapse
from resp import TIMEOUT_S, Error
from rig import CLIENT_CORE, SET, SET_WITH_TTL, Rig, in_background, write_steadily


@contextlib.contextmanager
def source_and_follower(rig):
    options = {"client_output_buffer_limit": "replica 0 0 0", "repl_diskless_sync_delay": 0}
    with Rig(ORACLE, rig.scale).server(core=CLIENT_CORE, **options) as source, rig.server() as follower:
        yield source, follower


def wait_for_acknowledgement(source):
    assert source.call("SET", "last", 1) == "OK" and source.call("WAIT", 1, 0) == 1


def follow(rig):
    """The first sync of two million keys from Redis, and then the CPU for each SET that is followed."""
    keys = rig.scaled(2_000_000)
    with source_and_follower(rig) as (source, follower):
        source.insert(SET_WITH_TTL, keys)
        started, before_ns = time.monotonic(), follower.cpu_ns()
        follower.call("REPLICAOF", *source.address)
        while follower.info("replication")["master_link_status"] != "up":
            time.sleep(0.01)
        yield "first sync from Redis (ms)", 1000 * (time.monotonic() - started)
        yield "first sync from Redis, for each key (CPU ns)", (follower.cpu_ns() - before_ns) / keys
        assert follower.call("DBSIZE") == keys

        wait_for_acknowledgement(source)
        before_ns = follower.cpu_ns()
        source.load(SET, requests=keys // 2, keys=keys)
        wait_for_acknowledgement(source)
        yield "SET followed from Redis (CPU ns)", (follower.cpu_ns() - before_ns) / (keys // 2)


def takeover(rig):
    """Lapse takes over from a Redis that has 50,000 writes a second. One client moves as soon as it is refused."""
    keys = rig.scaled(200_000)
    with source_and_follower(rig) as (source, follower):
        if not is_lapse(follower):
            return
        source.insert(SET, keys)
        follower.call("REPLICAOF", *source.address)
        follower.wait_until_synced()
        with in_background(write_steadily, source, keys, 50_000) as written:
            wait_until(lambda: written.value >= rig.scaled(50_000))
            caller, node, acknowledged, longest_s = follower.connect(), source, 0, 0
            last = time.monotonic()
            for attempt in itertools.count():
                if attempt == 100:
                    caller.send("LAPSE", "TAKEOVER")
                if isinstance(node.call("INCR", "count"), Error):
                    assert time.monotonic() - last < TIMEOUT_S
                    node = follower
                    continue
                acknowledged += 1
                longest_s, last = max(longest_s, time.monotonic() - last), time.monotonic()
                if node is follower:
                    break
        assert caller.read() == "OK" and follower.call("DBSIZE") == source.call("DBSIZE")
        yield "takeover, time without writes (ms)", 1000 * longest_s
        yield "takeover, acknowledged writes lost", acknowledged - int(follower.call("GET", "count"))

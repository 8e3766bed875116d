"""Scenarios for hashes, lists, sets, sorted sets and scripts. Members have 16 bytes, and values and elements 32."""

import os
import time

from rig import CLIENT_CORE, percentile

ADD = {
    "hash": "HSET key:{key} name{member} {value}",
    "list": "LPUSH key:{key} {value}",
    "set": "SADD key:{key} name{member}",
    "sorted set": "ZADD key:{key} 1{member} name{member}",
}


def shapes(rig):
    """(name, keys, members of each)"""
    return [("small", rig.scaled(100_000), 10), ("large", 10, rig.scaled(100_000))]


def collections(rig):
    """CPU per command at pipeline 32, on 100,000 collections of 10 members and on 10 of 100,000."""
    reads = {
        ("hash", "small"): "HGETALL key:{key}",
        ("list", "small"): "LPOP key:{key}",
        ("list", "large"): "LPOP key:{key}",
        ("sorted set", "small"): "ZRANGE key:{key} 0 9 WITHSCORES",
        ("sorted set", "large"): "ZRANGE key:{key} 1{member} +inf BYSCORE LIMIT 0 10 WITHSCORES",
    }
    for kind, add in ADD.items():
        for shape, keys, members in shapes(rig):
            with rig.server() as server:
                for template in filter(None, [add, reads.get((kind, shape))]):
                    cost_ns = server.load(
                        template, requests=keys * members, keys=keys, members=members, allow_null=True
                    )
                    yield f"{template.split()[0]}, {shape} (CPU ns)", cost_ns


def members(rig):
    """Memory per member, in collections of the same two shapes."""
    for kind, add in ADD.items():
        for shape, keys, count in shapes(rig):
            with rig.server() as server:
                empty_bytes = server.memory_bytes()
                server.load(add, requests=keys * count, keys=keys, members=count, in_order=True)
                server.call("MEMORY", "PURGE")  # or the pages that the collections have outgrown would count
                time.sleep(rig.scale)  # for rehashing to end, and buffers to be given back
                yield f"{kind}, {shape} (bytes)", (server.memory_bytes() - empty_bytes) / (keys * count)


def sync_and_delete(rig, kind, adding, counting):
    count = rig.scaled(10_000_000)
    with rig.server(repl_diskless_sync_delay=0) as primary, rig.server(CLIENT_CORE) as replica:
        primary.load(adding, requests=count, keys=1, members=count, in_order=True)
        os.setpriority(os.PRIO_PROCESS, replica.process.pid, 19)  # it shares a core with the observer
        started = time.monotonic()
        replica.call("REPLICAOF", *primary.address)
        waits_ms = primary.waits_ms(lambda: "state=online" in primary.info("replication").get("slave0", ""))
        replica.wait_until_synced()
        yield f"huge {kind}, sync (ms)", 1000 * (time.monotonic() - started)
        yield f"huge {kind}, client wait during the sync, p99 (ms)", percentile(waits_ms, 0.99)

        (key,) = primary.call("KEYS", "*")
        assert replica.call(counting, key) == count
        started = time.monotonic()
        primary.call("DEL", key)
        deleted_ms = 1000 * (time.monotonic() - started)
        waits_ms = primary.waits_ms(lambda: time.monotonic() > started + 1)
        yield f"huge {kind}, client wait while it is deleted, p99 (ms)", percentile([deleted_ms, *waits_ms], 0.99)
        yield f"huge {kind}, longest wait while it is deleted (ms)", max(deleted_ms, *waits_ms)


def huge(rig):
    """A replica syncs one set of ten million members, which is then deleted, while a client polls the primary."""
    yield from sync_and_delete(rig, "set", ADD["set"], "SCARD")

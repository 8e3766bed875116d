"""How cost grows. Each figure is named "what, so many of something (unit)", which is how chart.py finds its curves."""

import contextlib
import ctypes
import os
import time

from nodes import free_port, wait_until
from replica_scenarios import group, is_lapse, seat_voters
from resp import encode
from rig import CLIENT_CORE, GET, SERVER_CORE, SET

PR_SET_THP_DISABLE = 41
INTERESTS, INTERESTS_PER_CLIENT = 100_000, 500


def grow(server, count):
    """One connection inserts 256 keys at a time, so that a pause shows as a pipeline that took long."""
    held = server.call("DBSIZE")
    added = {"requests": count - held, "keys": count - held, "first_key": held, "in_order": True}
    cpu_ns, wait_ns, thread_ns = server.run_load(SET, connections=1, pipeline=256, watch=server.process.pid, **added)
    assert server.call("DBSIZE") == count
    return cpu_ns, wait_ns / 1e6, thread_ns / 1e6


@contextlib.contextmanager
def small_pages():
    """For the processes that start meanwhile."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)


def keyspace(rig):
    """Grows to 20 million keys. The part of a pause in which the server's thread does not run is the scheduler's."""
    counts, longest_ms, longest_cpu_ms = [rig.scaled(count) for count in [200_000, 2_000_000, 20_000_000]], 0, 0
    with rig.server() as server:
        for count in counts:
            cpu_ns, wait_ms, thread_ms = grow(server, count)
            longest_ms, longest_cpu_ms = max(longest_ms, wait_ms), max(longest_cpu_ms, thread_ms)
            yield f"insert, {count:,} keys (CPU ns)", cpu_ns
            yield f"GET, {count:,} keys (CPU ns)", server.load_for(rig.scale, GET, keys=count)
        uses_huge_pages = is_lapse(server)
    yield "longest pause while growing (ms)", longest_ms
    yield "longest pause while growing (CPU ms)", longest_cpu_ms
    if uses_huge_pages:
        with small_pages(), rig.server() as server:
            yield "the same without huge pages (CPU ms)", grow(server, counts[-1])[-1]


def pauses(rig):
    """The longest pause while growing to 20 million keys, with a second core for the server's other threads."""
    with rig.server(core=f"{SERVER_CORE},{CLIENT_CORE}") as server:
        # The load waits for each reply, so it can share a core with the command thread without delaying it.
        for thread in map(int, os.listdir(f"/proc/{server.process.pid}/task")):
            os.sched_setaffinity(thread, {CLIENT_CORE if thread == server.process.pid else SERVER_CORE})
        _, wait_ms, thread_ms = grow(server, rig.scaled(20_000_000))
    yield "longest pause while growing, on two cores (ms)", wait_ms
    yield "longest pause while growing, on two cores (CPU ms)", thread_ms


def connections(rig):
    """GET without a pipeline, from 50 to 10,000 connections, and from 50 beside 10,000 idle ones."""
    keys, most = rig.scaled(100_000), rig.scaled(10_000)
    with rig.server(maxclients=most + 2000) as server:
        server.insert(SET, keys)
        for count in [50, most // 10, most]:
            cpu_ns = server.load_for(rig.scale, GET, keys=keys, pipeline=1, connections=count)
            yield f"GET, {count:,} connections (CPU ns)", cpu_ns
            wait_until(lambda: server.info("clients")["connected_clients"] == 1)
        for _ in range(most):
            server.connect().call("PING")
        yield f"GET, {most:,} idle connections (CPU ns)", server.load_for(rig.scale, GET, keys=keys, pipeline=1)


def values(rig):
    """Values from 32 bytes to 10 MB, from four connections, with and without a replica."""
    for count in [0, 1]:
        with group(rig, count) as (primary, _):
            for size in [32, 1000, 100_000, 10_000_000]:
                keys = min(10_000, 100_000_000 // size)
                shape = {
                    "keys": keys,
                    "value_bytes": size,
                    "connections": 4,
                    "pipeline": max(1, min(32, 10**6 // size)),
                }
                primary.load(SET, requests=keys, in_order=True, **shape)
                for name, template in [("SET with a replica", SET)] if count else [("SET", SET), ("GET", GET)]:
                    cpu_ns = primary.load_for(rig.scale / 2, template, **shape)
                    yield f"{name}, {size:,} bytes (CPU ns per KB)", cpu_ns * 1000 / size
                assert primary.call("FLUSHALL") == "OK" and primary.call("WAIT", count, 0) == count


def track_keys(connection, names):
    assert connection.call("CLIENT", "TRACKING", "ON") == "OK"
    connection.send("MGET", *names)


def track_prefixes(connection, names):
    connection.send("CLIENT", "TRACKING", "ON", "BCAST", *(word for name in names for word in ["PREFIX", name]))


def await_keys(connection, names):
    connection.send_bytes(encode("PING") + encode("BLPOP", *names, 0))
    assert connection.read() == "PONG"


def interests(rig):
    """SET and PUBLISH beside 100,000 subscriptions, watches and the like, none of which they concern."""
    publish, count = "PUBLISH channel:{key} {value}", rig.scaled(INTERESTS)
    kinds = {  # how to take an interest, and the field of INFO that counts them
        "channels": (lambda connection, names: connection.send("SUBSCRIBE", *names), "pubsub_channels"),
        "patterns": (
            lambda connection, names: connection.send("PSUBSCRIBE", *(name + "*" for name in names)),
            "pubsub_patterns",
        ),
        "watched keys": (lambda connection, names: connection.call("WATCH", *names), None),
        "tracked keys": (track_keys, "tracking_total_keys"),
        "tracked prefixes": (track_prefixes, "tracking_total_prefixes"),
        "awaited keys": (await_keys, None),
    }
    for kind, (enrol, field) in kinds.items():
        with rig.server() as server:
            server.insert(SET, 100_000)
            commands = {"SET": SET} | ({"PUBLISH": publish} if kind in ("channels", "patterns") else {})
            for held in [0, count]:
                for first in range(0, held, INTERESTS_PER_CLIENT):
                    numbers = range(first, min(held, first + INTERESTS_PER_CLIENT))
                    enrol(server.connect(protocol=3), [f"other:{number:09}:" for number in numbers])
                wait_until(lambda field=field, held=held: not field or server.info()[field] == held, f"the {kind}")
                for name, template in commands.items():
                    yield f"{name}, {held:,} {kind} (CPU ns)", server.load_for(rig.scale / 3, template, connections=4)


def idle_share(rig, server):
    """In thousandths of a core."""
    time.sleep(rig.scale / 2)
    before_ns, started_ns = server.cpu_ns(), time.monotonic_ns()
    time.sleep(2 * rig.scale)
    return 1000 * (server.cpu_ns() - before_ns) / (time.monotonic_ns() - started_ns)


def trickle_ns(rig, server):
    """CPU per SET at a hundred a second, when each has a turn and a packet to every replica to itself."""
    count, before_ns = rig.scaled(100), server.cpu_ns()
    for number in range(count):
        assert server.call("SET", "trickle", number) == "OK"
        time.sleep(0.01)
    return (server.cpu_ns() - before_ns) / count


def with_replicas(rig, count):
    with group(rig, count) as (primary, followers):
        yield f"idle, {count} replicas (thousandths of a core)", idle_share(rig, primary)
        yield f"SET at 100 a second, {count} replicas (CPU ns per replica)", trickle_ns(rig, primary) / count
        before_ns, requests = primary.cpu_ns(), rig.scaled(8_000_000 // min(max(count, 8), 64))
        primary.load(SET, requests=requests)
        wait_until(lambda: primary.call("SET", "last", 1) == "OK" and primary.call("WAIT", count, 5000) == count)
        yield f"SET, {count} replicas (CPU ns)", (primary.cpu_ns() - before_ns) / requests
        assert primary.info()["sync_full"] == count
        if is_lapse(primary):
            primary.configure(http_port=free_port())
            seat_voters(primary, followers)
            yield f"idle with voters and HTTP, {count} replicas (thousandths of a core)", idle_share(rig, primary)


def replicas(rig):
    """The primary's CPU with 4, 16 and 64 replicas, which share the load's core."""
    for count in [4, 16, 64]:
        yield from with_replicas(rig, count)


def hundreds(rig):
    """The same with 256."""
    yield from with_replicas(rig, 256)

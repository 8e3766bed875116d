"""Writes through a replica, fresh reads, and a planned switch. On Lapse alone."""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from nodes import wait_until, wait_until_following
from replica_scenarios import group, is_lapse, seat_voters
from rig import GET, SET

KEYS = 100_000


@contextlib.contextmanager
def any_node_group(rig, has_voters):
    """Yields no nodes for a peer."""
    with group(rig, 2 if has_voters else 1) as (primary, replicas):
        nodes = [primary, *replicas] if is_lapse(primary) else []
        for node in nodes:
            node.configure(replica_writes="forward")
        if nodes and has_voters:
            seat_voters(primary, replicas)
        yield nodes


def primary_cpu_ns(rig, primary, node, template):
    """For a request that 256 clients send to the node, one at a time each."""
    requests, before_ns = rig.scaled(200_000), primary.cpu_ns()
    node.run_load(template, requests=requests, keys=KEYS, connections=256, pipeline=1)
    return (primary.cpu_ns() - before_ns) / requests


def latency_us(rig, node, *command):
    def once():
        started = time.perf_counter()
        assert node.call(*command) in ("OK", b"1")
        return 1e6 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(rig.scaled(2000)))


def forwarding(rig):
    """The primary's CPU for requests that go through a replica, and their latency when idle."""
    for has_voters in [False, True]:
        with any_node_group(rig, has_voters) as nodes:
            if not nodes:
                return
            primary, replica, case = *nodes[:2], "three voters" if has_voters else "one replica"
            primary.insert(SET, KEYS)
            for node, way in [(primary, "on the primary"), (replica, "through a replica")]:
                yield f"{case}: SET {way} (its CPU ns)", primary_cpu_ns(rig, primary, node, SET)
                yield f"{case}: SET {way}, idle (µs)", latency_us(rig, node, "SET", "probe", 1)
            yield f"{case}: GET on the primary (its CPU ns)", primary_cpu_ns(rig, primary, primary, GET)
            yield f"{case}: GET on the primary, idle (µs)", latency_us(rig, primary, "GET", "probe")
            yield f"{case}: local GET on a replica, idle (µs)", latency_us(rig, replica, "GET", "probe")
            replica.configure(replica_reads="fresh")
            yield f"{case}: fresh GET on a replica (its CPU ns)", primary_cpu_ns(rig, primary, replica, GET)
            yield f"{case}: fresh GET on a replica, idle (µs)", latency_us(rig, replica, "GET", "probe")


def longest_wait_ms(connection, key, is_done):
    """Of a client that counts up and reads its count, which fails if a command does or runs twice."""
    longest_s, count = 0, 0
    while not is_done():
        count += 1
        for command, expected in [("INCR", count), ("GET", b"%d" % count)]:
            started = time.perf_counter()
            assert (reply := connection.call(command, key)) == expected, reply
            longest_s = max(longest_s, time.perf_counter() - started)
        time.sleep(0.001)
    return 1000 * longest_s


def switch(rig):
    """The longest wait of a plain client on any of three voters, over six planned switches."""
    with any_node_group(rig, has_voters=True) as nodes, ThreadPoolExecutor() as threads:
        if not nodes:
            return
        for node in nodes:
            node.configure(replica_reads="fresh")
        done = []
        waits = [threads.submit(longest_wait_ms, node.connect(), node.port, lambda: done) for node in nodes]
        try:
            for new in 2 * [*nodes[1:], nodes[0]]:
                time.sleep(0.2)
                new.pipeline([("MULTI",), ("SLAVEOF", "NO", "ONE"), ("EXEC",)])
                wait_until_following(new, [node for node in nodes if node is not new])
                wait_until(lambda new=new: new.info()["write_acks"] == "quorum", "the voters to agree")
        finally:
            done.append(True)
        yield "planned switch, the longest wait (ms)", max(each.result() for each in waits)

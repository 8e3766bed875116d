"""A primary with replicas."""

import contextlib
import time

from nodes import wait_until
from rig import CLIENT_CORE, SERVER_CORE, SET, SET_WITH_TTL, in_background, percentile, watch_memory, write_steadily


@contextlib.contextmanager
def group(rig, count, core=CLIENT_CORE):
    # Peers drop a replica that falls 256 MB behind, and would then have less to do.
    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(
            rig.server(client_output_buffer_limit="replica 0 0 0", repl_diskless_sync_delay=0)
        )
        replicas = [stack.enter_context(rig.server(core=core, replicaof=primary.address)) for _ in range(count)]
        wait_until(lambda: primary.call("SET", "ready", 1) == "OK" and primary.call("WAIT", count, 100) == count)
        yield primary, replicas


def is_lapse(server):
    return "lapse_version" in server.info("server")


def seat_voters(primary, replicas):
    for node in [primary, *replicas]:
        node.call("PUBLISH", "__sentinel__:hello", f"127.0.0.1,1,{'0a' * 20},0,cache,127.0.0.1,6379,0")
    wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")


def fanout(rig):
    """CPU per SET on a primary and on one of its four replicas."""
    keys = rig.scaled(1_000_000)
    with group(rig, 4) as (primary, replicas):
        nodes = [primary, replicas[0]]
        for is_filling in [True, False]:
            before_ns = [node.cpu_ns() for node in nodes]
            primary.load(SET_WITH_TTL, requests=keys, keys=keys, **{"in_order": True} if is_filling else {})
            assert primary.call("SET", "last", 1) == "OK" and primary.call("WAIT", 4, 0) == 4
        for name, node, ns in zip(["the primary", "a replica"], nodes, before_ns, strict=True):
            yield f"SET with four replicas, on {name} (CPU ns)", (node.cpu_ns() - ns) / keys


def sync(rig):
    """A replica joins two million values of 200 bytes, under 50,000 writes a second."""
    keys = rig.scaled(2_000_000)
    with group(rig, 0) as (primary, _), rig.server(core=CLIENT_CORE) as replica:
        primary.load(SET, requests=keys, keys=keys, in_order=True, value_bytes=200)
        before_bytes = primary.memory_bytes()
        with in_background(write_steadily, primary, keys, 50_000), in_background(watch_memory, primary) as peak:
            started = time.monotonic()
            replica.call("REPLICAOF", *primary.address)
            while replica.info("replication")["master_link_status"] != "up":
                time.sleep(0.01)
            yield "full sync (ms)", 1000 * (time.monotonic() - started)
        yield "full sync, peak memory (% of before)", 100 * peak.value / before_bytes


def quorum(rig):
    """Wall time per SET from 50 connections, with two replicas on the load's core. Only Lapse waits for one of them."""
    keys = rig.scaled(2_000_000)
    with group(rig, 2) as (primary, replicas):
        if is_lapse(primary):
            seat_voters(primary, replicas)
        primary.insert(SET, keys)
        assert primary.call("SET", "last", 1) == "OK" and primary.call("WAIT", 2, 0) == 2

        started_ns = time.perf_counter_ns()
        cpu_ns = primary.load(SET, keys=keys, requests=keys)
        yield "SET with two replicas, pipeline 32 (wall ns)", (time.perf_counter_ns() - started_ns) / keys
        yield "the same on the primary (CPU ns)", cpu_ns
        assert primary.info()["sync_full"] == 2


def promotion(rig):
    """From Sentinel's order to a replica until it has acknowledged a write, with voters. On Lapse alone."""
    for case in ["killed", "running"]:
        with group(rig, 2) as (primary, replicas):
            if not is_lapse(primary):
                return
            seat_voters(primary, replicas)
            primary.insert(SET, rig.scaled(100_000))
            if case == "killed":
                primary.process.kill()
                primary.process.wait()
            started = time.perf_counter()
            replicas[0].pipeline([("MULTI",), ("SLAVEOF", "NO", "ONE"), ("EXEC",)])
            while replicas[0].call("SET", "first", 1) != "OK":
                assert time.perf_counter() < started + 10, "the replica was not promoted"
                time.sleep(0.0002)
            yield f"promotion, the primary {case} (ms)", 1000 * (time.perf_counter() - started)


def lags_ms(primary):
    lines = [line for name, line in primary.info("replication").items() if name.startswith("slave")]
    return [int(line.rpartition("lag_ms=")[2]) for line in lines if "lag_ms=" in line]


def visibility(rig):
    """From the reply to a write until a replica shows it, which takes at least one GET. The replicas take turns."""
    for count, per_second in [(4, 50_000), (32, 2000)]:
        with (
            group(rig, count, core=f"{SERVER_CORE},{CLIENT_CORE}") as (primary, replicas),
            in_background(write_steadily, primary, 100_000, per_second),
        ):
            delays_us, reported_ms = [], []
            for number in range(rig.scaled(3000)):
                primary.call("SET", "probe", number)
                acknowledged = time.perf_counter()
                while replicas[number % count].call("GET", "probe") != b"%d" % number:
                    pass
                delays_us.append(1e6 * (time.perf_counter() - acknowledged))
                time.sleep(0.002)
                if number % 50 == 0:
                    reported_ms += lags_ms(primary)
        name = f"{count} replicas, {per_second:,} writes a second"
        for share in [0.5, 0.99]:
            yield f"{name}: visible after, p{100 * share:.0f} (µs)", percentile(delays_us, share)
            if reported_ms:
                yield f"{name}: lag_ms, p{100 * share:.0f}", percentile(reported_ms, share)

"""I/O threads. The command thread's own CPU for a request bounds what any number of cores can serve."""

import statistics
import time
from pathlib import Path

from rig import GET, SET, Cores, Rig

CONNECTIONS = 256
LONE_ROUNDS = 5
SETTLE_SECONDS = 3  # until the background work that the load has caused is done
IDLE_SECONDS = 1


def command_thread_ns(server):
    pid = server.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])


def lone_round_trip_ns(server, requests):
    started_ns = time.perf_counter_ns()
    server.run_load(GET, keys=1, requests=requests, connections=1, pipeline=1)
    return (time.perf_counter_ns() - started_ns) / requests


def threads(rig):
    """With io-threads 2, or --cores if that is more: unpipelined GET from 256 connections, a lone client, and rest."""
    keys, requests = rig.scaled(100_000), rig.scaled(300_000)
    with Rig(rig.binary, rig.scale, Cores(max(2, rig.cores.count))).server() as server:
        server.insert(SET, keys)
        options = {"keys": keys, "connections": CONNECTIONS, "pipeline": 1}
        server.run_load(GET, requests=requests // 10 + 1, **options)  # a server may start its threads only under load

        before_ns, started_ns = command_thread_ns(server), time.perf_counter_ns()
        all_ns = server.load(GET, requests=requests, **options)
        own_ns, passed_ns = command_thread_ns(server) - before_ns, time.perf_counter_ns() - started_ns
        yield "GET with threads, the command thread (CPU ns)", own_ns / requests
        yield "GET with threads, all threads (CPU ns)", all_ns
        yield "GET with threads, elapsed (ns)", passed_ns / requests

        time.sleep(SETTLE_SECONDS)
        before_ns = server.cpu_ns()
        time.sleep(IDLE_SECONDS)
        yield "idle with threads (CPU µs a second)", (server.cpu_ns() - before_ns) / IDLE_SECONDS / 1000

        trips_ns = [lone_round_trip_ns(server, rig.scaled(4000)) for _ in range(LONE_ROUNDS)]
        yield "GET with threads, a lone client's round trip (ns)", statistics.median(trips_ns)

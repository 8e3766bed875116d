"""Each scenario yields (figure, value), where lower is better. Keys have 16 bytes and values 32."""

import contextlib
import statistics
import time

from any_node_scenarios import forwarding, switch
from collection_scenarios import collections, huge, members
from compression_scenarios import capacity, compressed_cpu, compressed_resident, hash_capacity
from field_scenarios import field_expiry, fields
from file_scenarios import export, files, huge_export
from follow_scenarios import follow, takeover
from geo_scenarios import geo
from growth_scenarios import connections, hundreds, interests, keyspace, pauses, replicas, values
from http_scenarios import scrapes
from insight_scenarios import explaining
from replica_scenarios import fanout, promotion, quorum, sync, visibility
from report_scenarios import reports
from resident_scenarios import lowering, resident, shift
from rig import GET, SET, SET_WITH_TTL, percentile, unix_ms
from script_scenarios import functions, scripts
from stream_scenarios import entries, huge_stream, streams
from thread_scenarios import threads
from tls_scenarios import tls


def speed(rig):
    """CPU per command on two million keys, from 50 connections."""
    keys = rig.scaled(2_000_000)
    with rig.server() as server:
        yield "insert with a TTL, pipeline 32 (CPU ns)", server.insert(SET_WITH_TTL, keys)
    with rig.server() as server:
        yield "insert, pipeline 32 (CPU ns)", server.insert(SET, keys)
        yield "GET, pipeline 32 (CPU ns)", server.load(GET, keys=keys, requests=keys)
        yield "SET, pipeline 32 (CPU ns)", server.load(SET, keys=keys, requests=keys)
        yield "GET, no pipeline (CPU ns)", server.load(GET, keys=keys, requests=rig.scaled(200_000), pipeline=1)
        yield "PING, pipeline 32 (CPU ns)", server.load("PING", requests=keys)
    with rig.server(maxmemory="100mb", maxmemory_policy="allkeys-lru") as server:
        for first in [0, keys]:
            cpu_ns = server.load(SET_WITH_TTL, requests=keys, keys=keys, first_key=first, in_order=True)
        yield "insert with a TTL at maxmemory (CPU ns)", cpu_ns


def volatile(rig):
    """Inserts at maxmemory among a million keys without a TTL. The peers have no density, and evict by LRU."""
    keys = rig.scaled(1_000_000)
    for percent in [2, 50]:
        with rig.server(maxmemory_policy="volatile-lru") as server:
            is_peer = server.call("CONFIG", "SET", "maxmemory-policy", "volatile-density") != "OK"
            buffer_bytes = 3 << 20 if is_peer else 0  # a peer would evict all that it can for the clients' buffers
            server.insert(SET, keys)
            server.insert(SET_WITH_TTL, keys * percent // (100 - percent), first_key=keys)
            info = server.info("memory")
            server.configure(maxmemory=info["used_memory"] - info["mem_not_counted_for_evict"] + buffer_bytes)
            cpu_ns = server.load(SET_WITH_TTL, requests=keys // 2, keys=keys // 2, first_key=2 * keys, in_order=True)
            yield f"insert at maxmemory, {percent}% of keys with a TTL (CPU ns)", cpu_ns


def conditions(rig):
    """Conditional and combined writes. A server that lacks one has no figure."""
    keys = rig.scaled(500_000)
    key, value = SET.split()[1:]
    with rig.server() as server:
        server.insert(SET, keys)
        for name, template in [
            ("SET IFEQ", f"{SET} IFEQ {value}"),
            ("MSETEX of two keys", f"MSETEX 2 {key} {value} {key} {value} EX 1000"),
            ("INCREX", f"INCREX n{key} UBOUND 100 EX 1000 ENX"),
        ]:
            if server.call("COMMAND", "INFO", name.split()[0]) != [None]:
                yield f"{name} (CPU ns)", server.load(template, keys=keys, requests=keys)


def memory(rig):
    """Growth per key, averaged over sizes from 1.25 to 2 million, since tables that double cost more at some."""
    step = rig.scaled(250_000)
    for figure, template in [("key (bytes)", SET), ("key with a TTL (bytes)", SET_WITH_TTL)]:
        with rig.server() as server:
            empty_bytes, per_key = server.memory_bytes(), []
            server.insert(template, 4 * step)
            for held in range(4 * step, 8 * step, step):
                server.insert(template, step, first_key=held)
                time.sleep(rig.scale)  # for rehashing to end, and buffers to be given back
                per_key.append((server.memory_bytes() - empty_bytes) / (held + step))
            yield figure, statistics.mean(per_key)


def lateness(rig):
    """2,000 keys fall due over two seconds among a million that last. A key still held after 5 s counts as 5 s."""
    count, patience_ms = rig.scaled(2000), 5000
    with rig.server(notify_keyspace_events="Ex") as server:
        server.insert(SET_WITH_TTL, rig.scaled(1_000_000))
        listener = server.subscribe("__keyevent@0__:expired")
        first_ms = int(unix_ms()) + 500
        deadlines = {b"due:%d" % number: first_ms + number for number in range(count)}
        replies = server.pipeline(("SET", key, "value", "PXAT", deadline) for key, deadline in deadlines.items())
        assert set(replies) == {"OK"} and unix_ms() < first_ms

        delays_ms = dict.fromkeys(deadlines, patience_ms)
        with contextlib.suppress(TimeoutError):
            for _ in deadlines:
                listener.socket.settimeout(max(1, first_ms + count + patience_ms - unix_ms()) / 1000)
                key = listener.read()[-1]
                delays_ms[key] = min(unix_ms() - deadlines[key], patience_ms)
    yield "reclaimed after the deadline, p50 (ms)", percentile(delays_ms.values(), 0.5)
    yield "reclaimed after the deadline, p99 (ms)", percentile(delays_ms.values(), 0.99)
    yield "still held after 5 s (%)", 100 * sum(delay == patience_ms for delay in delays_ms.values()) / count


def storm(rig):
    """A million keys share one deadline, while a client asks for DBSIZE every half millisecond."""
    keys = rig.scaled(1_000_000)
    with rig.server() as server:
        deadline_ms = int(unix_ms()) + 1000 + keys // 150
        server.insert(f"{SET} PXAT {deadline_ms}", keys)
        time.sleep((deadline_ms - unix_ms()) / 1000)

        held, waits_ms = keys, []
        while held:
            time.sleep(0.0005)
            asked_ms = unix_ms()
            held = server.call("DBSIZE")
            waits_ms.append(unix_ms() - asked_ms)
            assert asked_ms < deadline_ms + 120_000, f"{held} keys are still held after two minutes"
        yield "storm, time to reclaim all (ms)", unix_ms() - deadline_ms
        yield "storm, client wait, p99 (ms)", percentile(waits_ms, 0.99)


def churn(rig):
    """Scripts that each set 5,000 keys for a millisecond arrive twelve at a time, and make every turn long."""
    script = """
        local first = redis.call('INCRBY', 'count', 5000)
        for i = first, first + 4999 do redis.call('SET', i, 'value', 'PX', 1) end
        return redis.call('DBSIZE')"""
    with rig.server() as server:
        sizes = [max(server.pipeline([("EVAL", script, 0)] * 12)) for _ in range(rig.scaled(15))]
    yield "dead keys held under long turns of writes, most", max(sizes)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in [
        speed,
        volatile,
        conditions,
        memory,
        lateness,
        storm,
        churn,
        collections,
        geo,
        scripts,
        functions,
        members,
        fields,
        field_expiry,
        huge,
        streams,
        entries,
        huge_stream,
        reports,
        resident,
        shift,
        lowering,
        explaining,
        capacity,
        hash_capacity,
        compressed_cpu,
        compressed_resident,
        tls,
        threads,
        scrapes,
        files,
        export,
        huge_export,
        follow,
        takeover,
        fanout,
        sync,
        quorum,
        promotion,
        visibility,
        forwarding,
        switch,
        keyspace,
        pauses,
        connections,
        values,
        interests,
        replicas,
        hundreds,
    ]
}

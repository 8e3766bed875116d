"""Files, replication, and stopping."""

import contextlib
import os
import tempfile
from pathlib import Path

from nodes import LOOPBACK, free_port, wait_until
from resp import Connection, Error
from rig import Server
from shape import Shape, chunked


def count_children(server):
    """Redis and Valkey do this work in a child, whose time INFO has once it has ended."""

    def ended():
        info = server.info("persistence")
        return not (info["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

    wait_until(ended, "the file to be written")
    cpu = server.info("cpu")
    server.other_cpu_ns = round(1e9 * (float(cpu["used_cpu_sys_children"]) + float(cpu["used_cpu_user_children"])))


def in_background(command):
    def run(server):
        assert not isinstance(reply := server.call(command), Error), reply
        count_children(server)

    return run


def export(server):
    with Connection(server.address) as connection:
        assert connection.call("REPLCONF", "capa", "eof", "rdb-only", 1) == "OK"
        connection.send("SYNC")
        while (header := connection.stream.readline()) == b"\n":
            pass
        assert header.startswith(b"$EOF:"), header
        mark, tail = header[5:-2], b""
        while not tail.endswith(mark):
            chunk = connection.stream.read1()
            assert chunk, "the export was cut short"
            tail = tail[-len(mark) :] + chunk
    count_children(server)


@contextlib.contextmanager
def another(server, *lines):
    """A second server of the same binary, from a configuration file with these lines."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="lapse-bench-") as name:
        directory = Path(name)
        (directory / "conf").write_text("\n".join([f"port {port}", f"bind {LOOPBACK}", 'save ""', *lines, ""]))
        started = Server([*server.command[: server.command.index("--port")], directory / "conf"], directory, port)
        started.launch()
        try:
            started.wait_until_listening()
            yield started
        finally:
            started.kill()


def counting_only(run):
    """For a `run` that returns the CPU ns of another server's work."""

    def counted(server):
        before_ns = server.settled_cpu_ns()
        other_ns = run(server)
        server.other_cpu_ns += other_ns - (server.settled_cpu_ns() - before_ns)

    return counted


@counting_only
def rewrite_configuration(server):
    with another(server, "maxmemory 1gb") as rewriter:
        rewriter.configure(maxmemory="2gb", timeout=300)
        before_ns = rewriter.settled_cpu_ns()
        assert rewriter.call("CONFIG", "REWRITE") == "OK"
        return rewriter.settled_cpu_ns() - before_ns


@counting_only
def shut_down(server):
    with another(server) as stopped:
        before_ns = stopped.settled_cpu_ns()
        stopped.control.send("SHUTDOWN")
        _, _, usage = os.wait4(stopped.process.pid, 0)
        return round(1e9 * (usage.ru_utime + usage.ru_stime)) - before_ns


@counting_only
def follow(server):
    with another(server) as replica:
        before_ns = replica.settled_cpu_ns()
        assert replica.call("REPLICAOF", *server.address) == "OK"
        replica.wait_until_synced()
        return replica.settled_cpu_ns() - before_ns


def be_followed(server):
    with another(server, "replicaof {} {}".format(*server.address)) as replica:
        replica.wait_until_synced()
    count_children(server)


def fail_over_and_back(server):
    def hand_over(primary):
        wait_until(lambda: primary.call("FAILOVER") == "OK", "a replica to take over")
        return wait_until(lambda: (role := primary.call("ROLE"))[3:4] == [b"connected"] and role[2], "the new primary")

    with Connection((LOOPBACK, hand_over(server))) as successor:
        hand_over(successor)


def open_link(server, request=("REPLICATE",)):
    with Connection(server.address) as connection:
        assert connection.call(*request) == "OK"


def open_forwarding_link(server):
    open_link(server, ("LAPSE", "FORWARD"))


def shapes(draw):
    for request in "LASTSAVE", "ROLE", "REPLICAOF NO ONE", "SLAVEOF NO ONE", "WAIT 0 0", "WAITAOF 0 0 0", "LAPSE HELP":
        yield Shape(request, request)
    yield Shape("REPLCONF", "REPLCONF listening-port 6380 capa eof")
    yield Shape("REPLICATE", None, run=open_link, covers="replicate", way="own")
    yield Shape("LAPSE FORWARD", None, run=open_forwarding_link, covers="lapse|forward", way="own")
    yield Shape("LAPSE TAKEOVER, refused", "LAPSE TAKEOVER", error=True)
    yield Shape("CONFIG REWRITE", None, run=rewrite_configuration, covers="config|rewrite")
    yield Shape("SHUTDOWN", None, run=shut_down, covers="shutdown")

    yield Shape("ROLE, with a replica", "ROLE", way="primary")
    yield Shape("SET and WAIT", ["SET key:{n} value", "WAIT 1 0"], way="primary", most=128)
    yield Shape("LAPSE READS", "LAPSE READS LOCAL", way="primary")
    yield Shape("LAPSE PATTERNS", "LAPSE PATTERNS", way="primary")
    yield Shape("LAPSE MISSES", "LAPSE MISSES", way="primary")
    yield Shape("LAPSE WHY", "LAPSE WHY missing", way="primary")
    yield Shape("LAPSE HOTKEYS", "LAPSE HOTKEYS", way="primary")
    yield Shape("LAPSE POSITION", "LAPSE POSITION", way="primary")
    position = {"ask": lambda server: {"position": server.call("LAPSE", "POSITION")}}
    yield Shape("LAPSE AWAIT", "LAPSE AWAIT {position} 1000", way="primary", **position)
    yield Shape("FAILOVER and back", None, run=fail_over_and_back, covers="failover", way="primary")
    synced = {"appendonly": "yes", "appendfsync": "always"}
    yield Shape("SET and WAITAOF", ["SET key:{n} value", "WAITAOF 1 0 0"], way="own", config=synced, most=4)

    count, value = draw.size(50_000), draw.text(32)

    def data():
        yield chunked("MSET", ((f"key:{i}", draw.text(len(value))) for i in range(count)))
        for kind in "RPUSH list", "SADD set":
            yield chunked(kind, (f"member:{i}" for i in range(count // 5)))
        for kind in "HSET hash", "ZADD ranks":
            yield chunked(kind, ((i, f"member:{i}") for i in range(count // 5)))

    def on_data(name, run, covers):
        return Shape(f"{name}, 50,000 keys", None, data, run=run, covers=covers, way="own")

    yield Shape("SAVE, empty", "SAVE", way="own", most=1)
    yield Shape("SAVE, 50,000 keys", "SAVE", data, way="own", most=1)
    yield on_data("BGSAVE", in_background("BGSAVE"), "bgsave")
    yield on_data("BGREWRITEAOF", in_background("BGREWRITEAOF"), "bgrewriteaof")
    yield on_data("SYNC", export, "sync")
    yield on_data("REPLICAOF, on the primary", be_followed, "replicaof")
    yield on_data("REPLICAOF, on the replica", follow, "replicaof")

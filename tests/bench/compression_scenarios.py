"""`value-compression`, on the kinds of values in corpora.py. The peers lack the option, and hold values plain."""

import contextlib
import statistics
import subprocess
import time

import corpora
from rig import GET

MB = 1 << 20
SET_FROM_FILE = "SET key:{key}"
HSET_FROM_FILE = "HSET key:{key} state waiting attempts 0 data"
TRAINING_S = 2
TRAINING_ROUNDS = 3  # a first dictionary comes from a small sample, and is soon replaced


@contextlib.contextmanager
def cache(rig, limit_bytes, choice="yes"):
    with rig.server(maxmemory=limit_bytes, maxmemory_policy="allkeys-lru") as server:
        server.is_compressing = server.call("CONFIG", "SET", "value-compression", choice) == "OK" and choice == "yes"
        yield server


def write(server, kind, first_key, count, template=SET_FROM_FILE):
    """Few connections, since a peer's buffers for them would take room from its keys."""
    options = {"requests": count, "keys": count, "first_key": first_key, "in_order": True, "connections": 2}
    return server.load(template, values=corpora.path_of(kind), **options)


def let_train(server):
    """Until it has been all but idle for a moment, which ends training and the compression of old values."""
    give_up = time.monotonic() + TRAINING_S
    while server.is_compressing and time.monotonic() < give_up:
        before_ns = server.cpu_ns()
        time.sleep(0.15)
        if server.cpu_ns() - before_ns < 3_000_000:
            return


def overfill(server, kind, template):
    """Writes new keys until more have been evicted than are held. All of the corpus is written each time."""
    count, written = len(corpora.values_of(kind)), 0
    while server.info("stats")["evicted_keys"] <= server.call("DBSIZE"):
        try:
            write(server, kind, written, count, template)
        except subprocess.CalledProcessError:
            # Now and then a peer answers OOM although it has keys to evict.
            if "lapse_version" in server.info("server") or "errorstat_OOM" not in server.info("errorstats"):
                raise
        if written < TRAINING_ROUNDS * count:
            let_train(server)
        written += count


def capacity(rig):
    """The limit of 32 MB over the keys that it holds, for each kind of value."""
    limit_bytes = rig.scaled(32 * MB)
    for kind in corpora.KINDS:
        with cache(rig, limit_bytes) as server:
            overfill(server, kind, SET_FROM_FILE)
            yield f"maxmemory for each key held, {kind} (bytes)", limit_bytes / server.call("DBSIZE")


def hash_capacity(rig):
    """The same for hashes of two short fields and one of JSON, as a job queue's, with value-compression and without."""
    limit_bytes = rig.scaled(32 * MB)
    for choice in ["no", "yes"]:
        with cache(rig, limit_bytes, choice) as server:
            if choice == "yes" and not server.is_compressing:
                continue
            overfill(server, "orders", HSET_FROM_FILE)
            yield (
                f"maxmemory for each hash held, value-compression {choice} (bytes)",
                limit_bytes / server.call("DBSIZE"),
            )


def compressed_cpu(rig):
    """CPU per command with value-compression and without, on values of about 700 bytes, and on deflated ones."""
    keys, requests, turns = rig.scaled(100_000), rig.scaled(20_000), 5
    for kind in ["orders", "pickles", "deflated"]:
        writing = {"template": SET_FROM_FILE, "values": corpora.path_of(kind)}
        loads = {"GET, no pipeline": {"template": GET, "pipeline": 1}, "SET, no pipeline": writing | {"pipeline": 1}}
        loads["SET, pipeline 32"] = writing
        with cache(rig, 0, "no") as plain, cache(rig, 0) as compressing:
            servers = {"off": plain} | ({"on": compressing} if compressing.is_compressing else {})
            for server in servers.values():
                write(server, kind, 0, keys)
                let_train(server)
            for name, load in loads.items():
                # The two take short turns, so that a slow spell of the machine hits both.
                costs = [
                    [each.load(keys=keys, requests=requests, **load) for each in servers.values()] for _ in range(turns)
                ]
                for state, costs_ns in zip(servers, zip(*costs, strict=True), strict=True):
                    yield f"{name}, {kind}, {state} (CPU ns)", statistics.median(costs_ns)


def compressed_resident(rig):
    """Resident memory at a limit of 1 GB that the mix has filled, with value-compression and without."""
    limit_bytes, count = rig.scaled(1024 * MB), 4 * len(corpora.values_of("mix"))
    for choice in ["no", "yes"]:
        with cache(rig, limit_bytes, choice) as server:
            if choice == "yes" and not server.is_compressing:
                continue
            written = 0
            while server.info("stats")["evicted_keys"] <= server.call("DBSIZE") // 10:
                write(server, "mix", written, count)
                written += count
            yield (
                f"resident at 1 GB of the mix, value-compression {choice} (%)",
                100 * server.memory_bytes() / limit_bytes,
            )

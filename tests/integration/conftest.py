"""Fixtures. The daemon under test is $LAPSED, or else build/lapsed."""

import contextlib
import os

import pytest

from nodes import IO_THREADS, LAPSED, LOOPBACK, ORACLE, Node, as_flags, free_port, release_ports, wait_until
from proxy import Proxy
from rdb import start_source
from sentinels import SENTINEL, Group, greet, start_sentinel

# An entry keeps the pointer to its value behind its key, at any address.
os.environ.setdefault("LSAN_OPTIONS", "use_unaligned=1")
os.environ.setdefault("TSAN_OPTIONS", "halt_on_error=1")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        stack.callback(release_ports)
        yield stack


@pytest.fixture
def start(tmp_path_factory, cleanup):
    """start(*arguments, **options) runs a node on a free loopback port, and returns once it answers.

    The arguments come first on the command line, so one can be a configuration file. Options become flags:
    start(maxmemory_policy="allkeys-lru"); None leaves out one that is set here. A test that puts `port` or
    `requirepass` in a file tells the node with `address` or `password`. When the test ends the node is stopped,
    and a crash or a sanitizer's report fails the test.
    """

    def start_node(*arguments, binary=(LAPSED,), address=None, password=None, tls=None, **options):
        options = {"port": None if address else free_port(), "bind": LOOPBACK, "save": ""} | options
        if IO_THREADS and LAPSED in binary and "io_threads" not in options:
            options |= {"io_threads": IO_THREADS, "io_threads_always_active": "yes"}
        flags = as_flags({name: value for name, value in options.items() if value is not None})
        directory = tmp_path_factory.mktemp("node")
        node = Node([*binary, *arguments, *flags], directory, options["port"], password or options.get("requirepass"))
        node.address = address or node.address
        node.tls = tls
        node.http_port = options.get("http_port")
        node.launch()
        cleanup.callback(lambda: print(f"--- {' '.join(node.command)}\n{node.log()[-5000:]}"))
        cleanup.callback(node.stop)
        node.wait_until_listening()
        node.call("DBSIZE")  # a new primary holds data commands back for a moment
        return node

    return start_node


@pytest.fixture
def start_replica(start):
    """start_replica(primary, **options) returns once the replica has synced. The primary may be a Proxy."""

    def start_synced(primary, **options):
        node = start(replicaof=primary.address, **options)
        node.wait_until_synced()
        return node

    return start_synced


@pytest.fixture
def start_oracle(start):
    """start_oracle(name, **options) runs a server to compare with, or skips the test if it is not installed.

    The name is "redis-7.4", "redis-8" or "valkey-9.1". With "redis-7", Redis 7.0 will do where 7.4 is missing.
    """

    def start_named(name="redis-7.4", **options):
        node = start_source(start, "redis-7" if name == "redis-7.4" else name, **options)
        if name == "redis-7.4" and node.is_redis_7_0:
            pytest.skip("there is no Redis 7.4: tests/run installs it where there is micromamba")
        return node

    return start_named


@pytest.fixture
def primary(start):
    return start()


@pytest.fixture(params=["lapse", "redis"])
def either(request, start):
    """Lapse, and then the oracle: for a test of what is the same in both."""
    return start() if request.param == "lapse" else start(binary=[ORACLE], save="")


@pytest.fixture
def either_7_4(either):
    """The same, for what Redis 7.0 does differently."""
    if either.is_redis_7_0:
        pytest.skip("there is no Redis 7.4: tests/run installs it where there is micromamba")
    return either


@pytest.fixture
def replica(start_replica, primary):
    return start_replica(primary)


@pytest.fixture
def start_proxy(cleanup):
    return lambda node: cleanup.enter_context(contextlib.closing(Proxy(node)))


@pytest.fixture
def link(start_proxy, primary):
    """A proxy in front of the primary."""
    return start_proxy(primary)


@pytest.fixture
def distant_replica(start_replica, link):
    """A replica that reaches the primary through `link`."""
    return start_replica(link)


@pytest.fixture
def start_nodes(start, start_replica):
    """start_nodes(replicas=2, **options) returns a primary and its replicas."""

    def start_all(replicas=2, **options):
        primary = start(**options)
        return [primary, *(start_replica(primary, **options) for _ in range(replicas))]

    return start_all


@pytest.fixture
def voters(start_nodes):
    """A primary and two replicas, which have heard of a Sentinel that is not there to interfere."""
    nodes = start_nodes()
    greet(*nodes)
    return nodes


@pytest.fixture
def watch(cleanup, tmp_path_factory):
    """watch(primary, *replicas) starts three Sentinels. They reach the primary through `door`, if there is one."""

    def start_watching(primary, *replicas, door=None, down_after_ms=1000, binary=SENTINEL):
        sentinels = []
        for _ in range(3):
            directory = tmp_path_factory.mktemp("sentinel")
            sentinel = start_sentinel(directory, (door or primary).address, primary.password, down_after_ms, binary)
            cleanup.callback(lambda each=sentinel: print(f"--- Sentinel\n{each.log()[-4000:]}"))
            cleanup.callback(sentinel.kill)
            sentinels.append(sentinel)
        group = Group([primary, *replicas], sentinels)
        if len(replicas) > 1 and "lapse_version" in primary.info():
            wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")
        return group

    return start_watching

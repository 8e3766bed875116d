"""Plain clients on one address, behind which each connection goes to the next node."""

import contextlib
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.cache

from applications.running import PROGRAMS, run
from applications.test_job_queues import Application
from certificates import Authority
from data import names
from nodes import free_port, wait_until, wait_until_following
from proxy import RoundRobin
from rdb import SOURCES
from resp import TIMEOUT_S, encode, error_code
from sentinels import NAME, SENTINEL, greet

ANY_NODE = {"replica_writes": "forward", "replica_reads": "fresh"}


@pytest.fixture
def nodes(start_nodes, start_replica):
    """Three voters, and a replica of a replica. The primary is last, so that first connections go to the others."""
    primary, *replicas = start_nodes(**ANY_NODE)
    greet(primary, *replicas)
    return [start_replica(replicas[0], **ANY_NODE), *replicas, primary]


@pytest.fixture
def front(start_proxy, nodes):
    return start_proxy(RoundRobin(nodes))


def spread_client(address, **settings):
    """A client whose pool gives each call another connection, and so another node."""
    defaults = {"host": address[0], "port": address[1], "socket_timeout": TIMEOUT_S, "retry": None, "protocol": 2}
    pool = redis.BlockingConnectionPool(max_connections=8, queue_class=queue.Queue, **defaults | settings)
    return redis.Redis.from_pool(pool)


def use_a_pool(client):
    def work(number):
        with client.lock("lock", sleep=0.001, blocking_timeout=TIMEOUT_S):
            client.set("locked", int(client.get("locked") or 0) + 1)

        def add_one(pipeline):
            total = int(pipeline.get("watched") or 0)
            pipeline.multi()
            pipeline.set("watched", total + 1)

        client.transaction(add_one, "watched")
        assert client.pipeline(False).set(number, 1).get(number).incr(number).get(number).execute()[1::2] == [
            b"1",
            b"2",
        ]

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(40)))
    assert client.mget("locked", "watched") == [b"40", b"40"]
    assert len(set(client.scan_iter(count=1))) == 42

    large = random.Random(1).randbytes(3_000_000)
    assert client.set("large", large) and client.get("large") == large and client.getdel("large") == large
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=TIMEOUT_S)["type"] == "subscribe"
        for number in range(8):
            client.publish("news", number)
        assert [int(subscriber.get_message(timeout=TIMEOUT_S)["data"]) for _ in range(8)] == list(range(8))


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_pool_locks_watches_scans_and_publishes(front, protocol):
    with spread_client(front.address, protocol=protocol, db=3) as client:
        use_a_pool(client)


def test_the_same_with_tls_a_user_and_threads(start, start_proxy, tmp_path):
    authority = Authority(tmp_path, "authority")
    options = ANY_NODE | authority.issue("node").options() | {"tls_ca_cert_file": authority.certificate}
    options |= {"tls_replication": "yes", "tls_auth_clients": "no", "requirepass": "secret", "masterauth": "secret"}
    options |= {"io_threads": 2, "io_threads_always_active": "yes"}
    nodes = []
    for _ in range(3):
        address = ("127.0.0.1", free_port())
        role = {"replicaof": nodes[0].address} if nodes else {}
        nodes.append(
            start(address=address, tls=authority.client_context(), tls_port=address[1], port=0, **options | role)
        )
        nodes[-1].call("ACL", "SETUSER", "shop", "on", ">word", "~*", "&*", "+@all", "-@dangerous")
    for replica in nodes[1:]:
        replica.wait_until_synced()
    secure = {"connection_class": redis.SSLConnection, "ssl_ca_certs": str(authority.certificate)}
    with spread_client(start_proxy(RoundRobin(nodes)).address, username="shop", password="word", **secure) as client:
        use_a_pool(client)
        for _ in nodes:
            with pytest.raises(redis.exceptions.NoPermissionError):
                client.flushall()


def test_the_built_in_cache_sees_its_own_writes(nodes):
    client = nodes[0].client(protocol=3, cache_config=redis.cache.CacheConfig())
    for number in range(5):
        client.set("key", number)
        wait_until(lambda number=number: int(client.get("key")) == number, "the invalidation")


@pytest.mark.parametrize(("language", "suffix"), [("node", "js"), ("ruby", "rb"), ("php", "php")])
def test_cache_aside_in_other_languages(front, language, suffix):
    program = PROGRAMS / f"cache_aside.{suffix}"
    output = run(language, program, front.port, front.port, NODE_PATH="/usr/share/nodejs", LC_ALL="C.UTF-8")
    assert output.splitlines() == ["miss Zoë 1", "hit Zoë 1", "miss Zoë 2", "miss Zoë 1", "2"]


def test_php_sessions_are_locked_across_nodes(front):
    with ThreadPoolExecutor(4) as threads:
        visits = threads.map(lambda _: run("php", PROGRAMS / "session.php", front.port, "visitor", "visit"), range(4))
    assert sorted(visits) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    "library", ["bullmq", *(pytest.param(each, marks=pytest.mark.slow) for each in ["rq", "docket"])]
)
def test_each_job_runs_as_often_as_it_should(front, library, tmp_path, cleanup):
    application = Application(library, [front], tmp_path, cleanup)
    application.launch("work")
    application.submit("batch")
    application.expect_done("batch")


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_full_group_evicts_or_refuses_and_goes_on(start_nodes, policy):
    primary, replica = start_nodes(1, maxmemory="4mb", maxmemory_policy=policy, **ANY_NODE)
    replies = replica.pipeline(("SET", key, "x" * 10_000) for key in names("page", 800))
    assert {error_code(each) for each in replies} == {None, "OOM" if policy == "noeviction" else None}
    assert replica.call("DBSIZE") == primary.call("DBSIZE") < 500
    assert replica.pipeline([("FLUSHALL",), ("SET", "key", 1), ("GET", "key")]) == ["OK", "OK", b"1"]


def test_clients_that_block_or_do_not_read_hold_up_nobody(nodes):
    node = nodes[0]
    node.call("SET", "large", "x" * 1_000_000)
    blocked, deaf = node.connect(), node.connect()
    blocked.send_bytes(encode("BLPOP", "queue", 0) + encode("GET", "count"))
    deaf.send_bytes(encode("GETEX", "large", "PERSIST") * 40)
    assert [node.call("INCR", "count") for _ in range(50)] == list(range(1, 51))
    node.call("RPUSH", "queue", "job")
    assert [blocked.read(), blocked.read()] == [[b"queue", b"job"], b"50"]
    assert [len(deaf.read()) for _ in range(40)] == [1_000_000] * 40


@contextlib.contextmanager
def counting(nodes):
    """A client on each node counts up, and reads its count on the next."""
    counts, done = [0] * len(nodes), threading.Event()

    def count(index, writer, reader):
        while not done.is_set():
            assert writer.call("INCR", f"count:{index}") == counts[index] + 1
            assert reader.call("GET", f"count:{index}") == b"%d" % (counts[index] + 1)
            counts[index] += 1
            time.sleep(0.002)

    with ThreadPoolExecutor(len(nodes)) as threads:
        running = [threads.submit(count, i, node.connect(), nodes[i - 1].connect()) for i, node in enumerate(nodes)]
        try:
            yield
        finally:
            done.set()
        for each in running:
            each.result()


@pytest.mark.parametrize("sentinel", [pytest.param("debian", marks=pytest.mark.slow), "redis-8", "valkey-9.1"])
def test_no_client_notices_a_switch_under_sentinel(start_nodes, watch, sentinel):
    binary = SOURCES.get(sentinel, SENTINEL)
    if not binary.exists():
        pytest.skip(f"there is no {sentinel}: tests/run installs it where there is micromamba")
    old, *replicas = nodes = start_nodes(**ANY_NODE)
    group = watch(*nodes, binary=binary)
    subscribers, workers = [node.subscribe("news") for node in nodes], [node.connect() for node in nodes]
    for worker in workers:
        worker.send("BLPOP", "jobs", 0)
    with counting(nodes):
        manner = ["COORDINATED"] if sentinel == "valkey-9.1" else []

        def has_stepped_down():
            """A coordinated switch needs the other Sentinels' votes, and is given up if they come too late."""
            if not (is_replica := old.info("replication")["role"] == "slave"):
                group.sentinels[0].call("SENTINEL", "FAILOVER", NAME, *manner)
            return is_replica

        wait_until(has_stepped_down, "a switch")
        new = group.wait_for_primary(replicas)
        wait_until_following(new, [node for node in nodes if node is not new])
        wait_until(lambda: "+switch-master" in group.sentinels[0].log(), "the switch to end")
    old.pipeline([("RPUSH", "jobs", 1, 2, 3), ("PUBLISH", "news", "switched")])
    assert sorted(worker.read()[1] for worker in workers) == [b"1", b"2", b"3"]
    assert [subscriber.read()[-1] for subscriber in subscribers] == [b"switched"] * 3

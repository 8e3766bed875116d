"""No client waits for another's buffers, none is closed within the allowance, and memory stays within it."""

import contextlib
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from data import assert_same_data, fill, names
from nodes import frozen, wait_until
from resp import TIMEOUT_S, encode, error_code, pairs

MB = 1 << 20
GB = 1 << 30
LIMIT, ALLOWANCE = 24 * MB, 16 * MB
LARGE = b"v" * 7 * MB


@pytest.fixture
def cache(start):
    """Nearly full, with a small allowance and one large value."""
    node = start(maxmemory=LIMIT, maxmemory_policy="allkeys-lru", buffer_allowance=ALLOWANCE)
    assert node.call("SET", "large", LARGE) == "OK"
    fill(node, names("key", 1500), value_bytes=10_000)
    return node


@pytest.fixture
def roomy(start):
    """With a limit, and the default allowance."""
    return start(maxmemory="256mb")


def assert_limit_held(node, on_top_bytes=0):
    """Whatever takes buffers past the allowance is seen only after it has done so."""
    info = node.info()
    assert info["used_memory_peak"] <= LIMIT + ALLOWANCE + 2 * MB + on_top_bytes
    assert info["evicted_keys"] == 0


def client_bytes(node):
    info = node.info()
    return info["mem_clients_normal"] - info["mem_io_threads"]


def at_once(node, count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [node.connect() for _ in range(count)]))


def slow_reader(node, *command):
    """A connection whose reply has begun, and is stuck."""
    connection = node.connect()
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.send(*command)
    assert select.select([connection.socket], [], [], TIMEOUT_S)[0]
    return connection


def client_ids(node):
    return {int(line.split()[0][3:]) for line in node.call("CLIENT", "LIST").splitlines()}


def client_figure(node, number, name):
    return int(re.search(rf" {name}=(\d+)", node.call("CLIENT", "LIST", "ID", number).decode())[1])


def test_allowance_follows_the_limit_and_the_machine(start):
    node = start()
    machine = node.info()["total_system_memory"]
    assert (node.config("buffer-allowance"), node.info()["mem_allowance"]) == ("auto", machine // 4)
    for limit in [256 * MB, machine // 2, machine // 10 * 9, machine]:
        node.configure(maxmemory=limit)
        assert node.info()["mem_allowance"] == max(min(max(limit // 4, GB), (machine - limit) // 2), 16 * MB)
    node.configure(buffer_allowance="20MB")
    assert (node.config("buffer-allowance"), node.info()["mem_allowance"]) == (str(20 * MB), 20 * MB)
    assert "'auto'" in node.call("CONFIG", "SET", "buffer-allowance", "0")
    assert node.info()["mem_not_counted_for_evict"] < 2 * MB + node.info()["mem_io_threads"]


def test_blocked_client_with_a_large_request_behind_it_holds_nobody_up(roomy):
    value = b"x" * 10 * MB
    roomy.call("SET", "report", value)
    worker = roomy.connect()
    worker.send_bytes(encode("BLPOP", "jobs", 0) + encode("SET", "result", value))
    assert roomy.call("GET", "report") == value
    assert roomy.call("RPUSH", "jobs", value) == 1
    assert (worker.read(), worker.read()) == ([b"jobs", value], "OK")


def test_blocked_client_is_not_read_until_it_has_to_be_closed(cache):
    worker = cache.connect()
    requests = encode("BLPOP", "jobs", 0) + encode("EXISTS", b"k" * 10_000) * 4000
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(worker.send_bytes, requests)
        wait_until(lambda: b"events= cmd=blpop" in cache.call("CLIENT", "LIST"), "reading to stop")
        cache.call("RPUSH", "jobs", "job")
        assert [worker.read() for _ in range(4001)] == [[b"jobs", b"job"], *[0] * 4000]
        sending.result()
    assert_limit_held(cache)


def test_slow_readers_share_the_value_and_hold_nobody_up(cache):
    readers = [slow_reader(cache, "GET", "large") for _ in range(20)]
    assert cache.call("GET", "large") == LARGE
    assert client_bytes(cache) < MB
    assert all(reader.read() == LARGE for reader in readers)
    assert cache.info()["evicted_clients"] == 0


def test_long_pipeline_runs_once(roomy):
    pipeline = roomy.client().pipeline(transaction=False)
    pipeline.incr("runs")
    for key in names("key", 25_000):
        pipeline.set(key, b"x" * 1000).get(key)
    assert pipeline.execute()[-1] == b"x" * 1000
    assert roomy.call("GET", "runs") == b"1"
    wait_until(lambda: client_bytes(roomy) < 2 * MB, "the buffers to be given back")


def test_pipeline_longer_than_the_query_buffer_limit_is_not_stuck(start):
    node = start(client_query_buffer_limit="1mb")
    connection = node.connect()
    connection.send_bytes((encode("SET", "key", b"x" * 1000) + encode("GET", "key")) * 30_000)
    assert [connection.read() for _ in range(60_000)][-2:] == ["OK", b"x" * 1000]


def test_client_that_never_reads_is_closed_past_the_allowance(cache):
    greedy, requests = cache.connect(), encode("GET", "key:0") * 10_000
    number = greedy.call("CLIENT", "ID")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            greedy.send_bytes(requests)
    assert cache.call("GET", "large") == LARGE
    assert_limit_held(cache)
    line = next(line for line in cache.log().splitlines() if f"Closing client {number} at 127.0.0.1" in line)
    assert "is the largest" in line or "has stalled" in line  # a slow machine gives it the time to stall
    assert "raise buffer-allowance" in line


STALLS = {
    "request": lambda: encode("EXISTS", b"k" * 4 * MB)[:-10],
    "transaction": lambda: encode("MULTI") + encode("EXISTS", b"k" * 1000) * 4000,
    "reply": lambda: encode("MGET", *names("key", 700)),
}


@pytest.mark.parametrize("stall", STALLS)
def test_stalled_client_is_closed_before_larger_ones(cache, stall):
    stalled = cache.connect()
    stalled.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    number, requests = stalled.call("CLIENT", "ID"), STALLS[stall]()
    input_bytes = client_figure(cache, number, "tot-net-in") + len(requests)
    stalled.send_bytes(requests)
    wait_until(lambda: client_figure(cache, number, "tot-net-in") == input_bytes, "the last byte to be read")
    idle_s = client_figure(cache, number, "idle")  # it counts from the last command, and a stall from the last byte
    wait_until(lambda: client_figure(cache, number, "idle") >= idle_s + 2, "a stall")
    assert cache.info()["evicted_clients"] == 0

    senders, request = [cache.connect(), cache.connect()], encode("EXISTS", b"k" * (7 * MB - 100))
    for sender in senders:
        sender.send_bytes(request[:-10])
    wait_until(lambda: number not in client_ids(cache), "the stalled client to be closed")
    for sender in senders:
        sender.send_bytes(request[-10:])
        assert sender.read() == 0
    assert cache.info()["evicted_clients"] == 1 and "has stalled" in cache.log()


def test_requests_larger_than_the_allowance_are_served_side_by_side(cache):
    key = b"k" * 20 * MB
    assert at_once(cache, 4, lambda each: each.pipeline([("EXISTS", key), ("EXISTS", "large")])) == [[0, 1]] * 4
    assert cache.info()["evicted_keys"] == cache.info()["evicted_clients"] == 0


@pytest.mark.parametrize("count", [1200, 3000])
def test_one_large_transaction_or_reply_is_served(cache, count):
    commands = [("MULTI",), *[("EXISTS", "k" * 10_000)] * count, ("EXEC",)]
    assert cache.pipeline(commands)[-1] == [0] * count
    assert cache.call("MGET", *["key:0"] * count) == [cache.call("GET", "key:0")] * count
    assert cache.info()["evicted_keys"] == 0


CHANGES = {
    "del": [("DEL", "large")],
    "set": [("SET", "large", b"w" * 7 * MB)],
    "setrange": [("SETRANGE", "large", 7 * MB - 1, "w")],
    "append": [("APPEND", "large", "w")],
    "setbit": [("SETBIT", "large", 8 * 7 * MB - 1, 1)],
    "rename": [("RENAME", "large", "other"), ("MOVE", "other", 1), ("FLUSHALL",)],
    "flush": [("FLUSHDB", "ASYNC")],
    "script": [("EVAL", "redis.call('SETRANGE', 'large', ARGV[1], 'w')", 0, 7 * MB - 1)],
}


@pytest.mark.parametrize("change", CHANGES)
def test_value_that_changes_while_it_is_sent_arrives_as_it_was(roomy, change):
    roomy.call("SET", "large", LARGE)
    reader = slow_reader(roomy, "GET", "large")
    assert not any(map(error_code, roomy.pipeline(CHANGES[change])))
    info = roomy.info()
    assert info["mem_clients_normal"] > len(LARGE) and info["used_memory_dataset"] <= 8 * MB + 1000
    assert reader.read() == LARGE
    wait_until(lambda: client_bytes(roomy) < 2 * MB, "the old value to be freed")


def test_value_that_is_being_sent_costs_no_other_key_when_it_is_replaced(cache):
    reader = slow_reader(cache, "GET", "large")
    assert cache.call("SET", "large", b"w" * 7 * MB) == "OK"
    assert (cache.info()["evicted_keys"], reader.read()) == (0, LARGE)


WRITES = {
    "set": lambda value: [("SET", "huge", value)],
    "mset": lambda value: [("MSET", "before", 1, "huge", value, "after", 1)],
    "multi": lambda value: [("MULTI",), ("SET", "before", 1), ("SET", "huge", value), ("SET", "after", 1), ("EXEC",)],
}


@pytest.mark.parametrize("write", WRITES)
def test_large_value_exists_once_on_each_node(start, start_replica, write):
    primary = start(appendonly="yes")
    middle = start_replica(primary)
    nodes, value = [primary, middle, start_replica(middle)], bytes(range(256)) * (40 * MB // 256)
    before = [node.peak_resident_bytes() for node in nodes]
    assert not any(map(error_code, primary.pipeline(WRITES[write](value))))
    for node, peak in zip(nodes, before, strict=True):
        wait_until(lambda node=node: node.call("STRLEN", "huge"))
        assert node.call("GET", "huge") == value
        assert node.info()["used_memory_peak"] < 1.4 * len(value)
        assert node.is_sanitized or node.peak_resident_bytes() - peak < 1.7 * len(value)
    primary.call("DEL", "huge")
    wait_until(lambda: all(node.info()["used_memory"] < 10 * MB for node in nodes), "the value to be freed")


def test_large_values_reach_a_replica_that_is_behind_as_they_were_written(start, start_replica):
    primary = start()
    replica = start_replica(primary)
    heard = replica.subscribe("news")
    with frozen(replica):
        primary.pipeline([("SET", "a", b"1" * 3 * MB), ("APPEND", "a", "2"), ("COPY", "a", "b"), ("SET", "", LARGE)])
        primary.pipeline([("SET", "c", LARGE), ("FLUSHDB",), ("PUBLISH", "news", LARGE), ("SET", "d", b"4" * MB)])
        primary.pipeline([("SET", "e", LARGE), ("SETRANGE", "e", 0, "5"), ("RENAME", "e", "f")])
    assert heard.read()[-1] == LARGE
    assert_same_data(primary, replica)
    assert primary.info()["sync_full"] == 1


def subscribers(node, count, channel="news"):
    return [node.subscribe(channel) for _ in range(count)]


def test_large_messages_are_kept_once_and_reach_every_subscriber(cache):
    listeners, messages = subscribers(cache, 20), [b"first", LARGE, b"between", b"w" * 7 * MB, b"last"]
    assert [cache.call("PUBLISH", "news", message) for message in messages] == [20] * 5
    assert all([listener.read()[-1] for _ in messages] == messages for listener in listeners)
    assert_limit_held(cache)


def test_message_larger_than_the_allowance_is_delivered(cache):
    listeners, message = subscribers(cache, 3), b"m" * 20 * MB
    assert cache.call("PUBLISH", "news", message) == 3
    assert all(listener.read()[-1] == message for listener in listeners)


@pytest.mark.parametrize("message_bytes", [100, 4000, 20_000])
def test_burst_of_messages_to_many_subscribers_stays_within_the_allowance(cache, message_bytes):
    listeners = subscribers(cache, 600)
    messages = [name.ljust(message_bytes, b".") for name in names("message", 60_000 // message_bytes)]
    cache.pipeline([("MULTI",), *(("PUBLISH", "news", message) for message in messages), ("EXEC",)])
    for listener in listeners[::50]:
        assert [listener.read()[-1] for _ in messages] == messages
    assert cache.call("PUBLISH", "news", "again") == len(listeners)
    assert_limit_held(cache)


def test_subscriber_that_does_not_read_is_closed_and_one_that_does_is_not(cache):
    _, listener = subscribers(cache, 2)
    for _ in range(400):
        count = cache.call("PUBLISH", "news", b"m" * 100_000)
        assert len(listener.read()[-1]) == 100_000
    assert (count, cache.info()["evicted_clients"]) == (1, 1)
    assert_limit_held(cache)


def test_output_limits_are_set_by_class(start):
    node = start()
    node.configure(client_output_buffer_limit="PubSub 2mb 1mb 60 replica 1gb 0 0")
    shown = f"normal 0 0 0 slave {GB} 0 0 pubsub {2 * MB} {MB} 60"
    assert node.config("client-output-buffer-limit") == shown
    for wrong in ["normal 1 1", "master 1 1 1", "normal 1 1 1 pubsub x 1 1", "normal 1 1 -1"]:
        assert "buffer limit configuration" in node.call("CONFIG", "SET", "client-output-buffer-limit", wrong)
    assert node.config("client-output-buffer-limit") == shown


@pytest.mark.parametrize("limit", ["pubsub 8mb 0 0", "pubsub 0 1mb 1"])
def test_output_limit_closes_a_subscriber_as_in_redis(either, limit):
    either.configure(client_output_buffer_limit=limit)
    subscribers(either, 1)
    either.pipeline([("PUBLISH", "news", b"m" * 100_000)] * 200)
    wait_until(lambda: either.call("PUBLISH", "news", "more") == 0, "the subscriber to be closed")
    assert either.info().get("client_output_buffer_limit_disconnections", 1) == 1  # Redis has it from 7.4 on


def test_output_limit_drops_a_replica(start, start_replica):
    primary = start(client_output_buffer_limit=("replica", "4mb", 0, 0))
    replica = start_replica(primary)
    with frozen(replica):
        fill(primary, names("key", 3000), value_bytes=10_000)
        wait_until(lambda: "client-output-buffer-limit" in primary.log(), "the replica to be dropped")
    assert_same_data(primary, replica)


@pytest.mark.parametrize("limit", ["10mb", "10%"])
def test_maxmemory_clients_closes_the_largest_that_may_be_evicted(start, limit):
    """The small one holds under 1 MB, or it would count as stalled after a second, and be closed first."""
    node = start(maxmemory="100mb", maxmemory_clients=limit)
    spared, large, small = clients = [node.connect() for _ in range(3)]
    spared.call("CLIENT", "NO-EVICT", "ON")
    ids = [client.call("CLIENT", "ID") for client in clients]
    with contextlib.suppress(ConnectionError):
        for client, size in [(small, MB // 2), (spared, 6 * MB), (large, 5 * MB)]:
            client.send_bytes(encode("EXISTS", b"k" * size)[:-10])
    wait_until(lambda: node.info()["evicted_clients"])
    assert client_ids(node) & set(ids) == {ids[0], ids[2]}
    assert "raise maxmemory-clients" in node.log()


def test_log_says_that_a_client_was_closed_as_the_largest(start):
    """Each holds under 1 MB, so neither counts as stalled, however slow the machine is."""
    node = start(maxmemory_clients="1mb")
    small, large = node.connect(), node.connect()
    number = large.call("CLIENT", "ID")
    with contextlib.suppress(ConnectionError):
        for client, size in [(small, 400_000), (large, 700_000)]:
            client.send_bytes(encode("EXISTS", b"k" * size)[:-10])
    wait_until(lambda: node.info()["evicted_clients"])
    [line] = [line for line in node.log().splitlines() if "Closing client" in line]
    assert f"Closing client {number} " in line and "is the largest" in line


def test_frozen_replica_costs_no_more_than_the_allowance(start, start_replica):
    primary = start(maxmemory=LIMIT, maxmemory_policy="allkeys-lru", buffer_allowance=ALLOWANCE)
    replica = start_replica(primary)
    with frozen(replica):
        for _ in range(4):
            fill(primary, names("key", 2200), value_bytes=10_000)
        assert_limit_held(primary)
    wait_until(lambda: primary.info()["sync_full"] == 2)
    assert_same_data(primary, replica)


def test_backlog_keeps_its_size_even_if_that_is_over_the_allowance(start, start_replica):
    primary = start(buffer_allowance=ALLOWANCE, repl_backlog_size="32mb")
    replica = start_replica(primary)
    fill(primary, names("key", 4000), value_bytes=10_000)
    replica.catch_up(primary)
    stats = pairs(primary.call("MEMORY", "STATS"))
    assert 32 * MB <= stats[b"replication.backlog"] <= primary.info()["mem_allowance"] == 40 * MB
    assert "repl-backlog-size is over half of buffer-allowance" in primary.log()

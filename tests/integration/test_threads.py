"""I/O threads. The other tests also run with them, where IO_THREADS is set."""

import os
import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nodes import LAPSED, frozen, run_lapsed, wait_until
from resp import TIMEOUT_S, Connection, encode, error_code

MB = 1 << 20


@pytest.fixture(params=["yes", "no"], ids=["active", "parked"])
def node(request, start):
    """The allowance is small, and so are the threads' rings."""
    return start(io_threads=3, io_threads_always_active=request.param, buffer_allowance="16mb")


@pytest.fixture
def active(start):
    return start(io_threads=3, io_threads_always_active="yes")


def io_threads(node):
    tasks = Path(f"/proc/{node.process.pid}/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "lapsed-io\n"]


def test_the_option_counts_the_command_thread_and_is_fixed_at_the_start(start):
    node = start(io_threads=4, io_threads_do_reads="yes")
    assert (node.config("io-threads"), node.info()["io_threads"]) == ("4", 4)
    wait_until(lambda: len(io_threads(node)) == 3, "the threads to name themselves")
    assert "immutable" in node.call("CONFIG", "SET", "io-threads", 2)
    assert start(io_threads=0).config("io-threads") == "1"
    assert "a number of threads, or auto" in run_lapsed("--io-threads", "many").stderr


def test_few_cores_get_no_threads(start):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:3]))
    node = start(binary=["taskset", "--cpu-list", cores, LAPSED], io_threads=None)
    info = node.info()
    assert (node.config("io-threads"), info["io_threads"], info["mem_io_threads"]) == ("auto", 1, 0)
    assert not io_threads(node)


def test_threads_start_under_load_and_are_parked_after_it(start):
    node = start(io_threads=2)
    listeners = [node.subscribe("news") for _ in range(200)]
    assert node.info()["io_threads_active"] == 0

    def has_started():
        for _ in range(20):
            node.call("PUBLISH", "news", "x" * 20_000)
        is_active = node.info("server")["io_threads_active"]
        assert all(each.read()[-1] == b"x" * 20_000 for each in listeners for _ in range(20))
        return is_active

    wait_until(has_started, "the threads to start")
    wait_until(lambda: not node.info()["io_threads_active"], "the threads to be parked")
    reads = node.info()["io_threaded_reads_processed"]
    assert node.info()["io_threaded_reads_processed"] == reads > 0


def test_idle_threads_sleep(active):
    def switches():
        statuses = [(task / "status").read_text() for task in io_threads(active)]
        assert len(statuses) == 2
        return all("S (sleeping)" in each for each in statuses) and [each.split()[-3:] for each in statuses]

    wait_until(lambda: len(io_threads(active)) == 2, "the threads to name themselves")
    wait_until(lambda: (before := switches()) and before == switches(), "the threads to sleep")


def test_requests_are_parsed_ahead_only_after_authentication(start):
    node = start(io_threads=2, io_threads_always_active="yes", requirepass="secret")

    def parsed_of(connection, commands):
        before = node.info()["io_threaded_requests_parsed"]
        replies = connection.pipeline(commands)
        return replies, node.info()["io_threaded_requests_parsed"] - before - 1  # less the INFO

    connection = node.connect()
    assert connection.call("PING") == "PONG"
    assert parsed_of(connection, [("PING",)] * 5) == (["PONG"] * 5, 5)
    assert connection.call("RESET") == "RESET"
    replies, parsed = parsed_of(connection, [("GET", "key")] * 5)
    assert ([error_code(each) for each in replies], parsed) == (["NOAUTH"] * 5, 0)


def test_a_request_that_was_parsed_ahead_is_held_to_the_limits_in_force(start):
    connection = start(io_threads=2, io_threads_always_active="yes", requirepass="secret").connect()
    assert connection.call("PING") == "PONG"
    connection.send_bytes(encode("RESET") + encode("PING") * 40 + encode("EXISTS", *range(20)))
    assert connection.read_until_closed().endswith(b"Protocol error: invalid multibulk length\r\n")


def test_a_value_that_looks_like_requests_is_not_run(active):
    connection, value = active.connect(), encode("SET", "forged", 1) * 3
    request = encode("SET", "key", value)
    cut, number = request.index(value), connection.call("CLIENT", "ID")
    connection.send_bytes(request[:cut])
    wait_until(lambda: b" qbuf=%d " % cut in active.call("CLIENT", "LIST", "ID", number), "the start to be read")
    connection.send_bytes(request[cut:])
    assert connection.read() == "OK"
    assert active.call("MGET", "key", "forged") == [value, None]


def test_replies_keep_their_order_while_threads_start_and_stop(node):
    def converse(seed):
        chance, connection = random.Random(seed), connections[seed]
        for _ in range(15):
            values = [chance.randbytes(int(2 ** chance.uniform(0, 18))) for _ in range(chance.randrange(1, 12))]
            commands = [
                each for value in values for each in [("SET", seed, value), ("BLPOP", "none", 0.001), ("GET", seed)]
            ]
            assert connection.pipeline(commands)[2::3] == values

    connections = [node.connect() for _ in range(8)]
    with ThreadPoolExecutor(len(connections)) as pool:
        talks = [pool.submit(converse, seed) for seed in range(len(connections))]
        while not all(each.done() for each in talks):
            node.configure(io_threads_always_active="yes")
            node.configure(io_threads_always_active="no")
        for each in talks:
            each.result()


@pytest.mark.parametrize("value_bytes", [5_000, 6 * MB])
def test_a_slow_reader_gets_all_that_came_before_its_quit(node, value_bytes):
    value, count = random.Random(1).randbytes(value_bytes), 6 * MB // value_bytes
    node.call("SET", "key", value)
    connection = node.connect()
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.send_bytes(encode("GET", "key") * count + encode("QUIT"))
    assert connection.read_until_closed() == b"$%d\r\n%s\r\n" % (value_bytes, value) * count + b"+OK\r\n"


def test_killing_clients_in_the_middle_of_replies_frees_all(node):
    before = node.info()["mem_clients_normal"]
    node.call("MSET", "large", b"v" * 7 * MB, "small", b"v" * 10_000)
    for commands in [encode("GET", "large"), encode("GET", "small") * 1000] * 4:
        reader = node.connect()
        reader.send_bytes(commands)
        assert select.select([reader.socket], [], [], TIMEOUT_S)[0]
    assert node.pipeline([("DEL", "large"), ("CLIENT", "KILL", "TYPE", "normal")]) == [1, 8]
    wait_until(lambda: node.info()["mem_clients_normal"] < before + MB // 4, "the buffers to be freed")


def connect_locally(node):
    """A Unix socket holds about 200 KB, where one on loopback grows to megabytes."""
    node.opened.append(Connection(node.directory / "lapse.sock"))
    return node.opened[-1]


@pytest.mark.parametrize("always_active", ["yes", "no"])
def test_a_closing_client_gets_the_part_of_its_last_reply_that_the_thread_still_holds(start, always_active):
    node = start(io_threads=2, io_threads_always_active=always_active, unixsocket="lapse.sock", buffer_allowance="1gb")
    # Each is short enough to be copied to the thread. Together they are more than the socket takes, but fit the ring.
    value, count = random.Random(1).randbytes(100_000), 7
    node.call("SET", "key", value)
    reader = connect_locally(node)
    closing = encode("CLIENT", "KILL", "ID", reader.call("CLIENT", "ID"), "SKIPME", "no")
    reader.send_bytes(encode("MULTI") + encode("MGET", *["key"] * count) + closing + encode("SET", "ran", 1))
    reader.send_bytes(encode("EXEC"))
    wait_until(lambda: node.call("GET", "ran"), "the transaction to run")
    assert reader.read_until_closed().endswith(b"$100000\r\n%s\r\n" % value * count + b":1\r\n+OK\r\n")


@pytest.mark.parametrize("always_active", ["yes", "no"])
def test_readers_that_stall_together_share_a_value_instead_of_filling_the_allowance(start, always_active):
    node = start(io_threads=2, io_threads_always_active=always_active, unixsocket="lapse.sock", buffer_allowance="64mb")
    value, count = b"v" * 100_000, 7
    node.call("SET", "key", value)
    readers = [connect_locally(node) for _ in range(300)]
    assert all(each.call("PING") == "PONG" for each in readers)
    with frozen(node):
        for each in readers:
            each.send_bytes(encode("MGET", *["key"] * count))
    wait_until(lambda: node.info().get("cmdstat_mget", "").startswith("calls=300,"), "all to be answered")
    assert node.info()["mem_clients_normal"] < 32 * MB
    assert all(each.read() == [value] * count for each in readers)

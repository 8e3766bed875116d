"""Connections: protocols, sockets, passwords and limits."""

import asyncio
import socket
import time

import pytest
import redis
import redis.asyncio

from nodes import wait_until
from resp import NULL, NULL_ARRAY, Connection, Map, Push, drain, encode, error_code, pairs


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_uses_a_primary_and_a_replica_as_a_cache(primary, replica, protocol):
    writer, reader = primary.client(protocol=protocol), replica.client(protocol=protocol)
    assert writer.set("page", b"\x00\xff\r\n", ex=100)
    assert writer.pipeline().incr("hits").incrby("hits", 4).execute() == [1, 5]
    assert writer.wait(1, 0) == 1
    assert reader.mget("page", "hits", "absent") == [b"\x00\xff\r\n", b"5", None]
    assert 90 < reader.ttl("page") <= 100
    assert sorted(reader.scan_iter()) == [b"hits", b"page"]
    assert reader.info()["db0"]["keys"] == 2
    with pytest.raises(redis.ReadOnlyError):
        reader.set("page", "other")


def test_redis_py_lock_excludes_others(primary):
    client = primary.client()
    with client.lock("job", timeout=100) as lock:
        assert not client.lock("job").acquire(blocking=False)
        assert lock.extend(100)
    assert client.lock("job").acquire(blocking=False)


def test_concurrent_clients_lose_no_increment(primary):
    async def count():
        async with redis.asyncio.Redis(host=primary.address[0], port=primary.port) as client:
            return [await client.incr("counter") for _ in range(50)]

    async def count_together():
        return await asyncio.gather(*(count() for _ in range(20)))

    assert sorted(value for values in asyncio.run(count_together()) for value in values) == list(range(1, 1001))


def test_hello_switches_the_protocol(primary):
    connection = primary.connect()
    greeting = connection.call("HELLO", 3)
    assert isinstance(greeting, Map)
    expected = {b"server": b"redis", b"proto": 3, b"mode": b"standalone", b"role": b"master"}
    assert pairs(greeting).items() >= expected.items()
    assert connection.call("GET", "absent") is NULL
    assert error_code(connection.call("HELLO", 4)) == "NOPROTO"
    assert type(connection.call("HELLO", 2)) is list
    assert connection.call("GET", "absent") is None


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (b"SET key plain\r\n", b"plain"),
        (b"set key bare-newline\n", b"bare-newline"),
        (b"\r\n\r\n  SET \t key   spaced  \r\n", b"spaced"),
        (b'SET key "two words\\x41\\n"\r\n', b"two wordsA\n"),
        (b"SET key 'it\\'s'\r\n", b"it's"),
        (b'SET key ""\r\n', b""),
    ],
)
def test_inline_command(primary, line, value):
    primary.control.send_bytes(line)
    assert primary.control.read() == "OK"
    assert primary.call("GET", "key") == value


def test_request_may_arrive_a_byte_at_a_time(primary):
    connection = primary.connect()
    for byte in encode("SET", "key", "a\r\nb") + b"GET key\r\n":
        connection.send_bytes(bytes([byte]))
        primary.call("PING")
    assert [connection.read(), connection.read()] == ["OK", b"a\r\nb"]


def test_long_pipeline_written_before_any_reply_is_read(primary):
    count = 200_000
    primary.control.send_bytes(encode("INCR", "counter") * count)
    assert [primary.control.read() for _ in range(count)] == list(range(1, count + 1))


def test_pipeline_of_large_requests_and_replies_does_not_deadlock(primary):
    """redis-py writes a whole pipeline before it reads."""
    value = b"x" * 100_000
    pipeline = primary.client().pipeline(transaction=False)
    for _ in range(300):
        pipeline.set("key", value).get("key")
    assert pipeline.execute() == [True, value] * 300


def test_large_value_reaches_a_replica_whole(primary, replica):
    value = bytes(range(256)) * 100_000
    assert primary.call("SET", "large", value) == "OK"
    replica.catch_up(primary)
    assert replica.call("GET", "large") == value
    assert primary.info()["sync_full"] == 1


def test_commands_sent_before_a_half_close_are_answered(primary):
    connection = primary.connect()
    connection.send_bytes(b"SET key value\r\nGET key\r\n")
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.read_until_closed() == b"+OK\r\n$5\r\nvalue\r\n"


def test_quit_ends_the_pipeline(primary):
    connection = primary.connect()
    connection.send_bytes(b"QUIT\r\nSET key value\r\n")
    assert connection.read_until_closed() == b"+OK\r\n"
    assert primary.call("DBSIZE") == 0


def test_unix_socket_serves_the_same_data_and_is_removed_at_exit(start):
    node = start(unixsocket="lapse.sock", unixsocketperm="700")
    path = node.directory / "lapse.sock"
    assert path.stat().st_mode & 0o777 == 0o700
    with redis.Redis(unix_socket_path=str(path)) as client:
        client.set("key", "value")
    assert node.call("GET", "key") == b"value"
    node.stop()
    assert not path.exists()


def test_unix_socket_alone_and_left_over_from_a_crash(start, tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "lapse.sock"
    start(port=0, unixsocket=path, address=path).kill()
    assert path.exists()
    assert start(port=0, unixsocket=path, address=path).call("PING") == "PONG"


def test_sixteen_separate_databases(primary):
    for database in range(16):
        primary.client(db=database).set("key", database)
    assert [primary.client(db=database).get("key") for database in range(16)] == [b"%d" % n for n in range(16)]
    assert primary.call("SELECT", 16) == "ERR DB index is out of range"


def test_password_guards_every_command(start):
    node = start(requirepass="secret")
    with Connection(node.address) as guest:
        for command in ["PING", "SET key value", "INFO", "CONFIG GET *", "SUBSCRIBE a", "HELLO 3", "SHUTDOWN"]:
            assert error_code(guest.call(*command.split())) == "NOAUTH", command
        assert error_code(guest.call("REPLICATE")) == "NOAUTH"
        for wrong in [("secre",), ("secrets",), ("",), ("other", "secret")]:
            assert error_code(guest.call("AUTH", *wrong)) == "WRONGPASS"
        assert error_code(guest.call("HELLO", 3, "AUTH", "default", "wrong")) == "WRONGPASS"
        assert guest.call("AUTH", "secret") == "OK"
        assert guest.call("GET", "key") is None
        assert guest.call("RESET") == "RESET"
        assert error_code(guest.call("PING")) == "NOAUTH"
    assert node.client(protocol=3).ping()
    assert node.client(username="default").ping()
    assert "secret" not in node.log()


def test_password_set_at_run_time_applies_to_new_connections(primary):
    assert error_code(primary.call("AUTH", "secret")) == "ERR"
    primary.configure(requirepass="secret")
    assert error_code(primary.connect().call("PING")) == "NOAUTH"
    primary.configure(requirepass="")
    assert primary.connect().call("PING") == "PONG"


def test_maxclients_refuses_one_more_until_one_leaves(start):
    node = start(maxclients=3)
    admitted = [node.connect(), node.connect()]
    assert [connection.call("PING") for connection in admitted] == ["PONG", "PONG"]
    assert node.connect().read_until_closed() == b"-ERR max number of clients reached\r\n"
    assert node.info()["rejected_connections"] == 1
    admitted[0].close()
    wait_until(lambda: node.info()["connected_clients"] == 2)
    assert node.connect().call("PING") == "PONG"


def test_timeout_closes_idle_clients_but_not_subscribers_waiters_or_replicas(primary, start_replica):
    start_replica(primary)
    subscriber, waiter = primary.subscribe("news"), primary.connect()
    waiter.send("WAIT", 2, 0)
    began = time.monotonic()
    idle = primary.connect()
    primary.configure(timeout=1)
    assert idle.read_until_closed() == b""
    assert time.monotonic() - began > 0.9

    primary.control = primary.connect()
    primary.configure(timeout=0)
    assert primary.call("PUBLISH", "news", "still here") == 1
    assert subscriber.read()[-1] == b"still here"
    start_replica(primary)
    assert waiter.read() == 2
    assert (primary.info()["sync_full"], primary.info()["sync_partial_ok"]) == (2, 0)


def test_client_list_describes_connections(primary):
    client = primary.client(client_name="worker", db=3)
    own = client.client_info()
    assert (own["name"], own["db"], own["id"]) == ("worker", 3, client.client_id())
    assert own["lib-name"].startswith("redis-py")
    assert sorted(entry["name"] for entry in client.client_list()) == ["", "worker"]
    assert error_code(primary.call("CLIENT", "SETNAME", "two words")) == "ERR"


def test_resp3_subscriber_gets_pushes_and_may_run_commands(primary):
    subscriber = primary.connect(3)
    subscriber.call("SUBSCRIBE", "news")
    assert primary.call("PUBLISH", "news", "hello") == 1
    message = subscriber.read()
    assert isinstance(message, Push) and message == [b"message", b"news", b"hello"]
    assert subscriber.call("SET", "key", "value") == "OK"


def test_message_finds_its_patterns_whatever_they_start_with(primary):
    long = "n" * 70
    patterns = ["*", "n*", "news", "news.*", "news.?", "ne[vw]s*", "n\\ews.a", "news.a*b", long + "a*", long + "b*"]
    subscriber, other = primary.subscribe(*patterns), primary.subscribe("news.*")

    def matches(channel):
        count = primary.call("PUBLISH", channel, "hello")
        heard = {message[1].decode() for message in drain(subscriber)}
        assert count == len(heard) + len(drain(other))
        return heard

    assert matches("x") == {"*"}
    assert matches("news") == {"*", "n*", "news", "ne[vw]s*"}
    assert matches(long + "b") == {"*", "n*", long + "b*"}
    assert matches("news.a") == {"*", "n*", "news.*", "news.?", "ne[vw]s*", "n\\ews.a"}
    for pattern in ["*", "n*", "news.*"]:
        subscriber.call("PUNSUBSCRIBE", pattern)
    assert matches("news.a") == {"news.?", "ne[vw]s*", "n\\ews.a"}
    assert primary.call("PUBLISH", "news.today", "hello") == 2


def test_closed_connection_leaves_no_subscription_or_transaction(primary):
    subscriber, writer = primary.subscribe("news.*"), primary.connect()
    assert writer.pipeline([("WATCH", "key"), ("MULTI",), ("SET", "key", 1)]) == ["OK", "OK", "QUEUED"]
    subscriber.close()
    writer.close()
    wait_until(lambda: primary.info()["connected_clients"] == 1)
    assert primary.call("PUBLISH", "news.today", "hello") == 0
    assert primary.call("INCR", "key") == 1


def test_watch_sees_another_client_write(primary):
    watcher = primary.connect()
    watcher.call("WATCH", "key")
    primary.call("SET", "key", "theirs")
    assert watcher.pipeline([("MULTI",), ("SET", "key", "mine"), ("EXEC",)])[-1] is NULL_ARRAY
    assert primary.call("GET", "key") == b"theirs"


def test_command_describes_commands_to_clients(primary):
    commands = primary.client().command()
    assert len(commands) == primary.call("COMMAND", "COUNT")
    mset = commands["mset"]
    assert (mset["arity"], mset["first_key_pos"], mset["last_key_pos"], mset["step_count"]) == (-3, 1, -1, 2)
    assert "write" in mset["flags"] and "readonly" in commands["get"]["flags"]
    assert primary.call("COMMAND", "GETKEYS", "EVAL", "return 1", 2, "a", "b", "c") == [b"a", b"b"]


def test_info_counts_the_clients_that_subscribe_watch_and_wait(start_oracle, primary):
    fields = ["pubsub_clients", "watching_clients", "total_watched_keys", "total_blocking_keys"]
    for node in [primary, start_oracle()]:

        def counts(node=node):
            return list(map(node.info("clients").get, fields))

        subscriber, watcher, finished, waiter = (node.connect(3) for _ in range(4))
        for name in ["SUBSCRIBE", "PSUBSCRIBE"]:
            subscriber.call(name, "news")
        watcher.pipeline([("WATCH", "a"), ("WATCH", "a", "b")])
        finished.pipeline([("WATCH", "c"), ("MULTI",), ("EXEC",), ("UNWATCH",)])
        waiter.send("BLPOP", "x", "y", "z", 0)
        wait_until(lambda: counts() == [1, 1, 2, 3], "the counts")
        for connection in [subscriber, watcher, waiter]:
            connection.close()
        wait_until(lambda: counts() == [0, 0, 0, 0], "the counts to fall")


def test_info_shows_the_traffic_and_the_largest_buffers(start):
    node = start(hz=100)
    value = b"v" * 16_000_000
    node.call("SET", "key", value)
    node.connect().send("GET", "key")
    node.connect().send_bytes(encode("RPUSH", "list", *[b"v" * 1000] * 500)[:-1])
    wait_until(lambda: node.info("clients")["client_recent_max_output_buffer"] > 1_000_000, "the unread reply")
    wait_until(lambda: node.info("clients")["client_recent_max_input_buffer"] > 400_000, "the unfinished request")

    def rates_after_a_write():
        node.call("SET", "key", value[:100_000])
        return [float(node.info("stats")[f"instantaneous_{way}_kbps"]) for way in ["input", "output"]]

    wait_until(lambda: (rates := rates_after_a_write())[0] > rates[1] > 0, "more input than output")


def test_info_has_the_shape_that_clients_parse(primary):
    primary.pipeline([("SET", "a", 1), ("SET", "b", 1, "EX", 100), ("GET", "a"), ("GET", "c"), ("GET", "d")])
    text = primary.call("INFO")
    assert text.startswith(b"# Server\r\n") and b"\n" not in text.replace(b"\r\n", b"")
    info = primary.info()
    assert (info["redis_version"], info["loading"], info["role"]) == ("7.4.7", 0, "master")
    assert (info["process_id"], info["tcp_port"]) == (primary.process.pid, primary.port)
    assert (info["keyspace_hits"], info["keyspace_misses"]) == (1, 2)
    assert info["db0"].startswith("keys=2,expires=1,")
    assert primary.info("KEYSPACE").keys() == {"db0"}

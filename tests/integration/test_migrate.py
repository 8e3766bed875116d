"""MIGRATE moves keys between Lapse, Redis and Valkey, holds up only writers of those keys, and loses none."""

import random
import socket

import pytest

from data import assert_same_data, contents, fill, names
from nodes import LOOPBACK, free_port, wait_until
from rdb import collections
from resp import TIMEOUT_S, error_code


def migrate(target, *keys, options=(), database=0, timeout_ms=1000 * TIMEOUT_S):
    return ["MIGRATE", *target.address, "", database, timeout_ms, *options, "KEYS", *keys]


def wait_until_blocked(node, count):
    wait_until(lambda: node.info()["blocked_clients"] == count, f"{count} clients to wait")


@pytest.fixture
def target(start):
    return start()


@pytest.fixture
def road(start_proxy, target):
    return start_proxy(target)


@pytest.fixture
def stall(primary, target, road):
    """stall(*keys) starts a MIGRATE and returns its connection once the target has the keys. The replies to their
    RESTOREs wait for road.down.open()."""

    def start_stalled(*keys, **settings):
        road.down.allow(len("+OK\r\n"))
        caller = primary.connect()
        caller.send(*migrate(road, *keys, **settings))
        wait_until(lambda: target.call("EXISTS", *keys) == len(keys), "the keys to arrive")
        return caller

    return start_stalled


@pytest.mark.parametrize("name", ["lapse", "redis-7.4", "redis-8", "valkey-9.1"])
def test_every_type_goes_there_and_back_with_its_ttl(primary, replica, start, start_oracle, name):
    other = start() if name == "lapse" else start_oracle(name)
    primary.pipeline([*collections("small", ["a", 1]), *collections("large", names("member", 2000))])
    primary.call("SET", b"\r\n\0", random.Random(1).randbytes(3_000_000))
    primary.call("SET", "", "unnamed")
    fill(primary, names("string", 1000))
    before, keys = contents(primary), primary.call("KEYS", "*")
    primary.call("SET", "expiring", 1, "EX", 1000)

    assert primary.call(*migrate(other, *keys, "absent", "expiring", database=3)) == "OK"
    assert primary.call("DBSIZE") == 0
    assert_same_data(primary, replica)
    assert other.pipeline([["SELECT", 3], migrate(primary, *keys), ["DBSIZE"]]) == ["OK", "OK", 1]
    assert 900 < other.call("TTL", "expiring") <= 1000
    assert contents(primary) == before


def test_options_and_errors_are_those_of_redis(primary, start_oracle):
    lines = [
        *["absent 0 0", "a x 0", "a 0 x", "a 0 0 KEYS a", "- 0 0 KEYS", "a 0 0 AUTH", "a 0 0 AUTH2 app", "a 0 0 MOVE"],
        *["a 0 0 AUTH wrong", "a 0 0 AUTH2 app wrong", "a 0 9000 AUTH secret COPY", "a 0 9000 AUTH secret"],
        *["- 0 9000 AUTH secret KEYS absent a b", "- 0 9000 REPLACE AUTH2 app keys KEYS a c", "c 1 9000 auth secret"],
    ]

    def session(source):
        target = start_oracle(requirepass="secret")
        target.call("ACL", "SETUSER", "app", "on", ">keys", "+@all", "~a")
        source.pipeline([["MSET", "a", 1, "b", 2, "c", 3], ["CONFIG", "SET", "notify-keyspace-events", "KA"]])
        listener = source.subscribe("*")
        for line in lines:
            command = ["MIGRATE", *target.address, *("" if word == "-" else word for word in line.split())]
            yield line, source.call(*command), source.call("COMMAND", "GETKEYSANDFLAGS", *command)
            yield contents(source), contents(target)
        yield [listener.read() for _ in range(3)], source.info()["keyspace_misses"]

    assert list(session(primary)) == list(session(start_oracle()))


def test_a_refused_database_gets_no_key_and_nor_does_another(primary, target):
    primary.call("SET", "a", 1)
    assert "DB index is out of range" in primary.call(*migrate(target, "a", database=99))
    assert (primary.call("DBSIZE"), contents(target)) == (1, {})


def test_it_needs_the_rights_to_its_keys_and_shows_no_password(primary, target):
    primary.configure(slowlog_log_slower_than=0)
    primary.pipeline([["MSET", "a", 1, "b", 2], ["ACL", "SETUSER", "app", "on", "nopass", "+@all", "~a", "%R~b"]])
    user = primary.connect()
    user.call("AUTH", "app", "any")
    assert [error_code(user.call(*migrate(target, *keys))) for keys in ["ab", "a"]] == ["NOPERM", None]
    for options in [["AUTH", "secret"], ["AUTH2", "secret", "secret"], ["NONSENSE", "AUTH2", "x", "secret"]]:
        assert error_code(primary.call(*migrate(target, "b", options=options)))
    assert "secret" not in str(primary.call("SLOWLOG", "GET", -1)) + primary.log()


def test_only_writers_of_its_keys_wait(primary, target, road, stall):
    primary.call("MSET", "a", 1, "b", 1, "c", 1)
    caller = stall("a", "b", "c")
    held = [
        [["INCR", "a"]],
        [["MULTI"], ["GET", "free"], ["INCRBY", "b", 5], ["EXEC"]],
        [["EVAL", "return redis.call('APPEND', KEYS[1], 'xyz')", 1, "c"]],
        [migrate(target, "absent", "a", options=["COPY"], database=1)],
        [["SWAPDB", 5, 6]],
    ]
    writers = [primary.connect() for _ in held]
    for count, (writer, commands) in enumerate(zip(writers, held, strict=True), 2):
        writer.pipeline(commands[:-1])
        writer.send(*commands[-1])
        wait_until_blocked(primary, count)
    free = [["GET", "a"], ["COPY", "a", "free"], ["EVAL", "return redis.call('INCR', KEYS[1])", 1, "free"]]
    assert primary.pipeline([*free, ["SELECT", 1], ["INCR", "a"]]) == [b"1", 1, 2, "OK", 1]

    road.down.open()
    assert caller.read() == "OK"
    assert [writer.read() for writer in writers] == [1, [b"2", 5], 3, "OK", "OK"]
    assert target.call("MGET", "a", "b", "c") == [b"1"] * 3


def test_a_key_that_changes_in_spite_of_its_lock_is_sent_again(primary, target, road, stall):
    primary.pipeline([["MSET", "changed", 1, "deleted", 1, "same", 1], ["RPUSH", "list", "first"]])
    mover = primary.connect()
    mover.send("BLMOVE", "queue", "list", "LEFT", "RIGHT", 0)
    wait_until_blocked(primary, 1)
    caller = stall("changed", "deleted", "same", "list")
    script = "redis.call('INCR', 'changed') redis.call('DEL', 'deleted') redis.call('RPUSH', 'queue', 'second')"
    assert [primary.call("EVAL", script, 0), mover.read()] == [None, b"second"]
    road.down.allow(4 * len("+OK\r\n"))
    wait_until(lambda: target.call("LLEN", "list") == 2, "the second round")
    mover.send("EVAL", "return redis.call('INCR', 'changed')", 0)
    wait_until_blocked(primary, 2)

    road.down.open()
    assert [caller.read(), mover.read()] == ["OK", 1]
    assert target.call("MGET", "changed", "deleted", "same") == [b"2", None, b"1"]
    assert primary.call("KEYS", "*") == [b"changed"]


def test_a_stream_moves_with_its_latest_acknowledgements(primary, target, road, stall):
    primary.pipeline(
        [*(["XADD", "jobs", number, "a", 1] for number in [1, 2, 3]), ["XGROUP", "CREATE", "jobs", "all", 0]]
    )
    primary.call("XREADGROUP", "GROUP", "all", "me", "COUNT", 2, "STREAMS", "jobs", ">")
    caller, reader = stall("jobs"), primary.connect()
    assert [primary.call("XLEN", "jobs"), primary.call("EVAL", "return redis.call('XACK', 'jobs', 'all', 1)", 0)] == [
        3,
        1,
    ]
    reader.send("XREADGROUP", "GROUP", "all", "me", "STREAMS", "jobs", ">")
    wait_until_blocked(primary, 2)
    road.down.open()
    assert [caller.read(), error_code(reader.read())] == ["OK", "NOGROUP"]
    assert target.call("XPENDING", "jobs", "all")[:3] == [1, b"2-0", b"2-0"]


def test_fields_keep_their_ttls_and_their_expiry_is_no_change(primary, target, road, stall):
    primary.pipeline([["HSET", "hash", "brief", 1, "long", 2], ["HEXPIRE", "hash", 1000, "FIELDS", 1, "long"]])
    primary.call("HPEXPIRE", "hash", 300, "FIELDS", 1, "brief")
    caller = stall("hash")
    wait_until(lambda: primary.call("HLEN", "hash") == target.call("HLEN", "hash") == 1, "the field to expire")
    road.down.open()
    assert [caller.read(), target.call("HKEYS", "hash")] == ["OK", [b"long"]]
    assert 900 < target.call("HTTL", "hash", "FIELDS", 1, "long")[0] <= 1000
    assert target.info()["cmdstat_restore"].startswith("calls=1,")


@pytest.mark.parametrize("fault", ["timeout", "cut", "unblock", "kill", "demotion", "no replicas"])
def test_a_key_whose_move_is_not_confirmed_stays(primary, target, road, stall, fault):
    primary.call("SET", "a", 1)
    caller, writer = stall("a", **{"timeout_ms": 2000} if fault == "timeout" else {}), primary.connect()
    caller_id = primary.call("CLIENT", "LIST", "FLAGS", "b").split()[0].removeprefix(b"id=")
    if fault == "cut":
        road.cut()
    elif fault == "unblock":
        primary.call("CLIENT", "UNBLOCK", caller_id)
    elif fault == "kill":
        primary.call("CLIENT", "KILL", "ID", caller_id)
    elif fault == "demotion":
        primary.call("REPLICAOF", LOOPBACK, free_port())
    elif fault == "no replicas":
        primary.configure(min_replicas_to_write=1)
        road.down.open()
    if fault == "kill":
        assert caller.read_until_closed() == b""
    else:
        assert error_code(caller.read()) == {"demotion": "UNBLOCKED", "no replicas": "NOREPLICAS"}.get(fault, "IOERR")
    road.down.open()
    primary.pipeline([["REPLICAOF", "NO", "ONE"], ["CONFIG", "SET", "min-replicas-to-write", 0]])
    assert writer.call("INCR", "a") == 2


def test_a_pause_holds_back_the_deletion(primary, road, stall):
    primary.call("SET", "a", 1)
    caller = stall("a")
    primary.call("CLIENT", "PAUSE", 1000 * TIMEOUT_S, "WRITE")
    road.down.open()
    wait_until(lambda: road.down.passed_bytes == 2 * len("+OK\r\n"))
    assert [primary.call("EXISTS", "a") for _ in range(20)] == [1] * 20
    primary.call("CLIENT", "UNPAUSE")
    assert [caller.read(), primary.call("EXISTS", "a")] == ["OK", 0]


def test_a_caller_that_has_hung_up_still_moves_its_key(primary, road, stall):
    primary.call("SET", "a", 1)
    stall("a").close()
    road.down.open()
    wait_until(lambda: not primary.call("EXISTS", "a"), "the key to go")


def test_targets_that_cannot_take_a_key(primary, replica, start, cleanup):
    primary.call("SET", "a", "x" * 2_000_000)
    assert "READONLY" in primary.call(*migrate(replica, "a", options=["REPLACE"]))
    assert "OOM" in primary.call(*migrate(start(maxmemory="1mb"), "a"))
    assert error_code(primary.call(*migrate(primary, "a", options=["REPLACE"], timeout_ms=50))) == "IOERR"
    assert "refused" in primary.call("MIGRATE", LOOPBACK, free_port(), "a", 0, 9000)
    assert error_code(primary.call("MIGRATE", LOOPBACK, 0, "a", 0, 0)) == "IOERR"
    assert error_code(replica.call(*migrate(primary, "a"))) == "READONLY"

    listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    for answer in [b"HTTP/1.1 400 Bad Request\r\n", b"+OK\r\n+OK\r\n", b"x" * 5000]:
        primary.control.send("MIGRATE", *listener.getsockname(), "a", 0, 1000 * TIMEOUT_S)
        with listener.accept()[0] as stranger:
            stranger.sendall(answer)
            assert "does not answer as a Redis server does" in primary.control.read()
    assert primary.call("STRLEN", "a") == 2_000_000


def test_a_script_or_a_transaction_cannot_wait_for_a_target(primary, target):
    primary.call("SET", "a", 1)
    command = migrate(target, "a")
    assert error_code(primary.pipeline([["MULTI"], command, ["DEL", "a"], ["EXEC"]])[-1]) == "EXECABORT"
    assert "not allowed from script" in primary.call("EVAL", "return redis.call(unpack(ARGV))", 0, *command)
    assert primary.call("EXISTS", "a") == 1


def test_a_connection_is_used_again_only_with_the_same_password(primary, start):
    target, keys = start(requirepass="secret"), names("key", 100)
    fill(primary, [*keys, b"last"])
    before = target.info()["total_connections_received"]
    client = primary.client()
    assert {client.migrate(*target.address, key, 0, 9000, auth="secret") for key in keys} == {b"OK"}
    assert target.info()["total_connections_received"] == before + 1
    assert "NOAUTH" in primary.call(*migrate(target, "last"))
    target.call("CLIENT", "KILL", "TYPE", "normal")
    assert client.migrate(*target.address, "last", 0, 9000, auth="secret") == b"OK"


def test_callers_beyond_the_limit_take_turns(primary, target, road):
    keys = names("key", 70)
    fill(primary, keys)
    road.down.close()
    callers = [primary.connect() for _ in keys]
    for caller, key in zip(callers, keys, strict=True):
        caller.send(*migrate(road, key))
    wait_until_blocked(primary, 70)
    wait_until(lambda: len(road.links) == 64)
    road.down.open()
    assert {caller.read() for caller in callers} == {"OK"}
    assert target.call("DBSIZE") == 70
    wait_until(lambda: target.info()["connected_clients"] <= 1 + 16, "the spare connections to be closed")


def test_a_target_that_does_not_read_piles_up_no_dumps(primary, road):
    keys = names("key", 400)
    fill(primary, keys, value_bytes=100_000)
    before = primary.info()["used_memory"]
    road.up.allow(1000)
    caller = primary.connect()
    caller.send(*migrate(road, *keys))
    wait_until(lambda: road.up.passed_bytes == 1000)
    assert max(primary.info()["used_memory"] for _ in range(500)) < before + 2_000_000
    road.up.open()
    assert caller.read() == "OK"

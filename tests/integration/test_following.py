"""Following a live Redis or Valkey. differential/test_following.py has the commands' effects, for each version."""

import contextlib
import random
import socket

import pytest

from certificates import Authority
from data import assert_same_data, contents, count_present, fill, names, outlive, writing
from footer import crc64
from nodes import LOOPBACK, free_port, frozen, wait_until
from rdb import SOURCES, fill_with_every_encoding, short, start_source, values
from resp import TIMEOUT_S, encode, error_code
from sentinels import GREETING, HELLO

LIBRARY = """#!lua name=mine
redis.register_function{function_name="one", callback=function() return 1 end, flags={"no-writes"}}"""


@pytest.fixture
def start_redis(start):
    return lambda name="redis-7", **options: start_source(start, name, repl_diskless_sync_delay=0, **options)


@pytest.fixture
def source(start_redis):
    return start_redis()


@pytest.fixture
def follower(start_replica, source):
    return start_replica(source)


def wait_until_stopped(node):
    wait_until(lambda: node.info().get("source_state") == "stopped", "the node to stop following")
    assert node.info()["master_link_status"] == "down"
    assert node.info()["source_error"] in node.log()
    return node.info()["source_error"]


def commands_in(stream):
    while header := stream.readline():
        yield [stream.readline() and stream.readline().strip() for _ in range(int(header[1:]))]


class Script:
    """A source that sends what a test tells it to."""

    def __init__(self, cleanup):
        self.address = (LOOPBACK, free_port())
        self.listener = cleanup.enter_context(socket.create_server(self.address))
        self.listener.settimeout(TIMEOUT_S)
        self.cleanup = cleanup

    def accept(self):
        """Returns the request PSYNC."""
        while True:
            self.link = self.cleanup.enter_context(self.listener.accept()[0])
            with self.link.makefile("rb") as requests:
                for words in commands_in(requests):
                    if words[0] == b"PSYNC":
                        return words
                    assert words[0] == b"REPLCONF", "Redis's replicas send nothing else"
                    self.link.sendall(b"+OK\r\n")

    def sync(self, body=b"", cut_to=None):
        data = b"REDIS0009" + body + b"\xff"
        data += crc64(data)
        self.accept()
        self.link.sendall(b"\n+FULLRESYNC %s 0\r\n\n\n$%d\r\n%s" % (b"a" * 40, len(data), data[:cut_to]))

    def send(self, *commands):
        self.link.sendall(b"".join(encode(*command) for command in commands))


@pytest.fixture
def script(cleanup):
    return Script(cleanup)


@pytest.mark.parametrize("is_diskless", ["yes", "no"])
@pytest.mark.parametrize("name", SOURCES)
def test_a_full_sync_brings_every_encoding(start_redis, start_replica, name, is_diskless):
    source = start_redis(name, repl_diskless_sync=is_diskless)
    fill_with_every_encoding(source)
    noise = random.Random(1).randbytes
    source.call("RPUSH", "larger than a read", *(noise(2000) for _ in range(1000)))
    source.call("HPEXPIRE", "hash:small", 10**9, "FIELDS", 1, 0)
    has_functions = source.call("FUNCTION", "LOAD", LIBRARY) == b"mine"
    digest = source.call("SCRIPT", "LOAD", "return 7")

    follower = start_replica(source)
    assert values(follower) == values(source)
    assert follower.call("FCALL_RO", "one", 0) == 1 if has_functions else follower.call("EVALSHA", digest, 0) == 7
    assert source.pipeline([("SET", "large", noise(3 << 20)), ("WAIT", 1, 0)]) == ["OK", 1]
    assert follower.call("GET", "large") == source.call("GET", "large")
    assert error_code(follower.call("SET", "key", 1)) == "READONLY"


def test_it_resumes_after_a_dropped_link_and_a_failover(start_redis, source, follower, start_replica):
    successor = start_redis(replicaof=source.address)
    successor.wait_until_synced()
    replica = start_replica(follower)
    for dropper, kind in [(source, "replica"), (follower, "master")]:
        source.pipeline([("SELECT", 3), ("INCR", "count")])
        follower.catch_up(source)
        assert dropper.call("CLIENT", "KILL", "TYPE", kind) >= 1
        source.call("INCR", "count")
    follower.catch_up(source)
    successor.catch_up(source)
    assert source.info()["sync_full"] == 2

    with frozen(source):
        successor.call("REPLICAOF", "NO", "ONE")
        follower.call("REPLICAOF", *successor.address)
        successor.pipeline([("SELECT", 3), ("INCR", "count")])
        follower.catch_up(successor)
    replica.catch_up(follower)
    assert contents(replica) == {(3, b"count"): ("string", b"5", -1)}
    assert (successor.info()["sync_full"], follower.info()["sync_full"]) == (0, 1)


def test_a_full_sync_under_writes_ends_with_the_sources_data(source, start):
    keys = names("key", 20_000)
    fill(source, keys)
    fill(source, names("brief", 2000), "PX", 100)
    with writing(source, keys):
        follower = start(replicaof=source.address)
        follower.wait_until_synced()
        replica = start(replicaof=follower.address)
        replica.wait_until_synced()
    wait_until(lambda: not count_present(source, names("brief", 2000)), "the keys to die")
    assert_same_data(source, follower)
    assert_same_data(follower, replica)


def test_a_replica_of_redis_can_be_the_source(start_redis, source, start_replica):
    middle = start_redis(replicaof=source.address)
    middle.wait_until_synced()
    source.pipeline([("SELECT", 5), ("SET", "before", 1), ("WAIT", 1, 0)])
    follower = start_replica(middle)
    source.call("SET", "after", 1)
    follower.catch_up(source)
    assert set(contents(follower)) == {(5, b"before"), (5, b"after")}


def test_it_saves_and_detaches_without_touching_the_source(source, start_replica):
    fill(source, names("key", 100))
    follower = start_replica(source, appendonly="yes")
    source.call("SET", "logged", 1)
    follower.catch_up(source)
    assert follower.call("SAVE") == "OK"
    with frozen(source):
        follower.restart()
        wait_until(lambda: follower.call("DBSIZE") == 101, "the node to load its files")
        assert follower.info()["slave_priority"] == 0
    follower.wait_until_synced()

    assert follower.call("REPLICAOF", "NO", "ONE") == follower.call("SET", "own", 1) == "OK"
    assert (follower.call("DBSIZE"), source.call("DBSIZE"), source.info()["role"]) == (102, 101, "master")
    used = {name.removeprefix("cmdstat_") for name in source.info("commandstats")}
    assert used == {"replconf", "psync"} | {"ping", "set", "dbsize", "info"}  # the second part is this test's


def test_the_sources_sentinels_cannot_use_it(source, follower, start_replica):
    replicas = [start_replica(follower) for _ in range(2)]
    for node in [source, follower, *replicas]:
        node.call("PUBLISH", HELLO, GREETING)
    follower.catch_up(source)
    for node in [follower, *replicas]:
        info = node.info()
        assert (info["slave_priority"], info["replica_announced"], info["staleness_known"]) == (0, 0, 0)
        assert "staleness_ms" not in info

    follower.call("REPLICAOF", "NO", "ONE")
    for node in replicas:
        wait_until(lambda node=node: node.info()["staleness_known"] and node.info()["slave_priority"], "the news")
    assert follower.pipeline([("SET", "key", 1), ("WAIT", 2, 0)]) == ["OK", 2]
    assert not follower.info()["voters"] and not list(follower.directory.glob("*.state"))


def test_a_voter_follows_only_by_force(source, voters):
    voters[2].call("REPLICAOF", *source.address)
    wait_until(lambda: "add FORCE" in voters[2].log(), "the advice")
    assert voters[2].call("REPLICAOF", *source.address, "FORCE") == "OK"
    wait_until(lambda: voters[2].info().get("source_state") == "following", "the node to follow")


def test_the_lag_page_and_the_metrics_claim_no_staleness(source, start_replica):
    follower = start_replica(source, http_port=free_port())
    assert "\tstreaming\t-1\n" in follower.fetch("/lag").text
    metrics = follower.metrics()
    assert "lapse_staleness_seconds" not in metrics
    assert (metrics["lapse_staleness_known"], metrics["lapse_source_stopped"]) == (0, 0)


def test_a_bound_on_staleness_refuses_reads(source, start_replica):
    assert error_code(start_replica(source, replica_max_staleness_ms=10**6).call("GET", "key")) == "MASTERDOWN"


def test_with_tls_and_a_user_that_may_only_replicate(start_redis, start, tmp_path):
    authority, port = Authority(tmp_path, "authority"), free_port()
    options = {"tls_ca_cert_file": authority.certificate, **authority.issue("node").options()}
    source = start_redis("valkey-9.1", tls_port=port, requirepass="other", **options)
    source.pipeline([("SET", "key", 1), ("ACL", "SETUSER", "copy", "on", ">sesame", "+psync", "+replconf", "+ping")])
    follower = start(replicaof=(LOOPBACK, port), tls_replication="yes", **options)
    wait_until(lambda: "NOAUTH" in follower.log(), "the refusal")
    follower.configure(masteruser="copy", masterauth="sesame")
    follower.wait_until_synced()
    assert follower.call("GET", "key") == b"1"


def test_lapse_can_replace_the_source_at_its_address(start, source, follower):
    source.stop()
    start(port=source.port).call("SET", "new", 1)
    wait_until(lambda: follower.call("GET", "new") == b"1", "the node to follow Lapse")
    assert follower.info()["slave_priority"] == 100


def test_dead_keys_are_hidden_from_clients_only(start, script):
    follower = start(replicaof=script.address)
    script.sync(b"\xfc" + (1000).to_bytes(8, "little") + b"\0" + short(b"loaded", b"1"))
    script.send(("SET", "count", 5, "PXAT", 1000), ("RPUSH", "list", "a"), ("PEXPIREAT", "list", 1000))
    script.send(("HSET", "hash", "dead", 1, "live", 1), ("HPEXPIREAT", "hash", 1000, "FIELDS", 1, "dead"))
    script.send(("SET", "soon", 1, "PX", 1), ("SET", "mark", 1))
    wait_until(lambda: follower.call("GET", "mark") == b"1", "the commands")
    outlive(1)
    assert follower.call("EXISTS", "loaded", "count", "list", "soon") == 0
    assert follower.call("HKEYS", "hash") == [b"live"]
    assert follower.call("DBSIZE") == 6

    script.send(("INCR", "count"), ("INCR", "loaded"), ("LMOVE", "list", "moved", "LEFT", "LEFT"), ("UNLINK", "soon"))
    script.send(("HINCRBY", "hash", "dead", 1), ("HPERSIST", "hash", "FIELDS", 1, "dead"))
    script.send(("PERSIST", "count"), ("PERSIST", "loaded"), ("DEL", "mark"))
    wait_until(lambda: not follower.call("EXISTS", "mark"), "the commands")
    assert follower.call("MGET", "count", "loaded") == [b"6", b"2"]
    assert (follower.call("LRANGE", "moved", 0, -1), follower.call("HGET", "hash", "dead")) == ([b"a"], b"2")


def test_a_transaction_shows_whole_or_not_at_all(start, script):
    follower = start(replicaof=script.address)
    script.sync()
    script.send(("SET", "before", 1), ("MULTI",), *[("INCR", "count")] * 100)
    wait_until(lambda: follower.call("GET", "before") == b"1", "the commands")
    assert follower.call("GET", "count") is None
    script.link.close()

    assert script.accept() == [b"PSYNC", b"a" * 40, b"%d" % (len(encode("SET", "before", 1)) + 1)]
    script.link.sendall(b"+CONTINUE\r\n")
    script.send(("MULTI",), *[("INCR", "count")] * 100, ("EXEC",))
    assert wait_until(lambda: follower.call("GET", "count"), "the transaction") == b"100"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("JSON.SET", "key", "$", "secret"), '"JSON.SET" is a command that Lapse does not have'),
        (("LPUSH", "before", "secret"), '"lpush" on the key "before" in database 0 fails with "WRONGTYPE'),
        (("SELECT", 16), "out of range"),
        (("EVALSHA", "0" * 40, 0), "NOSCRIPT"),
        (("SETRANGE", "large", 20 << 20, "secret"), "maxmemory"),
        (("SHUTDOWN",), "no write"),
        (("SET", "key"), "wrong number"),
    ],
)
def test_it_stops_at_a_command_that_it_cannot_apply(start, script, command, cause):
    follower = start(replicaof=script.address, maxmemory="10mb", maxmemory_policy="allkeys-lru")
    script.sync()
    script.send(("SET", "before", 1), ("MULTI",), ("SET", "within", 1), command, ("EXEC",), ("SET", "after", 1))
    assert cause in wait_until_stopped(follower) and "secret" not in follower.log()
    assert follower.call("KEYS", "*") == [b"before"]

    assert follower.call("REPLICAOF", *script.address) == "OK"
    script.sync(b"\0" + short(b"anew", b"1"))
    wait_until(lambda: follower.call("KEYS", "*") == [b"anew"], "a full sync")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\x07" + short(b"document"), "a module's value"),
        (b"\xfe\x20", "databases"),
        (b"\xf5" + short(b"#!js name=mine"), "does not load"),
        (b"\0" + short(b"key", b"1") + b"\0" + short(b"key", b"2"), "twice"),
    ],
)
def test_it_stops_at_data_that_it_cannot_load(start, script, body, cause):
    follower = start(replicaof=script.address)
    script.sync(b"\0" + short(b"first", b"1") + body)
    assert cause in wait_until_stopped(follower)
    assert error_code(follower.call("GET", "first")) == "LOADING"


def test_a_takeover_waits_for_the_offset_of_its_transaction(start, script):
    def info(role, offset):
        text = b"%s\r\nmaster_replid:%s\r\nmaster_repl_offset:%d\r\n" % (role, b"a" * 40, offset)
        return b"$%d\r\n%s\r\n" % (len(text), text)

    follower, late_write = start(replicaof=script.address), ("SET", "late", 1)
    script.sync()
    follower.wait_until_synced()
    caller = follower.connect()
    caller.send("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)
    with script.listener.accept()[0] as control, control.makefile("rb") as requests:
        control.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for words in commands_in(requests):
            if words == [b"EXEC"]:
                break
            control.sendall(info(b"role:master", 0) if words[0] == b"INFO" else b":0\r\n")
        last = len(encode(*late_write))
        before, after = info(b"role:master", last), info(b"role:slave\r\nslave_read_only:1", last)
        control.sendall(b"*3\r\n" + before + b"+OK\r\n" + after)
        assert [follower.info()["role"] for _ in range(5)] == ["slave"] * 5
        script.send(late_write)
        assert next(commands_in(requests)) == [b"CLIENT", b"UNPAUSE"]
        control.sendall(b"+OK\r\n" + info(b"role:slave", 0))
        assert caller.read() == "OK"
    assert (follower.call("GET", "late"), follower.info()["role"]) == (b"1", "master")


def test_failed_syncs_are_spaced_out(start, script):
    follower = start(replicaof=script.address)
    for _ in range(2):
        script.sync(b"\0" + short(b"key", b"1"), cut_to=15)
        wait_until(lambda: follower.info()["master_sync_in_progress"], "the sync")
        script.link.close()
    script.sync(cut_to=5)
    with contextlib.closing(script.link):
        wait_until(lambda: follower.info()["master_sync_in_progress"], "the sync")
    assert wait_until(lambda: follower.info().get("source_retry_ms"), "the wait") > 2000
    assert error_code(follower.call("GET", "key")) == "LOADING"


def test_whole_scripts_of_redis_6(start_redis, start_replica):
    source = start_redis("redis-6", lua_replicate_commands="no")
    follower = start_replica(source, busy_reply_threshold=1)
    slow = "for i = 1, 1e6 do end redis.call('INCR', KEYS[1]) return redis.call('LPOP', KEYS[1])"
    digest = source.call("SCRIPT", "LOAD", slow)
    source.pipeline([("EVAL", slow, 1, "count"), *[("EVALSHA", digest, 1, "count")] * 2, ("SET", "large", "x" * 10**6)])
    wait_until(lambda: follower.call("EXISTS", "large") == 1, "the scripts")
    assert follower.call("GET", "count") == source.call("GET", "count") == b"3"


@pytest.mark.parametrize("call", ["call", "pcall"])
def test_it_stops_at_a_whole_script_that_may_fail_only_here(start, script, call):
    follower = start(replicaof=script.address)
    script.sync()
    script.send(("EVAL", f"redis.call('SET', 'a', 1) redis.{call}('JSON.SET', 'b', '$', 1)", 0))
    assert "nknown" in wait_until_stopped(follower)
    assert error_code(follower.call("GET", "a")) == "LOADING"


@pytest.mark.parametrize("name", SOURCES)
def test_a_claim_of_a_deleted_entry_does_what_it_did_there(start_redis, start_replica, name):
    source = start_redis(name)
    follower = start_replica(source)
    source.pipeline([("XADD", "s", "1-1", "a", 1), ("XGROUP", "CREATE", "s", "g", 0)])
    source.pipeline([("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">"), ("XDEL", "s", "1-1")])
    source.call("XCLAIM", "s", "g", "d", 0, "1-1")
    follower.catch_up(source)
    assert follower.call("XPENDING", "s", "g") == source.call("XPENDING", "s", "g")
    assert follower.call("XPENDING", "s", "g")[0] == (name == "redis-6")

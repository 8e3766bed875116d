"""`replica-writes forward`: writes through a replica, and switches that no client notices."""

import contextlib
import socket
import threading

import pytest

from nodes import frozen, wait_until, wait_until_following
from resp import NULL, NULL_ARRAY, Connection, Map, encode, error_code

FORWARD = {"replica_writes": "forward"}


@pytest.fixture
def replica(start_replica, primary):
    return start_replica(primary, **FORWARD)


def blocked(node, *request):
    """A connection that has sent this request."""
    connection = node.connect()
    connection.send(*request)
    return connection


def wait_for_blocked(node, count):
    wait_until(lambda: node.info()["blocked_clients"] == count, f"{count} blocked clients")


def test_the_default_refuses(start_replica, primary):
    assert error_code(start_replica(primary).call("SET", "key", 1)) == "READONLY"


@pytest.mark.parametrize("depth", [1, 3])
def test_a_pipeline_keeps_its_order_and_reads_its_writes(start_replica, primary, depth):
    node = primary
    for _ in range(depth):
        node = start_replica(node, **FORWARD)
    commands = [("INCR", "n"), ("INCR", "n"), ("GET", "n"), ("SET", "n"), ("PING",)] * 100
    replies = node.pipeline(commands)
    assert replies[1::5] == list(range(2, 201, 2)) == [int(each) for each in replies[2::5]]
    assert {error_code(each) for each in replies[3::5]} == {"ERR"}
    assert node.pipeline([("RPUSH", "list", i) for i in range(3000)]) == list(range(1, 3001))
    assert node.pipeline([("WATCH", "n"), ("MULTI",), ("INCR", "n"), ("EXEC",)])[-1] == [201]
    assert primary.info()["forwarded_clients"] == 1


def test_database_protocol_and_reply_mode_are_the_callers(primary, replica):
    requests = [("SELECT", 3), ("SET", "a", 1), ("CLIENT", "REPLY", "SKIP"), ("INCR", "a"), ("INCR", "a")]
    requests += [("CLIENT", "REPLY", "OFF"), ("INCR", "a"), ("CLIENT", "REPLY", "ON"), ("HELLO", 3), ("LPOP", "no")]
    requests += [("RESET",), ("LPOP", "no"), ("INCR", "a")]
    connection = replica.connect()
    connection.send_bytes(b"".join(encode(*each) for each in requests))
    replies = [connection.read() for _ in range(9)]
    assert isinstance(replies.pop(4), Map)
    assert replies == ["OK", "OK", 3, "OK", NULL, "RESET", None, 1]
    assert primary.pipeline([("SELECT", 3), ("GET", "a")])[1] == b"4"


def test_scripts_functions_and_publishing(primary, replica):
    sha = replica.call("SCRIPT", "LOAD", "return redis.call('incr', KEYS[1])")
    assert [node.call("EVALSHA", sha, 1, "n") for node in (replica, primary)] == [1, 2]
    library = "#!lua name=lib\nredis.register_function('up', function(keys) return redis.call('incr', keys[1]) end)"
    assert replica.pipeline([("FUNCTION", "LOAD", library), ("FCALL", "up", 1, "n")]) == [b"lib", 3]
    sent = replica.info()["forwarded_commands"]
    assert replica.call("EVAL", "#!lua flags=no-writes\nreturn redis.call('get', 'n')", 0) == b"3"
    assert replica.info()["forwarded_commands"] == sent
    subscribers = [node.subscribe("news") for node in (primary, replica)]
    replica.call("PUBLISH", "news", "hello")
    assert [each.read()[-1] for each in subscribers] == [b"hello"] * 2
    assert replica.call("WAIT", 1, 0) == 1


def test_transactions(primary, replica):
    moving = [("MULTI",), ("SELECT", 1), ("SET", "a", 1), ("PING",), ("EXEC",), ("GET", "a"), ("SELECT", 0)]
    assert replica.pipeline(moving)[-3:-1] == [["OK", "OK", "PONG"], b"1"]
    for queued in [("SET", "a", 2), ("GET", "a")]:
        assert replica.call("WATCH", "a") == "OK" and primary.call("SET", "a", 3) == "OK"
        assert replica.pipeline([("MULTI",), queued, ("EXEC",)])[-1] == NULL_ARRAY
    assert replica.pipeline([("WATCH", "a"), ("UNWATCH",), ("SET", "a", 4), ("MULTI",), ("INCR", "a")])[-1] == "QUEUED"
    assert replica.call("EXEC") == [5]
    mixed = replica.pipeline([("MULTI",), ("INCR", "a"), ("CONFIG", "SET", "hz", 11), ("EXEC",)])[-1]
    assert error_code(mixed) == "EXECABORT" and "cannot mix" in mixed
    primary.configure(maxmemory=1, maxmemory_policy="noeviction")
    assert "OOM" in replica.pipeline([("MULTI",), ("SET", "b", "x" * 9000), ("EXEC",)])[-1]
    assert replica.call("GET", "a") == b"5"


def test_a_blocked_client_holds_up_no_other_and_is_cancelled_when_it_closes(primary, replica):
    gone, waiting, interrupted = (blocked(replica, "BLPOP", key, 0) for key in ("list", "list", "other"))
    wait_for_blocked(primary, 3)
    gone.close()
    wait_for_blocked(primary, 2)
    assert replica.call("RPUSH", "list", "x") == 1 and waiting.read() == [b"list", b"x"]
    line = next(each for each in replica.call("CLIENT", "LIST").decode().splitlines() if "flags=b" in each)
    assert replica.call("CLIENT", "UNBLOCK", line.split()[0][3:], "ERROR") == 1
    assert error_code(interrupted.read()) == "UNBLOCKED"
    assert replica.call("BLPOP", "list", 0.01) == NULL_ARRAY


def test_a_silent_replica_takes_no_element_and_blocks_again_afterwards(primary, replica):
    waiting = blocked(replica, "BLPOP", "list", 0)
    wait_for_blocked(primary, 1)
    with frozen(replica):
        wait_for_blocked(primary, 0)
        assert primary.pipeline([("RPUSH", "list", "x"), ("LLEN", "list")]) == [1, 1]
    assert waiting.read() == [b"list", b"x"]


def test_large_requests_and_replies_and_a_slow_reader(primary, replica):
    value = bytes(range(256)) * 40_000
    assert replica.pipeline([("SET", "small", 1), ("SET", "big", value), ("GETEX", "big")]) == ["OK", "OK", value]
    slow = replica.connect()
    slow.send_bytes((encode("GETEX", "big") + encode("INCR", "done")) * 12)
    wait_until(lambda: replica.call("GET", "done"))
    assert replica.pipeline([("INCR", "other")] * 50)[-1] == 50
    assert int(primary.call("GET", "done")) < 12
    assert all((slow.read(), slow.read()) == (value, count) for count in range(1, 13))


def test_a_client_that_has_stopped_sending_gets_its_replies(replica):
    connection = replica.connect()
    connection.send_bytes(encode("INCR", "n") * 3)
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.read_until_closed() == b":1\r\n:2\r\n:3\r\n"


def test_it_gets_them_also_from_a_blocking_command_that_need_not_block(start_replica, replica):
    for node in (replica, start_replica(replica, **FORWARD)):
        connection = node.connect()
        requests = [("DEL", "n"), ("RPUSH", "list", "x"), ("BLMOVE", "list", "to", "LEFT", "LEFT", 0), ("INCR", "n")]
        connection.send_bytes(b"".join(encode(*each) for each in [*requests, ("BLPOP", "list", 0), ("INCR", "n")]))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.read_until_closed().endswith(b":1\r\n$1\r\nx\r\n:1\r\n")
        assert node.info()["forwarded_commands_lost"] == 0


def test_a_select_that_fails_in_a_transaction_changes_nothing(replica):
    requests = [("MULTI",), ("SELECT", 1), ("SET", "a", 1), ("SELECT", 99), ("EXEC",), ("GET", "a")]
    assert replica.pipeline(requests)[-1] == b"1"


def test_odd_replies_of_scripts_are_passed_on(primary, replica):
    values = ["{ok='a\\nb'}", "{err='a\\nb'}", "{big_number='1\\n2'}", "{double=0/0}", "{set={a=1}}", "{map={}}"]
    values += ["{verbatim_string={format='x', string='a\\nb'}}", "true"]
    requests = [("EVAL", f"return {each}", 0) for each in values]
    for protocol in (2, 3):
        direct, forwarded = (node.connect(protocol=protocol).pipeline(requests) for node in (primary, replica))
        assert repr(forwarded) == repr(direct)


def test_a_script_gets_no_right_that_its_user_lacks_on_the_replica(primary, replica):
    primary.pipeline([("ACL", "SETUSER", "app", "on", ">one", "+@all", "~*"), ("SET", "secret", "x")])
    replica.call("ACL", "SETUSER", "app", "on", ">other", "+@all", "~*")
    app, script = replica.connect(), ("EVAL", "return redis.call('get', 'secret')", 0)
    assert app.pipeline([("AUTH", "app", "other"), script, ("RPUSH", "a", 1)]) == ["OK", b"x", 1]
    replica.call("ACL", "SETUSER", "app", "resetkeys", "~a*")
    assert [error_code(app.call(*each)) for each in (script, ("SORT", "a", "GET", "secret*"))] == ["NOPERM"] * 2
    assert error_code(app.pipeline([("MULTI",), script, ("EXEC",)])[-1]) == "EXECABORT"
    primary.call("ACL", "SETUSER", "app", "resetkeys", "~a*")
    assert "ACL failure in script" in app.call(*script) and app.call("EVAL", "return 1", 0) == 1


def test_a_link_without_a_password_cannot_borrow_that_of_the_node_above(start, start_replica):
    middle = start_replica(start(requirepass="secret"), masterauth="secret")
    last = start_replica(middle, requirepass="made up", **FORWARD)
    assert error_code(last.call("SET", "key", 1)) == "NOAUTH"
    middle.call("ACL", "SETUSER", "link", "on", ">pass", "+psync", "+replconf", "+lapse|forward")
    trusted = start_replica(middle, requirepass="secret", masteruser="link", masterauth="pass", **FORWARD)
    assert trusted.call("SET", "key", 1) == "OK"


def test_a_client_that_has_given_up_waits_anew_for_later_requests(primary, replica):
    requests = [("INCR", "n"), ("MULTI",), ("GET", "n"), ("EXEC",)]
    replica.configure(replica_forward_timeout_ms=50)
    with frozen(primary):
        other = replica.connect()
        assert error_code(other.pipeline(requests)[0]) == "MASTERDOWN"
        replica.configure(replica_forward_timeout_ms=60_000)
        other.send_bytes(b"".join(encode(*each) for each in requests))
        wait_until(lambda: replica.info()["clients_awaiting_primary"] == 1)
    assert other.read() == 1


def test_only_a_replicas_user_gets_a_link(primary):
    primary.call("ACL", "SETUSER", "app", "on", ">pass", "+lapse")
    assert error_code(primary.pipeline([("AUTH", "app", "pass"), ("LAPSE", "FORWARD")])[1]) == "NOPERM"


def test_rights_are_needed_on_both_nodes(start, start_replica):
    primary = start(requirepass="secret")
    primary.call("ACL", "SETUSER", "link", "on", ">pass", "+psync", "+replconf")
    replica = start_replica(primary, masteruser="link", masterauth="pass", **FORWARD)
    assert "lapse|forward" in replica.call("SET", "key", 1)
    primary.call("ACL", "SETUSER", "link", "+lapse|forward")
    wait_until(lambda: error_code(replica.call("SET", "key", 1)) == "NOAUTH")
    replica.call("ACL", "SETUSER", "app", "on", ">word", "+@all", "~a*", "~b*")
    app = replica.connect()
    assert app.call("AUTH", "app", "word") == "OK" and "does not exist" in app.call("SET", "a", 1)
    primary.call("ACL", "SETUSER", "app", "on", ">other", "+@all", "~a*", "~c*")
    assert [error_code(app.call("SET", key, 1)) for key in "abc"] == [None, "NOPERM", "NOPERM"]
    address = "addr={}:{} ".format(*app.socket.getsockname())
    assert address in primary.call("CLIENT", "LIST", "USER", "app").decode()
    primary.call("ACL", "SETUSER", "link", "-lapse|forward")
    wait_until(lambda: not replica.info()["forwarding_link_up"])
    assert "lapse|forward" in app.call("SET", "a", 2) and primary.call("GET", "a") == b"1"


def test_a_pause_on_either_node_holds_writes(primary, replica):
    for count, node in enumerate([primary, replica], 1):
        node.call("CLIENT", "PAUSE", 60_000, "WRITE")
        writer = blocked(replica, "INCR", "n")
        wait_for_blocked(node, 1)
        node.call("CLIENT", "UNPAUSE")
        assert writer.read() == count


def test_a_client_that_caches_forgets_what_a_script_has_read_on_the_primary(replica):
    caching = replica.connect(protocol=3)
    assert caching.call("CLIENT", "TRACKING", "ON") == "OK"
    assert caching.call("EVAL", "return redis.call('exists', 'key')", 0) == 0
    assert caching.read() == [b"invalidate", NULL]


def test_a_crash_closes_only_connections_whose_outcome_is_unknown(primary, replica):
    assert replica.call("SET", "key", 1) == "OK"
    waiting = blocked(replica, "BLPOP", "list", 0)
    wait_for_blocked(primary, 1)
    replica.configure(replica_forward_timeout_ms=50)  # only now: the first write had to wait for the link to open
    primary.kill()
    assert waiting.read_until_closed() == b""
    replies = replica.pipeline([("INCR", "key")] * 400 + [("GET", "key")])
    assert replies.pop() == b"1" and all("has not run" in each for each in replies)


def test_a_followed_redis_gets_no_writes(start_oracle, start):
    replica = start(replicaof=start_oracle().address, **FORWARD)
    replica.wait_until_synced()
    assert "follows a Redis" in replica.call("SET", "key", 1)


class Counter(threading.Thread):
    """A plain client that counts in a key of its own, and checks every reply."""

    def __init__(self, node, key):
        super().__init__()
        self.connection, self.key, self.count, self.failure, self.is_done = (
            Connection(node.address),
            key,
            0,
            None,
            False,
        )

    def run(self):
        up = ("INCR", self.key)
        try:
            while not self.is_done:
                replies = self.connection.pipeline([up, up, ("GET", self.key), ("PING",), ("MULTI",), up, ("EXEC",)])
                count = self.count
                assert replies == [count + 1, count + 2, b"%d" % (count + 2), "PONG", "OK", "QUEUED", [count + 3]]
                self.count += 3
        except (AssertionError, OSError) as failure:
            self.failure = failure
        self.connection.close()

    def wait_for_more(self):
        goal = self.count + 30
        wait_until(lambda: self.count >= goal or self.failure)
        assert not self.failure


@contextlib.contextmanager
def counting(nodes):
    counters = [Counter(node, f"count:{node.port}:{i}") for node in nodes for i in range(2)]
    try:
        for each in counters:
            each.start()
            each.wait_for_more()
        yield
        for each in counters:
            each.wait_for_more()
    finally:
        for each in counters:
            each.is_done = True
    for each in counters:
        each.join()


@pytest.mark.parametrize("how", ["FAILOVER", "SENTINEL FAILOVER", "SIGTERM"])
def test_no_client_notices_a_planned_switch(start_nodes, watch, how):
    nodes = old, *others = start_nodes(**FORWARD)
    group = None if how == "FAILOVER" else watch(*nodes)
    staying = others if how == "SIGTERM" else nodes
    waiters = [blocked(node, "BLPOP", "list", 0) for node in staying]
    subscribers = [node.subscribe("news") for node in staying]
    wait_for_blocked(old, len(staying))
    with counting(staying):
        if how == "FAILOVER":
            assert old.call("FAILOVER") == "OK"
        elif how == "SIGTERM":
            old.process.terminate()
            old.process.wait()
        else:
            group.switch()
        new = wait_until(lambda: next((node for node in others if node.info()["role"] == "master"), None))
        if group:
            assert group.wait_for_primary(others) is new
            wait_until_following(new, [node for node in staying if node is not new])
    assert staying[0].pipeline([("RPUSH", "list", *"xxx"), ("PUBLISH", "news", "over")])[0] == 3
    assert all(each.read() == [b"list", b"x"] for each in waiters)
    assert all(each.read()[-1] == b"over" for each in subscribers)


def test_only_sentinels_kill_spares_clients(replica):
    bystander, kill = replica.connect(), ("CLIENT", "KILL", "TYPE", "normal")
    assert replica.pipeline([("MULTI",), ("CONFIG", "REWRITE"), kill, ("EXEC",)])[-1][1] == 0
    assert bystander.call("PING") == "PONG"
    assert replica.pipeline([("MULTI",), kill, ("EXEC",)])[-1] == [1]

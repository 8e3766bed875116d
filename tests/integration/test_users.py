"""Users' rights, on connections that are already open too. Files of users are in test_user_files.py."""

import contextlib
import hashlib

import pytest
import redis

from nodes import wait_until
from resp import Connection, Error, Push, drain, encode, error_code, pairs


def set_user(node, name, rules):
    assert node.call("ACL", "SETUSER", name, *rules.split()) == "OK"


def sign_in(node, rules, name="app", protocol=2):
    set_user(node, name, f"on >secret {rules}")
    connection = node.connect(protocol)
    assert connection.call("AUTH", name, "secret") == "OK"
    return connection


def denials(node, *fields):
    entries = map(pairs, node.call("ACL", "LOG"))
    return [tuple(entry[field.encode()] for field in fields) for entry in entries]


@pytest.mark.usefixtures("either_7_4")
def test_a_user_is_held_to_its_commands_keys_and_channels(either):
    app = sign_in(either, "+@all -flushall ~own:* %R~shared:* %W~inbox:* &news")
    either.call("SET", "shared:1", "value")
    assert app.call("ACL", "WHOAMI") == b"app"
    assert app.pipeline([("COPY", "shared:1", "own:1"), ("LPUSH", "inbox:1", "x"), ("PUBLISH", "news", "x")]) == [
        1,
        1,
        0,
    ]
    assert app.call("FLUSHALL") == Error("NOPERM User app has no permissions to run the 'flushall' command")
    for request in ["DEL shared:1", "LPOP inbox:1", "SET inbox:2 x GET", "MGET own:1 other", "SORT own:2 STORE other"]:
        assert app.call(*request.split()) == Error("NOPERM No permissions to access a key"), request
    assert app.call("PSUBSCRIBE", "new*") == Error("NOPERM No permissions to access a channel")
    assert either.call("DBSIZE") == 3


def test_a_user_is_held_to_its_databases(primary):
    denied = Error("NOPERM No permissions to access database")
    primary.call("SET", "secret", "value")
    app = sign_in(primary, "+@all ~* &* db=2,1")
    for request in ["GET secret", "MOVE secret 1", "COPY secret copy DB 1", "SWAPDB 0 1", "WATCH secret", "DBSIZE"]:
        assert app.call(*request.split()) == denied, request
    assert app.pipeline([("MULTI",), ("SELECT", 1), ("SET", "key", 1), ("EXEC",)])[-1] == ["OK", "OK"]
    for request in ["SELECT 0", "MOVE key 0", "COPY key b REPLACE DB 0", "COPY key b DB 2 DB 0", "FLUSHALL"]:
        assert app.call(*request.split()) == denied, request
    assert app.pipeline([("COPY", "key", "db", "DB", 2), ("MOVE", "key", 2), ("SWAPDB", 1, 2)]) == [1, 1, "OK"]
    assert "access database" in app.call("EVAL", "redis.call('SELECT', 0) return redis.call('GET', 'secret')", 0)
    assert denials(primary, "reason", "object", "context")[0] == (b"database", b"0", b"lua")
    assert primary.info("stats")["acl_access_denied_db"] == 12
    assert pairs(primary.call("ACL", "GETUSER", "app"))[b"databases"] == b"db=1,2"
    assert primary.call("KEYS", "*") == [b"secret"]


def test_a_select_that_fails_in_a_transaction_opens_no_database(primary):
    primary.call("SET", "secret", "value")
    app = sign_in(primary, "+@all ~* db=99")
    selected, got = app.pipeline([("MULTI",), ("SELECT", 99), ("GET", "secret"), ("EXEC",)])[-1]
    assert (error_code(selected), error_code(got)) == ("ERR", "NOPERM")


def test_redis_py_signs_in_and_manages_users(primary):
    admin = primary.client()
    admin.acl_setuser("app", enabled=True, passwords=["+secret"], keys=["own:*"], categories=["+@string"])
    assert admin.acl_getuser("app")["passwords"] == [hashlib.sha256(b"secret").hexdigest()]
    for protocol in (2, 3):
        app = primary.client(username="app", password="secret", protocol=protocol)
        assert app.set("own:1", "x")
        with pytest.raises(redis.exceptions.NoPermissionError):
            app.get("other")
    assert admin.acl_log(1)[0]["client-info"]["user"] == "app"
    assert len({admin.acl_genpass(), admin.acl_genpass()}) == 2 and len(admin.acl_genpass(9)) == 3


def test_only_an_enabled_user_with_its_password_signs_in(either):
    app = sign_in(either, "+@all >second")
    guest = either.connect()
    assert guest.call("AUTH", "app", "second") == "OK"
    assert error_code(guest.call("AUTH", "app", "secre")) == "WRONGPASS"
    assert guest.call("RESET") == "RESET" and guest.call("ACL", "WHOAMI") == b"default"
    set_user(either, "app", "off")
    assert error_code(guest.call("HELLO", 3, "AUTH", "app", "secret")) == "WRONGPASS"
    assert app.call("PING") == "PONG"
    set_user(either, "default", "off")
    assert error_code(either.connect().call("PING")) == "NOAUTH"


def test_sort_follows_patterns_only_with_all_keys(either):
    either.pipeline([("RPUSH", "own", "1"), ("SET", "private:1", "hidden")])
    app = sign_in(either, "+@all ~own")
    assert app.call("SORT", "own", "BY", "nosort") == [b"1"]
    for option in ("BY", "GET"):
        assert app.call("SORT_RO", "own", option, "private:*").startswith(f"ERR {option} option of SORT denied")
    set_user(either, "app", "(+get ~*)")
    assert error_code(app.call("SORT", "own", "GET", "private:*")) == "ERR"
    set_user(either, "app", "%R~*")
    assert app.call("SORT", "own", "GET", "private:*") == [b"hidden"]


@pytest.mark.usefixtures("either_7_4")
def test_rules_hold_inside_scripts(either):
    app = sign_in(either, "+@all -del ~own")
    for arguments in ["'SET', 'other', 1", "'DEL', 'own'", "'PUBLISH', 'news', 1"]:
        assert app.call("EVAL", f"return redis.call({arguments})", 0).startswith("ERR ACL failure in script: ")
        assert app.call("EVAL", f"return redis.acl_check_cmd({arguments})", 0) is None
    assert app.call("EVAL", "return redis.acl_check_cmd('GET', 'own')", 0) == 1
    assert error_code(app.call("EVAL", "return 1", 1, "other")) == "NOPERM"
    assert either.call("EVAL", "return redis.call('INCR', 'other')", 0) == 1


def test_a_script_cannot_check_a_request_that_lacks_its_arguments(primary):
    app = sign_in(primary, "+@all ~own")
    assert "Wrong number of args" in app.call("EVAL", "return redis.acl_check_cmd('ZUNION')", 0)


def test_a_transaction_is_checked_when_queued_and_again_when_run(either):
    app = sign_in(either, "+@all ~a ~b")
    assert error_code(app.pipeline([["MULTI"], ["INCR", "a"], ["INCR", "c"], ["EXEC"]])[-1]) == "EXECABORT"
    app.pipeline([["MULTI"], ["INCR", "a"], ["INCR", "b"]])
    set_user(either, "app", "resetkeys ~a")
    kept, refused = app.call("EXEC")
    assert kept == 1 and refused.startswith("NOPERM ACLs rules changed") and refused.endswith("the specified keys")
    assert either.call("EXISTS", "b") == 0


def test_a_user_that_deletes_itself_in_a_transaction_can_do_no_more(primary):
    app = sign_in(primary, "+@all ~*")
    deleted, refused = app.pipeline([["MULTI"], ["ACL", "DELUSER", "app"], ["INCR", "a"], ["EXEC"]])[-1]
    assert (deleted, error_code(refused), app.read_until_closed()) == (1, "NOPERM", b"")


def test_a_woken_command_is_checked_again(primary):
    app = sign_in(primary, "+@all ~jobs")
    app.send("BLPOP", "jobs", 0)
    wait_until(lambda: primary.info("clients")["blocked_clients"] == 1)
    set_user(primary, "app", "resetkeys")
    primary.call("RPUSH", "jobs", "job")
    assert error_code(app.read()) == "NOPERM"
    assert primary.call("LLEN", "jobs") == 1


def test_losing_a_channel_closes_its_subscribers(either):
    kept, lost, patterned = (sign_in(either, "+@all &news &sport &s*") for _ in range(3))
    kept.call("SUBSCRIBE", "news"), lost.call("SSUBSCRIBE", "sport"), patterned.call("PSUBSCRIBE", "s*")
    either.pipeline([("ACL", "SETUSER", "app", "resetchannels", "&news"), ("SPUBLISH", "sport", "x")])
    assert lost.read_until_closed() == patterned.read_until_closed() == b""
    assert either.call("PUBLISH", "news", "x") == 1


def test_losing_monitor_closes_a_monitor(primary):
    app = sign_in(primary, "+monitor")
    assert app.call("MONITOR") == "OK"
    primary.pipeline([("ACL", "SETUSER", "app", "-monitor"), ("GET", "key")])
    assert app.read_until_closed() == b""


@pytest.mark.parametrize("ending", [("ACL", "DELUSER", "app"), ("CLIENT", "KILL", "USER", "app")])
def test_connections_are_listed_and_closed_by_user(either, ending):
    app, other = sign_in(either, "+ping"), sign_in(either, "+ping", "other")
    assert either.call("CLIENT", "LIST").count(b" user=app ") == 1
    assert either.call(*ending) == 1
    assert app.read_until_closed() == b"" and other.call("PING") == "PONG"


def test_tracking_names_only_keys_that_the_user_may_read(primary):
    app = sign_in(primary, "+@all ~own:* %W~inbox:*", protocol=3)
    assert app.call("CLIENT", "TRACKING", "ON", "BCAST") == "OK"
    primary.call("MSET", "private", 1, "inbox:1", 1, "own:1", 1)
    assert app.read() == [b"invalidate", [b"own:1"]]


def test_a_tracking_client_drops_its_cache_when_its_rights_change(primary):
    app = sign_in(primary, "+@all ~own", protocol=3)
    app.pipeline([("CLIENT", "TRACKING", "ON"), ("GET", "own")])
    set_user(primary, "app", "resetkeys")
    primary.call("SET", "own", 1)
    (message,) = drain(app)
    assert isinstance(message, Push) and not isinstance(message[1], list)


@pytest.mark.parametrize("ending", [("SETUSER", "copy", "-psync"), ("DELUSER", "copy")])
def test_a_link_needs_the_right_to_replicate_for_as_long_as_it_lasts(start, start_replica, ending):
    primary = start(requirepass="admin")
    assert error_code(sign_in(primary, "+@all -@admin ~* &*").call("REPLICATE")) == "NOPERM"
    set_user(primary, "copy", "on >secret +psync +replconf +ping")
    replica = start_replica(primary, masteruser="copy", masterauth="secret")
    set_user(primary, "copy", "-ping")
    primary.call("SET", "key", "before")
    replica.catch_up(primary)
    assert b" user=copy " in primary.call("CLIENT", "LIST", "TYPE", "replica")
    assert primary.info("stats")["sync_partial_ok"] == 0

    primary.pipeline([("ACL", *ending), ("SET", "key", "after")])
    wait_until(lambda: "it answered -" in replica.log())
    assert replica.call("GET", "key") == b"before"
    assert "secret" not in primary.log() + replica.log()


def test_the_usual_rules_for_sentinel_allow_what_it_sends(primary, replica):
    rules = "allchannels +multi +slaveof +ping +exec +subscribe +config|rewrite +role +publish +info +client|setname"
    sentinel = sign_in(replica, rules + " +client|kill +script|kill")
    for request in ["CLIENT SETNAME sentinel", "PING", "INFO", "ROLE", "PUBLISH __sentinel__:hello x"]:
        assert error_code(sentinel.call(*request.split())) is None, request
    promotion = ["MULTI", "SLAVEOF NO ONE", "CONFIG REWRITE", "CLIENT KILL TYPE normal", "EXEC"]
    assert sentinel.pipeline(map(str.split, promotion))[-1][0] == "OK"
    assert sentinel.call("ROLE")[0] == b"master"


@pytest.mark.usefixtures("either_7_4")
def test_the_log_counts_repeats_and_keeps_to_its_length(either):
    app = sign_in(either, "+@all -del ~own")
    for request in [("GET", "a"), ("AUTH", "app", "wrong"), ("EVAL", "redis.call('DEL', 'own')", 0), ("GET", "a")]:
        assert error_code(app.call(*request))
    assert denials(either, "count", "reason", "context", "object", "username") == [
        (2, b"key", b"toplevel", b"a", b"app"),
        (1, b"command", b"lua", b"del", b"app"),
        (1, b"auth", b"toplevel", b"AUTH", b"app"),
    ]
    assert [either.info("stats")[f"acl_access_denied_{kind}"] for kind in ("key", "cmd", "auth")] == [2, 1, 1]
    either.configure(acllog_max_len=1)
    app.call("GET", "b")
    assert denials(either, "object") == [(b"b",)]
    assert either.call("ACL", "LOG", "RESET") == "OK" and denials(either) == []


def test_passwords_are_shown_nowhere(start):
    node = start(slowlog_log_slower_than=0, loglevel="debug")
    monitor = node.connect()
    monitor.call("MONITOR")
    requests = [
        "ACL SETUSER app on >hunter2",
        "ACL SETUSER app <hunter22",
        "ACL SETUSER app #hunter2",
        "ACL SETUSER app hunter2",
        "ACL SETUSER app (+get >hunter2)",
        "ACL SETUSER app (>hunter2",
        "ACL DRYRUN app AUTH hunter2",
        "AUTH app hunter22",
        "AUTH hunter2 app",
        "HELLO 2 AUTH app hunter22",
        "CONFIG SET masterauth hunter2 requirepass hunter2 hz none",
        "ACL LIST",
        "ACL LOG",
        "SLOWLOG GET -1",
    ]
    replies = node.pipeline(map(str.split, requests))
    assert len(replies[-1]) >= len(requests) - 1
    assert "hunter2" not in repr([replies, drain(monitor), node.log()])


def test_a_refused_config_set_leaves_the_default_users_passwords(start, primary):
    set_user(primary, "default", ">secret")
    assert error_code(primary.call("CONFIG", "SET", "requirepass", "new", "port", start().port)) == "ERR"
    guest = primary.connect()
    assert error_code(guest.call("PING")) == "NOAUTH" and guest.call("AUTH", "secret") == "OK"


def test_a_user_past_its_limits_is_refused_whole(primary):
    set_user(primary, "app", "~kept")
    before = primary.call("ACL", "LIST")
    assert "at most 8192" in primary.call("ACL", "SETUSER", "app", *(f"~{number}" for number in range(8192)))
    assert "At most 32768" in primary.call("ACL", "SETUSER", "app", *["on"] * 32769)
    assert "4 KB" in primary.call("ACL", "SETUSER", "app", "&" + "x" * 4097)
    assert "4 KB" in primary.call("ACL", "SETUSER", "x" * 4097)
    assert primary.call("ACL", "LIST") == before


@pytest.mark.parametrize("request_start", [b"*11\r\n", b"*2\r\n$4\r\nAUTH\r\n$16385\r\n"])
def test_a_stranger_can_send_only_small_requests(start, request_start):
    with Connection(start(requirepass="secret").address) as stranger:
        stranger.send_bytes(request_start)
        assert stranger.read_until_closed().startswith(b"-ERR Protocol error")


def test_a_stranger_that_does_not_read_piles_up_little(start):
    node = start(requirepass="secret")
    with Connection(node.address) as stranger:
        assert error_code(stranger.call("PING")) == "NOAUTH"  # from here on, CLIENT LIST shows its command
        stranger.socket.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            for _ in range(100):
                stranger.send_bytes(encode("PING") * 20_000)
        (line,) = (line for line in node.call("CLIENT", "LIST").decode().splitlines() if " cmd=ping " in line)
        assert int(line.split("tot-mem=")[1].split()[0]) < 300_000


@pytest.mark.parametrize("method", ["POST", "GET", "PUT"])
def test_an_http_request_closes_the_connection_before_its_body_runs(primary, method):
    browser = primary.connect()
    browser.send_bytes(f"{method} / HTTP/1.1\r\nHost: localhost\r\n\r\nSET key value\r\n".encode())
    assert b"+OK" not in browser.read_until_closed()
    assert primary.call("DBSIZE") == 0


@pytest.mark.parametrize(
    "name", ["dir", "dbfilename", "appendfilename", "appenddirname", "logfile", "pidfile", "unixsocket", "aclfile"]
)
def test_config_set_cannot_move_a_file(primary, name):
    assert primary.call("CONFIG", "SET", name, "elsewhere").endswith("can't set immutable config")


def test_acl_list_follows_each_change_of_a_user(primary):
    def line():
        return primary.call("ACL", "LIST")[0]

    assert b"nopass" in line()
    primary.configure(requirepass="secret")
    assert b"nopass" not in line()
    assert primary.call("ACL", "SETUSER", "default", "-keys") == "OK"
    assert line().endswith(b"-keys")

"""rename-command, on Lapse and on the oracle."""

import itertools

import pytest

from nodes import LAPSED, ORACLE, free_port, run_lapsed, wait_for_write, wait_until_following
from resp import Error
from sentinels import NAME, Group, start_sentinel

LONG = "Config-" + "0123456789" * 10
RENAMINGS = f"""\
rename-command FLUSHALL ""
rename-command KEYS K2
rename-command config {LONG}
rename-command MONITOR ""
rename-command SORT_RO ordered
rename-command EXEC commit
rename-command DEBUG ""
rename-command MGET spare
rename-command GETDEL mget
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "renamed.conf"
    path.write_text(RENAMINGS)
    return path


@pytest.fixture(params=[LAPSED, ORACLE], ids=["lapse", "redis"])
def node(request, start, file):
    node = start(file, binary=[request.param])
    node.call("SET", "key", "value")
    return node


def test_only_the_new_names_are_known(node):
    for old in [("FLUSHALL",), ("KEYS", "*"), ("CONFIG", "GET", "hz"), ("",), (LONG[:-1] + "x", "GET", "hz")]:
        assert node.call(*old).startswith("ERR unknown command"), old
    assert node.call("k2", "*") == [b"key"]
    assert node.call(LONG.upper(), "GET", "hz") == [b"hz", b"10"]
    assert "<subcommand>" in node.call(LONG, "HELP")[0]
    assert node.call("K2") == "ERR wrong number of arguments for 'keys' command"
    assert node.pipeline([("MGET", "key"), ("SPARE", "key")]) == [b"value", [None]]


def test_scripts_have_the_same_names(node):
    for old in ["'flushall'", "'keys', '*'"]:
        assert "Unknown Redis command" in node.call("EVAL", f"return redis.call({old})", 0)
    assert node.call("EVAL", "return redis.call('k2', '*')", 0) == [b"key"]


def test_a_renamed_exec_ends_its_transaction(node):
    assert node.pipeline([("MULTI",), ("K2", "*"), ("COMMIT",)])[-1] == [[b"key"]]
    assert node.pipeline([("MULTI",), ("COMMIT", "extra")])[-1].code == "EXECABORT"
    assert node.call("PING") == "PONG"


def test_a_renamed_sort_ro_still_cannot_store(node):
    assert node.call("ORDERED", "absent", "STORE", "key") == "ERR syntax error"


def test_command_hides_disabled_commands_and_new_names(node):
    described = {each[0] for each in node.call("COMMAND")}
    assert len(described) == node.call("COMMAND", "COUNT") == len(node.call("COMMAND", "DOCS")) // 2
    for names in (
        described,
        node.call("COMMAND", "LIST"),
        node.call("COMMAND", "LIST", "FILTERBY", "ACLCAT", "keyspace"),
    ):
        assert b"keys" in names and b"flushall" not in names and b"k2" not in names
    assert [each and each[0] for each in node.call("COMMAND", "INFO", "k2", "keys", "flushall")] == [
        b"keys",
        None,
        None,
    ]


def test_acl_rules_keep_the_original_names(node):
    assert (
        node.call("ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", "-keys", "-flushall", "-config|set") == "OK"
    )
    assert isinstance(node.call("ACL", "SETUSER", "app", "+k2"), Error)
    assert b"flushall" in node.call("ACL", "CAT", "keyspace")
    app = node.connect()
    app.call("AUTH", "app", "any")
    assert node.call("ACL", "SETUSER", "app", "-monitor") == "OK"
    assert app.call("K2", "*").code == app.call(LONG, "SET", "hz", 5).code == "NOPERM"
    assert app.call(LONG, "GET", "hz") == [b"hz", b"10"]


def test_a_rewritten_file_keeps_the_names(node):
    assert node.pipeline([(LONG, "SET", "hz", 20), (LONG, "REWRITE")]) == ["OK", "OK"]
    node.restart()
    assert node.call(LONG, "GET", "hz") == [b"hz", b"20"]
    assert node.call("FLUSHALL").startswith("ERR unknown command")


def test_writes_reach_a_replica_with_other_names(start, start_replica):
    primary = start("--rename-command", "SET", "put", "--rename-command", "PSYNC", "")
    replica = start_replica(primary, rename_command=("SET", ""))
    assert primary.call("PUT", "key", "value") == "OK"
    replica.catch_up(primary)
    assert replica.call("GET", "key") == b"value"


def test_without_sync_and_psync_no_replica_can_attach(start):
    node = start("--rename-command", "SYNC", "", "--rename-command", "PSYNC", "", "--rename-command", "COMMANDLOG", "")
    assert node.call("REPLICATE").startswith("ERR unknown command")


@pytest.mark.parametrize(
    ("line", "reason"),
    [('FLUSHAL ""', "no such command"), ('FLUSHALL ""', "no such command"), ("GET k2", "another command has the new")],
)
def test_a_renaming_that_cannot_be_done_stops_the_start(file, tmp_path, line, reason):
    file.write_text(f"{RENAMINGS}rename-command {line}\n")
    result = run_lapsed(file, "--bind", "127.0.0.1", "--port", free_port(), cwd=tmp_path)
    assert result.returncode == 1
    assert f"{file}:10: cannot rename '{line.split()[0]}': {reason}" in result.stderr


def test_sentinel_switches_over_by_the_names_that_it_is_told(start, cleanup, tmp_path_factory):
    renamings = [("CONFIG", "settings"), ("SLAVEOF", "follow")]
    flags = [word for pair in renamings for word in ("--rename-command", *pair)]
    primary = start(*flags, min_replicas_to_write=1)
    replicas = [start(*flags, min_replicas_to_write=1, replicaof=primary.address) for _ in range(2)]
    wait_until_following(primary, replicas)
    sentinels = [start_sentinel(tmp_path_factory.mktemp("sentinel"), primary.address, None, 5000) for _ in range(3)]
    for sentinel in sentinels:
        cleanup.callback(sentinel.kill)
    group = Group([primary, *replicas], sentinels)
    for sentinel, pair in itertools.product(sentinels, renamings):
        assert sentinel.call("SENTINEL", "SET", NAME, "rename-command", *pair) == "OK"
    group.switch()
    promoted = group.wait_for_primary(replicas)
    wait_for_write(promoted, "key", "value")

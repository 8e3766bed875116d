"""RDB files from `redis-cli --rdb` and `lapsed --export-rdb`, loaded by real servers. The unit tests try every kind of
change during an export."""

import os
import shutil
import socket
import subprocess

import pytest

from certificates import Authority
from data import contents, fill, names
from nodes import LOOPBACK, free_port, run_lapsed, wait_until
from rdb import FAR_OFF_MS, SOURCES, fill_with_every_encoding, start_source, values
from resp import TIMEOUT_S, Error, error_code

CLI = "redis-cli"
LIBRARY = "#!lua name=mine\nredis.register_function('answer', function() return 42 end)"
STREAM = [
    *(("XADD", "jobs", f"{number}-1", "job", "x" * 100) for number in range(1, 1000)),
    ("XDEL", "jobs", "500-1"),
    ("XGROUP", "CREATE", "jobs", "workers", 0),
    ("XREADGROUP", "GROUP", "workers", "first", "COUNT", 5, "STREAMS", "jobs", ">"),
    ("XGROUP", "CREATE", "empty", "idle", "$", "MKSTREAM"),
]
FIELD_TTLS = [
    ("HSET", "session", "token", 1, "user", 2),
    ("HPEXPIREAT", "session", FAR_OFF_MS, "FIELDS", 1, "token"),
]


def run_all(node, commands):
    assert not [reply for reply in node.pipeline(commands) if isinstance(reply, Error)]


def fill_with_everything(node):
    fill_with_every_encoding(node)
    run_all(node, [*STREAM, *FIELD_TTLS, ("FUNCTION", "LOAD", LIBRARY)])
    run_all(node, [("HPEXPIREAT", "hash:many", FAR_OFF_MS - 9, "FIELDS", 2, "member:7", "member:2999")])
    run_all(node, [("MOVE", "zset:many", 3), ("MOVE", "hash:small", 15)])


def everything(node):
    return values(node), {place: deadline for place, (_, _, deadline) in contents(node).items()}


def run_cli(node, *arguments, cli=CLI):
    command = [cli, "-h", LOOPBACK, "-p", node.port, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_S)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "dump.rdb"


@pytest.fixture
def load(start, file):
    def start_on_file(name="redis-7"):
        server = start_source(start, name, dir=file.parent)
        wait_until(lambda: server.info("persistence")["loading"] == 0, "the server to load the file")
        return server

    return start_on_file


class Download:
    """An export that is read only when the test says so."""

    def __init__(self, node, cleanup):
        self.socket = cleanup.enter_context(socket.socket())
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect(node.address)
        self.socket.sendall(b"REPLCONF capa eof rdb-only 1\r\nSYNC\r\n")
        wait_until(lambda: node.info("persistence")["rdb_export_in_progress"], "the export to begin")

    def finish(self):
        """The file, or None if the export was ended."""
        with self.socket.makefile("rb") as received:
            assert received.readline() == b"+OK\r\n"
            mark = received.readline().removeprefix(b"$EOF:").strip()
            rest = received.read()
        return rest.removesuffix(mark) if len(mark) == 40 and rest.endswith(mark) else None


def fill_past_the_socket(node):
    keys = names("key", 3000)
    fill(node, keys, value_bytes=8000)
    return keys


@pytest.mark.parametrize(
    ("name", "target", "magic"),
    [("redis-7", "redis", b"REDIS0012"), ("redis-8", "redis", b"REDIS0012"), ("valkey-9.1", "valkey", b"VALKEY080")],
)
def test_servers_load_all_that_a_replica_exports(start_oracle, primary, start_replica, file, load, name, target, magic):
    start_oracle("redis-7.4" if name == "redis-7" else name).stop()
    fill_with_everything(primary)
    replica = start_replica(primary, rdb_export_target=target)
    assert run_cli(replica, "--rdb", file, cli=SOURCES[name].resolve().with_name("redis-cli")).returncode == 0
    assert file.read_bytes().startswith(magic)
    server = load(name)
    assert everything(server) == everything(primary)
    assert server.call("FCALL", "answer", 0) == 42
    assert replica.info("persistence")["rdb_exports"] == 1


@pytest.mark.parametrize(
    ("commands", "magic", "oldest"),
    [
        ([], b"REDIS0009", "redis-6"),
        ([*STREAM, *FIELD_TTLS, ("DEL", "jobs", "empty"), ("HDEL", "session", "token")], b"REDIS0009", "redis-6"),
        ([("FUNCTION", "LOAD", LIBRARY)], b"REDIS0010", "redis-7.2"),
        (STREAM, b"REDIS0011", "redis-7.2"),
        (STREAM, b"REDIS0011", "valkey-9.0"),
    ],
)
def test_the_version_is_the_oldest_that_holds_the_data(primary, file, load, commands, magic, oldest):
    run_all(primary, commands)
    assert run_cli(primary, "--rdb", file).returncode == 0
    assert file.read_bytes().startswith(magic)
    assert values(load(oldest)) == values(primary)


def test_functions_rdb_has_no_keys(primary, file, load):
    run_all(primary, [("SET", "key", 1), ("FUNCTION", "LOAD", LIBRARY)])
    assert run_cli(primary, "--functions-rdb", file).returncode == 0
    assert load().pipeline([("DBSIZE",), ("FCALL", "answer", 0)]) == [0, 42]


def test_over_tls(start, file, load, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("certificates"), "authority")
    port = free_port()
    node = start(tls_port=port, tls_auth_clients="no", **authority.issue("node").options())
    fill_past_the_socket(node)
    assert run_cli(node, "-p", port, "--tls", "--cacert", authority.certificate, "--rdb", file).returncode == 0
    assert values(load()) == values(node)


def test_the_file_is_of_one_moment_and_writes_do_not_wait(primary, start_oracle, cleanup, file, load):
    start_oracle("redis-7.4").stop()  # Redis 7.0 loads no TTLs on fields
    keys = fill_past_the_socket(primary)
    fill_with_everything(primary)
    expected = everything(primary)
    download = Download(primary, cleanup)
    run_all(primary, [("RENAME", key, key + b":renamed") for key in keys[:500]])
    run_all(primary, [("PEXPIRE", key, 1) for key in keys[500:1000]])
    run_all(primary, [("XTRIM", "jobs", "MAXLEN", 3), ("XACK", "jobs", "workers", "1-1"), ("LPOP", "list:many", 9)])
    run_all(primary, [("HSET", "hash:many", "member:7", "new"), ("FUNCTION", "FLUSH"), ("SWAPDB", 0, 3)])
    primary.configure(maxmemory_policy="allkeys-random", maxmemory="10mb")
    wait_until(lambda: primary.info("stats")["evicted_keys"] > 1000, "evictions")
    run_all(primary, [("FLUSHALL",), ("SET", "later", 1)])
    assert primary.info("persistence")["rdb_export_in_progress"] == 1
    file.write_bytes(download.finish())
    server = load()
    assert everything(server) == expected
    assert server.call("FCALL", "answer", 0) == 42


def test_an_export_outlasts_a_resync(start, primary, replica, cleanup, file, load):
    fill_past_the_socket(primary)
    replica.catch_up(primary)
    download = Download(replica, cleanup)
    assert replica.call("REPLICAOF", *start().address) == "OK"
    wait_until(lambda: replica.call("DBSIZE") == 0, "the resync")
    file.write_bytes(download.finish())
    assert values(load()) == values(primary)


def test_past_the_allowance_redis_cli_fails_and_the_next_caller_is_served(start, file, load):
    node = start(buffer_allowance="16mb")
    keys = names("key", 6000)
    fill(node, keys, value_bytes=8000)
    command = [CLI, "-h", LOOPBACK, "-p", str(node.port), "--rdb"]
    with subprocess.Popen([*command, "-"], stdout=subprocess.PIPE) as unread:
        wait_until(lambda: node.info("persistence")["rdb_export_in_progress"], "the export to begin")
        with subprocess.Popen([*command, file]) as second:
            wait_until(lambda: node.info("clients")["blocked_clients"] == 2, "the second caller to wait")
            for first in range(0, len(keys), 100):
                if not node.info("persistence")["rdb_exports_failed"]:
                    fill(node, keys[first : first + 100])
            unread.communicate(timeout=TIMEOUT_S)
    assert (unread.returncode, second.returncode) == (1, 0)
    assert "raise buffer-allowance" in node.log()
    assert node.info("persistence")["rdb_exports_failed"] == 1
    assert load().call("DBSIZE") == len(keys)


def test_a_caller_that_reads_nothing_is_closed(start, cleanup):
    node = start(repl_timeout=1)
    fill_past_the_socket(node)
    download = Download(node, cleanup)
    wait_until(lambda: node.info("persistence")["rdb_exports_failed"], "the timeout")
    assert download.finish() is None


def test_a_node_stops_in_the_middle_of_an_export(primary, cleanup):
    fill_past_the_socket(primary)
    download = Download(primary, cleanup)
    assert primary.call("FLUSHALL") == "OK"
    primary.stop()
    assert download.finish() is None


def test_a_replica_without_data_exports_nothing(start, file):
    result = run_cli(start(replicaof=(LOOPBACK, free_port())), "--rdb", file)
    assert result.returncode == 1 and "LOADING" in result.stderr
    assert not file.exists()


@pytest.mark.parametrize("name", ["redis-6", "redis-7", "redis-8", "valkey-9.1"])
def test_a_redis_replica_is_refused_and_keeps_its_data(start, primary, name):
    server = start_source(start, name)
    run_all(server, [("SET", "mine", 1), ("REPLICAOF", *primary.address)])
    wait_until(lambda: "For an RDB file, use redis-cli" in server.log(), "the refusal of SYNC")
    assert server.call("GET", "mine") == b"1"
    assert primary.info("persistence")["rdb_exports"] == 0


def test_sync_needs_its_rights_and_no_others(either, file):
    either.configure(repl_diskless_sync_delay=0)
    assert either.call("ACL", "SETUSER", "backup", "on", ">secret", "+sync", "+replconf") == "OK"
    assert either.call("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", "-@dangerous") == "OK"
    assert "NOPERM" in run_cli(either, "--user", "app", "--pass", "secret", "--rdb", file).stderr
    assert not file.exists()
    assert run_cli(either, "--user", "backup", "--pass", "secret", "--rdb", file).returncode == 0


def test_losing_the_right_ends_an_export(primary, cleanup):
    fill_past_the_socket(primary)
    download = Download(primary, cleanup)
    assert primary.call("ACL", "SETUSER", "default", "-sync") == "OK"
    assert download.finish() is None


def test_sync_is_refused_without_its_options(primary):
    assert "only Lapse can follow Lapse" in primary.call("SYNC")
    assert primary.call("REPLCONF", "rdb-only") == "ERR syntax error"
    assert primary.call("REPLCONF", "rdb-only", 1) == "OK"
    assert "capa eof" in primary.call("SYNC")
    assert error_code(primary.pipeline([("MULTI",), ("SYNC",), ("EXEC",)])[2]) == "EXECABORT"


@pytest.mark.parametrize("options", [{"save": "3600 1"}, {"appendonly": "yes"}])
def test_a_stopped_nodes_files_are_converted(start, start_oracle, file, load, options):
    start_oracle("valkey-9.1").stop()
    node = start(**options)
    fill_with_everything(node)
    expected = everything(node)
    arguments = ["--export-rdb", file, "--dir", node.directory, "--rdb-export-target", "valkey"]
    assert "another node uses" in run_lapsed(*arguments).stderr
    node.stop()
    before = {path: path.read_bytes() for path in node.directory.iterdir()}
    assert f"Wrote {len(expected[0])} keys" in run_lapsed(*arguments).stdout
    assert everything(load("valkey-9.1")) == expected
    assert {path: path.read_bytes() for path in before} == before


def test_a_conversion_leaves_no_lock_file(primary, file):
    """One that belonged to root would keep the node from saving."""
    assert primary.call("SAVE") == "OK"
    primary.stop()
    (primary.directory / "dump.rdb.lapse.lock").unlink()
    assert run_lapsed("--export-rdb", file, "--dir", primary.directory, "--appendonly", "yes").returncode == 0
    assert not list(primary.directory.glob("*.lock"))


def test_a_conversion_that_fails_says_why_and_leaves_the_old_file(primary, file, tmp_path_factory):
    assert primary.call("SAVE") == "OK"
    primary.stop()
    file.write_text("old")
    for arguments, words in [
        ([], "takes the RDB file"),
        ([file, "--dir", tmp_path_factory.mktemp("empty")], "there is no dump.rdb.lapse"),
        ([file / "under", "--dir", primary.directory], "cannot create"),
        ([primary.directory / "dump.rdb.lapse", "--dir", primary.directory], "Lapse's own files"),
    ]:
        result = run_lapsed("--export-rdb", *arguments)
        assert result.returncode == 1 and words in result.stderr
    assert file.read_text() == "old"


@pytest.mark.parametrize(
    ("options", "own"), [({"save": "3600 1"}, "dump.rdb"), ({"appendonly": "yes"}, "appendonly.aof")]
)
def test_going_back_to_redis_and_forward_again(start, file, load, options, own):
    def read_at_start():
        node = start(dir=file.parent, **options)
        wait_until(lambda: node.info("persistence")["loading"] == 0, "the load")
        value = node.call("SET", "key", "of Lapse", "GET")
        node.stop()
        return value

    assert read_at_start() is None
    assert run_lapsed("--export-rdb", "dump.rdb", cwd=file.parent).returncode == 0
    assert read_at_start() == b"of Lapse"

    redis = load()
    assert redis.pipeline([("SET", "key", "of Redis", "GET"), ("SAVE",)]) == [b"of Lapse", "OK"]
    redis.stop()
    result = run_lapsed("--dir", file.parent, "--port", free_port(), "--bind", LOOPBACK)
    assert result.returncode == 1
    assert f"{file}, of " in result.stderr and f"newer than Lapse's own {file.parent / own}.lapse" in result.stderr

    for path in file.parent.glob("*.lapse"):
        path.unlink()
    assert read_at_start() == b"of Redis"
    assert read_at_start() == b"of Lapse"


def test_a_copy_of_an_old_rdb_file_is_not_newer(start, file, load):
    redis = load()
    assert redis.call("SAVE") == "OK"
    saved_seconds = redis.call("LASTSAVE")
    wait_until(lambda: int(redis.call("TIME")[0]) > saved_seconds, "the next second")
    node = start()
    run_all(node, [("SET", "key", 1), ("SAVE",)])
    os.utime(shutil.copy(file, node.directory), (saved_seconds + 100,) * 2)
    node.restart()
    wait_until(lambda: node.call("GET", "key") == b"1", "the load")

"""lapsed --preflight, against real servers and some that misbehave."""

import contextlib
import random
import re
import shutil
import socket
import threading

import pytest

from certificates import Authority
from nodes import LOOPBACK, as_flags, free_port, run_lapsed, wait_until
from rdb import SOURCES, fill_with_every_encoding, start_source
from resp import Error, pairs


@pytest.fixture(autouse=True)
def no_password(monkeypatch):
    monkeypatch.delenv("REDISCLI_AUTH", raising=False)


def preflight(address, *arguments):
    result = run_lapsed("--preflight", *address, *arguments)
    assert re.fullmatch(r"[ -~\n]+", result.stdout), result
    return result.returncode, result.stdout


def lines(report, kind):
    return re.findall(rf"^{kind}: (.*)", report, re.MULTILINE)


@pytest.mark.parametrize("name", SOURCES)
def test_an_ordinary_server_passes_and_is_only_read(start, name):
    source = start_source(start, name)
    fill_with_every_encoding(source)
    source.pipeline([("CLUSTER", "INFO"), ("CLIENT", "LIST"), ("ACL", "SETUSER", "ann", "on", ">x", "+@read", "~a*")])
    changes, settings = source.info()["rdb_changes_since_last_save"], pairs(source.call("CONFIG", "GET", "*"))
    status, report = preflight(source.address)
    assert status == 0, report
    assert f"keys: {source.call('DBSIZE')}," in report
    assert "Declare these on each Lapse node: ann\n" in report
    assert source.info()["rdb_changes_since_last_save"] == changes
    assert pairs(source.call("CONFIG", "GET", "*")) == settings


def test_all_that_would_not_work_is_named(start_oracle):
    source = start_oracle("redis-8", databases=32, enable_debug_command="yes", replica_read_only="no", dynamic_hz="no")
    commands = [("SET", f"plain:{number}", number) for number in range(2000)]
    commands += [("DEBUG", "SLEEP", 0), ("SELECT", 20), ("ARSET", "rare\x1b[2J\nkey", 0, "x")]
    source.pipeline(commands)
    status, report = preflight(source.address, "--maxmemory", "10kb", "--replica-max-staleness-ms", 1000)
    problems = lines(report, "problem")
    expected = ["'debug'", "'arset'", "replica-read-only:", "database 20 has", "'rare\\x1b[2J\\x0akey'", "not fit"]
    assert status == 1
    assert [sum(part in line for line in problems) for part in expected] == [1] * len(problems), report
    assert any("refuses reads" in line for line in lines(report, "differs"))
    assert re.search(r"no effect in Lapse: .*dynamic-hz", report)

    source.call("CONFIG", "RESETSTAT")
    source.configure(replica_read_only="yes")
    (problem,) = lines(preflight(source.address, "--databases", 32)[1], "problem")
    assert "no type 'array'" in problem


def test_a_cluster_is_refused(start_oracle):
    status, report = preflight(start_oracle(cluster_enabled="yes", cluster_port=free_port()).address)
    assert status == 1
    assert "no cluster mode" in report


def test_what_is_withheld_is_unknown(start_oracle, tmp_path):
    source = start_oracle()
    source.pipeline([("SET", "k", "v"), ("SELECT", 1), ("SET", "k", "v")])
    (tmp_path / "login.conf").write_text("masteruser checker\nmasterauth secret\n")
    needed = ["info", "config|get", "module|list", "acl|list", "function|list", "pubsub|numsub", "select", "scan"]
    needed += ["type", "memory|usage", "pttl", "dump"]
    rights = ["reset", "on", ">secret", "%R~*", *(f"+{command}" for command in needed)]
    assert source.call("ACL", "SETUSER", "checker", *rights) == "OK"
    assert preflight(source.address, tmp_path / "login.conf")[0] == 0
    for rule in ["resetkeys", *(f"-{command}" for command in needed if command != "pttl")]:
        assert source.call("ACL", "SETUSER", "checker", *rights, rule) == "OK"
        status, report = preflight(source.address, tmp_path / "login.conf")
        assert (status, len(lines(report, "unknown"))) == (2, 1), report
        assert "NOPERM" in report


def test_a_hidden_config_is_unknown(start_oracle):
    status, report = preflight(start_oracle(rename_command=("CONFIG", "")).address)
    assert status == 2
    assert lines(report, "unknown")[0].startswith("the settings.")
    assert lines(report, "memory")


def test_the_password_comes_from_the_environment(start_oracle, monkeypatch):
    source = start_oracle(requirepass="hunter2")
    assert "needs a password" in preflight(source.address)[1]
    for password, expected in [("hunter3", 2), ("hunter2", 0)]:
        monkeypatch.setenv("REDISCLI_AUTH", password)
        status, report = preflight(source.address)
        assert status == expected
        assert "hunter" not in report


def test_over_tls(start_oracle, tmp_path):
    authority, stranger = Authority(tmp_path, "authority"), Authority(tmp_path, "stranger")
    port, identity = free_port(), authority.issue("node").options()
    source = start_oracle("redis-8", tls_port=port, tls_ca_cert_file=authority.certificate, **identity)
    source.pipeline([("SET", number, random.Random(number).randbytes(100_000)) for number in range(5)])
    for trusted, expected in [(authority, 0), (stranger, 2)]:
        flags = as_flags(identity | {"tls_replication": "yes", "tls_ca_cert_file": trusted.certificate})
        assert preflight((LOOPBACK, port), *flags)[0] == expected
    assert preflight((LOOPBACK, port), "--repl-timeout", 1)[0] == 2


def small_strings():
    return [("SET", f"key:{number:012}", "v" * 32, "EX", 3600) for number in range(20_000)]


def mixed_types():
    generator = random.Random(1)
    commands = []
    for number in range(500):
        members = [f"member:{each}" for each in range(int(generator.paretovariate(0.8)) % 1000 + 1)]
        commands += [
            ("SET", f"string:{number}", "x" * 20 * len(members)),
            ("SADD", f"set:{number}", *members),
            ("RPUSH", f"list:{number}", *members),
            ("ZADD", f"zset:{number}", *(word for each in members for word in (number, each))),
            ("HSET", f"hash:{number}", *members, *members),
            ("XADD", f"stream:{number % 7}", "*", "field", number),
        ]
    return commands


def one_large_key():
    commands = [("SET", number, number) for number in range(2000)]
    return commands + [("SADD", "large", *(f"member:{step}:{each}" for each in range(1000))) for step in range(40)]


@pytest.mark.parametrize("workload", [small_strings, mixed_types, one_large_key])
def test_the_estimate_is_what_an_import_takes(start, start_oracle, tmp_path, workload):
    source = start_oracle()
    assert not [reply for reply in source.pipeline([*workload(), ("SAVE",)]) if isinstance(reply, Error)]
    estimate = int(re.search(r"about (\d+) bytes", preflight(source.address)[1])[1])
    shutil.copy(source.directory / "dump.rdb", tmp_path)
    node = start(dir=tmp_path)
    wait_until(lambda: node.call("DBSIZE") == source.call("DBSIZE"), "the import")
    info = node.info("memory")
    print(estimate, info["used_memory"] - info["mem_not_counted_for_evict"])
    assert estimate == pytest.approx(info["used_memory"] - info["mem_not_counted_for_evict"], rel=0.1)


@contextlib.contextmanager
def answering(data):
    """A server that sends this to its one client, and then waits for it to leave."""

    def serve():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.sendall(data)
            while connection.recv(4096):
                pass

    with socket.create_server((LOOPBACK, 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield listener.getsockname()
        thread.join()


@pytest.mark.parametrize(
    "data",
    [b"", b"HTTP/1.1 400\r\n", b"*1\r\n" * 100_000 + b":1\r\n", b"$9999999999\r\n", b"-\x1b[2J\n\r\n", b"+OK\r\n" * 99],
    ids=["silent", "http", "deep", "huge", "escapes", "agreeable"],
)
def test_a_strange_server_gets_no_all_clear(data):
    with answering(data) as address:
        status, report = preflight(address, "--repl-timeout", 1)
    assert status == 2
    assert lines(report, "unknown")


def test_no_server_and_no_address():
    assert "refused" in preflight((LOOPBACK, free_port()))[1]
    assert preflight((LOOPBACK,))[0] == preflight((LOOPBACK, "port"))[0] == 2

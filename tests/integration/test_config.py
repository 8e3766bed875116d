"""The configuration file, flags and CONFIG, against the real daemon."""

import grp
import itertools
import os
import syslog
from pathlib import Path

import pytest

from nodes import LAPSED, free_port, preloaded, run_lapsed, wait_until
from resp import Error, pairs

SAMPLE = """\
# A cache for sessions
maxmemory 100mb
maxmemory-policy volatile-lru

slave-priority 7
masterauth "two words"
hz 20
"""
EXPECTED = {
    "maxmemory": "104857600",
    "maxmemory-policy": "volatile-lru",
    "replica-priority": "7",
    "masterauth": "two words",
    "hz": "20",
}


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="lapse.conf"):
        path = tmp_path / name
        path.write_bytes(text.encode())
        return path

    return write_file


def refusal(*arguments):
    result = run_lapsed(*arguments, "--bind", "127.0.0.1", "--port", free_port())
    assert result.returncode == 1
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SAMPLE, id="clean"),
        pytest.param("\ufeff" + SAMPLE.replace("\n", "\r\n"), id="from Windows"),
        pytest.param(SAMPLE.upper().replace("TWO WORDS", "two words"), id="upper case"),
        pytest.param("\t" + SAMPLE.replace("hz ", "hz\t\t").replace("\n", " \n\t"), id="tabs"),
    ],
)
def test_a_file_means_the_same_however_it_was_typed(start, write, text):
    node = start(write(text))
    assert {name: node.config(name) for name in EXPECTED} == EXPECTED


def test_flags_override_the_file_and_its_includes(start, write, tmp_path):
    write("hz 30\ntimeout 60\n", "site.inc")
    node = start(write(f"hz 20\ntimeout 5\nsave 900 1\ninclude {tmp_path}/*.inc\n"), hz=40, save="")
    assert (node.config("hz"), node.config("timeout"), node.config("save")) == ("40", "60", "")


@pytest.mark.parametrize(
    ("line", "explanation"),
    [
        ("maxmemory-policy valatile-lru", "did you mean 'volatile-lru'?"),
        ("max-memory 1gb", "did you mean 'maxmemory'?"),
        ("hz -1", "between 1 and 500"),
        ("save 900", "Invalid save parameters"),
        ("cluster-enabled yes", "no cluster mode"),
    ],
)
def test_a_bad_line_stops_the_start_and_is_named(write, line, explanation):
    path = write(f"# first\n\n{line}\n")
    message = refusal(path)
    assert f"{path}:3: " in message
    assert explanation in message


def test_a_mistyped_password_line_is_not_quoted(write):
    message = refusal(write("requirepass open sesame\n"))
    assert "'requirepass' takes one value" in message
    assert "sesame" not in message


def test_directives_without_effect_are_named_in_one_log_line(start, write):
    node = start(write("hash-max-ziplist-entries 64\nlazyfree-lazy-eviction yes\nhz 20\n"))
    [line] = [line for line in node.log().splitlines() if "no effect" in line]
    assert line.endswith(": hash-max-listpack-entries, lazyfree-lazy-eviction")


def test_a_limit_set_at_run_time_takes_effect(start):
    node = start(maxmemory="1mb")
    assert node.call("SET", "large", "x" * 2_000_000).code == "OOM"
    node.configure(maxmemory="120mb")
    assert node.call("SET", "large", "x" * 2_000_000) == "OK"


def test_config_set_changes_all_or_nothing(primary):
    assert isinstance(primary.call("CONFIG", "SET", "hz", 50, "save", "60"), Error)
    assert (primary.config("hz"), primary.config("save")) == ("10", "")


def test_every_value_that_config_get_shows_can_be_set_again(primary):
    """Tools copy options this way, and a failed CONFIG SET goes back to the old values through the same text."""
    before = pairs(primary.call("CONFIG", "GET", "*"))
    assert {b"maxmemory", b"slaveof", b"appendonly", b"io-threads"} <= before.keys()
    for name, value in before.items():
        reply = primary.call("CONFIG", "SET", name, value)
        assert reply == "OK" or reply.endswith("can't set immutable config"), name
    assert pairs(primary.call("CONFIG", "GET", "*")) == before


@pytest.mark.parametrize(("typed", "meant"), [('""', ""), ("''", ""), ('"900" 1', "900 1")])
def test_an_argument_of_several_words_may_still_have_its_quotes(start, write, typed, meant):
    assert start(save=typed).config("save") == meant


@pytest.mark.parametrize("arguments", ['- "$@"', '"$@" -', 'FILE - "$@"', 'FILE "$@" -'])
def test_standard_input_comes_between_the_file_and_the_flags(start, write, arguments):
    arguments = arguments.replace("FILE", str(write("hz 20\n")))
    script = f'exec "$0" {arguments} <<END\nhz 30\ntimeout 5\nEND'
    node = start(binary=["sh", "-c", script, LAPSED], timeout=60)
    assert (node.config("hz"), node.config("timeout")) == ("30", "60")


def test_sizes_beyond_the_defaults_start(start, write):
    node = start(write("proto-max-bulk-len 1gb\nclient-query-buffer-limit 4gb\nmaxmemory-clients 0%\n"))
    assert node.config("proto-max-bulk-len") == str(2**30)


def test_a_dash_behind_a_flag_is_its_value(start):
    assert start(masterauth="-").config("masterauth") == "-"


@pytest.mark.parametrize(
    ("name", "given", "taken"),
    [("hz", 1000, 500), ("hz", 0, 1), ("maxmemory-samples", 100, 64), ("tcp-keepalive", 86400, 32767)],
)
def test_a_number_that_redis_takes_is_clamped(start, name, given, taken):
    node = start(f"--{name}", given)
    assert node.config(name) == str(taken)
    assert node.call("CONFIG", "SET", name, given) == "OK"
    assert node.config(name) == str(taken)


@pytest.mark.parametrize("count", [5000, 100_000])
def test_the_last_of_many_databases_is_replicated_and_saved(start, start_replica, count):
    primary = start(databases=count)
    assert primary.call("SELECT", count).endswith("out of range")
    assert primary.pipeline([("SELECT", count - 1), ("SET", "key", "value"), ("SAVE",)]) == ["OK"] * 3
    replica = start_replica(primary, databases=count)
    primary.restart()
    for node in primary, replica:
        wait_until(lambda node=node: node.pipeline([("SELECT", count - 1), ("GET", "key")]) == ["OK", b"value"])


def test_a_replica_tells_sentinel_whether_to_announce_it(replica):
    assert replica.info()["replica_announced"] == 1
    replica.configure(replica_announced="no")
    assert replica.info()["replica_announced"] == 0


def test_the_log_can_also_go_to_syslog(start, tmp_path):
    node = start(
        binary=preloaded("syslog.c", tmp_path), syslog_enabled="yes", syslog_ident="c", syslog_facility="local3"
    )
    assert f"openlog c {syslog.LOG_LOCAL3}\n" in node.log()
    assert f"syslog {syslog.LOG_NOTICE} Ready to accept connections" in node.log()
    assert "notice: Ready to accept connections" in node.log()


@pytest.mark.parametrize("mode", ["deadline", "sampled"])
def test_keys_are_reclaimed_in_whichever_of_many_databases_they_end_up(start, mode):
    node = start(databases=5000, active_expire=mode)
    fill = [command for n in range(7, 5000, 97) for command in [("SELECT", n), ("SET", "key", n, "PX", 50)]]
    node.pipeline([("MULTI",), *fill, ("SWAPDB", 7, 4999), ("SELECT", 104), ("MOVE", "key", 4998), ("EXEC",)])
    wait_until(lambda: node.info("stats")["expired_keys_active"] == len(fill) // 2, "all keys to be reclaimed")
    assert not node.info("keyspace")


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-density", "volatile-ttl"])
def test_keys_are_evicted_from_a_database_that_was_swapped(start, policy):
    node = start(databases=5000, maxmemory="1mb", maxmemory_policy=policy)
    for database in 4999, 33:
        replies = node.pipeline([("SET", n, "x" * 1000, "EX", 1000) for n in range(3000)] + [("SWAPDB", 0, database)])
        assert set(replies) == {"OK"}
    assert int(node.info("keyspace")["db33"].split(",")[0].removeprefix("keys=")) > 500


@pytest.mark.parametrize("policy", ["allkeys-lrm", "volatile-lrm"])
def test_under_lrm_writes_keep_a_key_and_reads_do_not(start, policy):
    node = start(maxmemory="1mb", maxmemory_policy=policy)
    node.pipeline([("SET", key, 0, "EX", 1000) for key in ["read", "written"]])
    names = itertools.count()

    def read_key_is_evicted():
        fill = [("SET", next(names), "x" * 1000, "EX", 1000) for _ in range(5)]
        return node.pipeline([*fill, ("INCR", "written"), ("GET", "read")])[-1] is None

    wait_until(read_key_is_evicted)
    assert node.call("TTL", "written") > 0


@pytest.mark.parametrize(("source", "seen"), [("127.0.0.2", "127.0.0.2"), ("::1", "127.0.0.1")])
def test_a_replica_connects_from_its_source_address_if_it_can(start, start_replica, source, seen):
    primary = start(protected_mode="no")
    start_replica(primary, bind_source_addr=source)
    assert primary.info()["slave0"].startswith(f"ip={seen},")


def test_the_unix_socket_gets_its_group(start, tmp_path):
    allowed = [each for each in grp.getgrall() if os.getuid() == 0 or each.gr_gid in [os.getgid(), *os.getgroups()]]
    path = tmp_path / "socket"
    start(unixsocket=path, unixsocketgroup=allowed[-1].gr_name, socket_mark_id=7)
    assert path.stat().st_gid == allowed[-1].gr_gid
    assert "there is no group 'no such'" in refusal("--unixsocket", tmp_path / "other", "--unixsocketgroup", "no such")


def test_config_get_answers_each_name_once_as_it_was_typed(primary):
    names = "HZ", "nothing", "hz", "slave-priority", "x" * 100, "replica-priority"
    expected = {b"HZ": b"10", b"slave-priority": b"100", b"replica-priority": b"100"}
    for reply in primary.call("CONFIG", "GET", *names), primary.call("CONFIG", "GET", *names, "nothing*"):
        assert len(reply) == 6 and dict(zip(reply[::2], reply[1::2], strict=True)) == expected


def test_new_connections_get_the_keepalive_that_is_set(start):
    def seconds_until_probe():
        ports = f":{node.port:04X}", f":{node.connect().socket.getsockname()[1]:04X}"
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        timer = next(row[5] for row in rows if (row[1][-5:], row[2][-5:]) == ports)
        return int(timer[3:], 16) / os.sysconf("SC_CLK_TCK")

    node = start(tcp_keepalive=1000)
    assert 900 < seconds_until_probe() <= 1000
    node.configure(tcp_keepalive=0)
    assert seconds_until_probe() == 0
    node.configure(tcp_keepalive=200)
    assert 100 < seconds_until_probe() <= 200

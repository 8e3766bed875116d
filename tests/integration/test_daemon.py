"""Starting, configuring and stopping the daemon."""

import signal

import pytest

from nodes import LOOPBACK, free_port, run_lapsed
from resp import TIMEOUT_S, error_code


def test_help_lists_the_options():
    result = run_lapsed("--help")
    assert result.returncode == 0
    assert "maxmemory-policy" in result.stdout and "active-expire" in result.stdout


def test_version_matches_info(primary):
    result = run_lapsed("--version")
    assert result.returncode == 0
    assert primary.info()["lapse_version"] in result.stdout
    assert result.stdout.startswith(f"Redis server v={primary.info()['redis_version']} ")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_signal_stops_a_busy_node_cleanly(primary, replica, stop):
    subscriber, waiter = primary.subscribe("*"), primary.connect()
    waiter.send("WAIT", 5, 0)
    primary.connect().send_bytes(b"*3\r\n$3\r\nSET\r\n")
    primary.call("SET", "key", "value", "EX", 100)
    primary.process.send_signal(stop)
    assert primary.process.wait(TIMEOUT_S) == 0
    assert subscriber.read_until_closed() == b""


@pytest.mark.parametrize("options", [(), ("NOSAVE",), ("NOSAVE", "NOW")])
def test_shutdown_exits_without_a_reply(primary, options):
    assert error_code(primary.call("SHUTDOWN", "SOON")) == "ERR"
    primary.control.send("SHUTDOWN", *options)
    assert primary.control.read_until_closed() == b""
    assert primary.process.wait(TIMEOUT_S) == 0


def test_shutdown_while_memory_is_being_freed_in_the_background(start):
    for _ in range(5):
        node = start()
        node.call("EVAL", "for i = 1, 50000 do redis.call('SET', i, i) end", 0)
        node.control.send_bytes(b"FLUSHALL ASYNC\r\nSHUTDOWN\r\n")
        assert node.process.wait(TIMEOUT_S) == 0


def test_restart_takes_the_same_port_at_once(primary):
    primary.restart()
    assert primary.call("PING") == "PONG"


def test_port_in_use_is_named(primary):
    result = run_lapsed("--bind", LOOPBACK, "--port", primary.port)
    assert result.returncode != 0
    assert str(primary.port) in result.stdout + result.stderr


def test_defaults(primary):
    expected = {
        "active-expire": "deadline",
        "appendonly": "no",
        "hz": "10",
        "lru-exact": "no",
        "maxmemory": "0",
        "maxmemory-policy": "noeviction",
        "maxmemory-samples": "5",
        "notify-keyspace-events": "",
        "protected-mode": "yes",
        "save": "",
        "timeout": "0",
    }
    assert {name: primary.config(name) for name in expected} == expected


@pytest.mark.parametrize("given", [None, ".."])
def test_dir_is_shown_as_an_absolute_path(start, given):
    node = start(dir=given, dbfilename=f"{free_port()}.rdb")
    assert node.config("dir") == str((node.directory / (given or "")).resolve())


def test_flags_override_the_file_and_config_set_overrides_both(start, tmp_path):
    file = tmp_path / "lapse.conf"
    file.write_text(f"maxmemory 100mb\nhz 20\ndir {tmp_path}\nlazyfree-lazy-eviction yes\n")
    node = start(file, hz=30)
    assert [node.config(name) for name in ["maxmemory", "hz", "dir"]] == [str(100 << 20), "30", str(tmp_path)]
    node.configure(maxmemory="120mb", hz=500, hash_max_listpack_entries=64)
    assert (node.info()["maxmemory"], node.config("hz")) == (120 << 20, "500")


def test_config_set_is_all_or_nothing(primary):
    assert error_code(primary.call("CONFIG", "SET", "maxmemory", "1mb", "maxmemory-policy", "nonsense")) == "ERR"
    assert primary.config("maxmemory") == "0"


def test_lru_exact_is_fixed_at_start(primary):
    assert error_code(primary.call("CONFIG", "SET", "lru-exact", "yes")) == "ERR"
    assert primary.config("lru-exact") == "no"

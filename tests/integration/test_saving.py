"""Snapshots and the append-only log: when they are written, and what a crash or a full disk leaves of them."""

import contextlib
import random
import resource
import select
import stat
import threading

import pytest

from data import assert_same_data, contents, fill, names, now_ms, writing
from nodes import LOOPBACK, free_port, run_lapsed, wait_until
from resp import TIMEOUT_S, Error

SNAPSHOT, LOG = "dump.rdb.lapse", "appendonly.aof.lapse"
RARELY = (3600, 1)


def status(node):
    return node.info("persistence")


def wait_for(node, **fields):
    wait_until(lambda: status(node).items() >= fields.items(), fields)


def launch(node, *flags):
    node.command += flags
    node.launch()
    node.wait_until_listening()
    wait_for(node, loading=0)


def crash_and_launch(node, *flags):
    node.kill()
    launch(node, *flags)


def data_files(node):
    return {path.name for path in node.directory.glob("*.lapse*") if path.suffix != ".lock"}


def limit_files(node, size=resource.RLIM_INFINITY):
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def refuses_writes(node):
    reply = node.call("SET", "probe", 1)
    return isinstance(reply, Error) and reply.startswith("MISCONF") and "File too large" in reply


def test_by_default_a_restart_is_warm_and_the_file_is_private(start):
    node = start(save=None)
    assert node.config("save") == "3600 1 300 100 60 10000"
    fill(node, names("key", 1000), "EX", 1000)
    before = contents(node)
    node.stop()
    assert data_files(node) == {SNAPSHOT}
    assert stat.S_IMODE((node.directory / SNAPSHOT).stat().st_mode) == 0o600
    launch(node)
    assert contents(node) == before


@pytest.mark.parametrize(
    ("rules", "words", "saves"),
    [
        ((), (), False),
        ("", ("SAVE",), True),
        (RARELY, ("SAFE",), True),
        (RARELY, (), True),
        (RARELY, ("NOSAVE",), False),
    ],
)
def test_shutdown_saves_as_it_is_told(start, rules, words, saves):
    node = start(save=rules)
    node.call("SET", "key", 1)
    node.control.send("SHUTDOWN", *words)
    assert node.process.wait(TIMEOUT_S) == 0
    assert data_files(node) == ({SNAPSHOT} if saves else set())


def test_a_rule_needs_both_its_time_and_its_changes(start):
    node = start(save=(1, 3, 3600, 1))
    started = node.call("LASTSAVE")
    fill(node, names("key", 2))
    wait_until(lambda: now_ms(node) > 1000 * started + 2200, "the first rule's second to have passed")
    assert (status(node)["rdb_saves"], status(node)["rdb_changes_since_last_save"]) == (0, 2)
    node.call("SET", "third", 1)
    wait_for(node, rdb_saves=1, rdb_changes_since_last_save=0)
    assert node.call("LASTSAVE") > started


def test_the_commands_answer_as_redis_does(either):
    commands = [("BGSAVE", "NOW"), ("CONFIG", "SET", "save", "60"), ("SAVE",), ("BGSAVE", "SCHEDULE"), ("BGSAVE",)]
    assert either.pipeline(commands) == [
        "ERR syntax error",
        "ERR CONFIG SET failed (possibly related to argument 'save') - Invalid save parameters",
        "OK",
        "Background saving started",
        "ERR Background save already in progress",
    ]
    wait_for(either, rdb_bgsave_in_progress=0, rdb_last_bgsave_status="ok")


def test_a_snapshot_can_be_cancelled_unless_the_files_are_stale(start):
    node = start(save=RARELY)
    node.call("SET", "key", 1)
    assert node.call("BGSAVE", "CANCEL") == Error("ERR Background saving is currently not in progress or scheduled")
    assert node.pipeline([("MULTI",), ("BGSAVE",), ("BGSAVE", "CANCEL"), ("EXEC",)])[-1][1].endswith("cancelled")
    assert (status(node)["rdb_bgsave_in_progress"], status(node)["rdb_saves"], data_files(node)) == (0, 0, set())

    assert "cannot be cancelled" in node.pipeline([("MULTI",), ("FLUSHALL",), ("BGSAVE", "CANCEL"), ("EXEC",)])[-1][1]
    wait_for(node, rdb_saves=1)


def test_save_lines_add_up_and_survive_a_rewrite(start, tmp_path):
    file, included = tmp_path / "main.conf", tmp_path / "more.conf"
    included.write_text("save 30 7\n")
    file.write_text(text := f'save 1 1\nsave ""\nsave 900 1\ninclude {included}\nsave 300 10\n')
    node = start(file, save=None)
    assert node.config("save") == "900 1 30 7 300 10"
    assert node.call("CONFIG", "REWRITE") == "OK"
    assert file.read_text().startswith(text)
    node.configure(save="50 5 60 6")
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.restart()
    assert node.config("save") == "50 5 60 6"


def test_flushed_keys_do_not_come_back_after_a_crash(start):
    node = start(save=RARELY)
    fill(node, names("key", 100))
    assert node.pipeline([("SAVE",), ("FLUSHALL",)]) == ["OK", "OK"]
    crash_and_launch(node)
    assert node.call("DBSIZE") == 0


def test_a_lone_primary_stops_recording_and_nobody_resumes_from_its_snapshot(start, tmp_path):
    primary = start(appendonly="yes")
    wait_for(primary, aof_rewrites=1)
    fill(primary, names("key", 100))
    primary.configure(appendonly="no")
    wait_for(primary, rdb_saves=1)
    wait_until(lambda: primary.info()["repl_backlog_active"] == 0, "recording to stop")
    assert primary.info()["connected_slaves"] == primary.info()["sync_full"] == 0
    primary.call("SET", "unrecorded", 1)
    start(replicaof=primary.address).wait_until_synced()
    (tmp_path / SNAPSHOT).write_bytes((primary.directory / SNAPSHOT).read_bytes())
    assert_same_data(primary, start(dir=tmp_path, replicaof=primary.address))


def test_a_replica_without_data_leaves_no_file(start, link):
    link.close()
    node = start(replicaof=link.address, save=RARELY, appendonly="yes")
    assert node.call("SAVE").startswith("LOADING")
    node.stop()
    assert data_files(node) == set()


def test_a_save_under_writes_is_whole_and_takes_little_memory(start):
    node, keys = start(), names("key", 40_000)
    fill(node, keys, value_bytes=1000)
    peak = 0
    with writing(node, keys, value_bytes=1000) as replies:
        wait_until(lambda: replies)
        node.call("BGSAVE")
        while (fields := node.info())["rdb_bgsave_in_progress"]:
            peak = max(peak, fields["mem_replication_backlog"] + fields["mem_clients_slaves"])
    assert peak < fields["used_memory_dataset"] / 2
    crash_and_launch(node)
    assert node.call("DBSIZE") > 20_000


def test_the_log_starts_with_what_the_snapshot_held_and_is_never_loaded_stale(start):
    node = start()
    node.pipeline([("SET", "saved", 1), ("SAVE",)])
    crash_and_launch(node)
    node.configure(appendfsync="always", appendonly="yes")
    node.call("SET", "logged", 1)
    crash_and_launch(node, "--appendonly", "no")
    wait_until(lambda: data_files(node) == {SNAPSHOT}, "a snapshot to replace the log")

    node.configure(appendonly="yes")
    wait_for(node, aof_rewrite_in_progress=0, aof_rewrites=1)
    node.configure(appendonly="no")
    node.pipeline([("SET", "later", 1), ("SAVE",)])
    assert data_files(node) == {SNAPSHOT}
    crash_and_launch(node, "--appendonly", "yes")
    assert sorted(node.call("KEYS", "*")) == [b"later", b"logged", b"saved"]


@pytest.mark.parametrize("policy", ["everysec", "no"])
def test_a_stop_loses_nothing_of_a_log_that_is_rewritten_as_it_grows(start, policy):
    node, keys = start(appendonly="yes", appendfsync=policy, auto_aof_rewrite_min_size="200kb"), names("key", 500)
    with writing(node, keys, value_bytes=200):
        wait_until(lambda: status(node)["aof_rewrites"] >= 4, "rewrites")
    node.call("SET", "large", b"x" * 3_000_000)
    before = contents(node)
    node.stop()
    assert data_files(node) == {LOG}
    launch(node)
    assert contents(node) == before


@pytest.mark.parametrize("seed", range(2))
def test_with_always_no_crash_loses_an_acknowledged_write(start, seed):
    node, chance = start(appendonly="yes", appendfsync="always"), random.Random(seed)
    fill(node, names("key", 5000), value_bytes=200)
    acknowledged = [0] * 3

    def count(connection, index):
        with contextlib.suppress(OSError):
            while True:
                group = [("MULTI",), ("INCR", f"count:{index}"), ("RPUSH", f"list:{index}", "x"), ("EXEC",)]
                acknowledged[index] = connection.pipeline(group)[-1][0]

    for _ in range(6):
        threads = [threading.Thread(target=count, args=(node.connect(), index)) for index in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(chance.randrange(2, 12)):
            node.call(chance.choice(["BGSAVE", "BGREWRITEAOF", "BGREWRITEAOF"]))
            goal = sum(acknowledged) + chance.randrange(1, 6)
            wait_until(lambda goal=goal: sum(acknowledged) >= goal, "writes to be acknowledged")
        node.process.kill()
        for thread in threads:
            thread.join()
        crash_and_launch(node)
        for index, least in enumerate(acknowledged):
            assert least <= int(node.call("GET", f"count:{index}") or 0) == node.call("LLEN", f"list:{index}")
        assert len(node.call("KEYS", "key:*")) == 5000
    wait_until(lambda: node.call("INCR", "count:0") > acknowledged[0] > 0)


def test_a_crash_during_a_save_leaves_the_old_snapshot_or_the_new(start):
    node, chance, keys = start(), random.Random(1), names("key", 10_000)
    fill(node, keys, value_bytes=500)
    for round_number in range(0, 12, 2):
        node.pipeline([("SET", "round", round_number), ("SAVE",), ("INCR", "round"), ("BGSAVE",)])
        for _ in range(chance.randrange(2 + 3 * round_number)):  # each takes the save a turn further
            node.call("PING")
        crash_and_launch(node)
        assert int(node.call("GET", "round")) - round_number in {0, 1}
        assert node.call("DBSIZE") == len(keys) + 1


def test_a_full_disk_keeps_the_snapshot_refuses_writes_and_the_stop_and_heals(start):
    node = start(save=RARELY)
    node.pipeline([("SET", "old", 1), ("SAVE",)])
    good = (node.directory / SNAPSHOT).read_bytes()
    fill(node, names("key", 1000), value_bytes=500)
    limit_files(node, 100_000)

    assert "File too large" in node.call("SAVE")
    assert status(node)["rdb_last_bgsave_status"] == "err" and SNAPSHOT in status(node)["disk_last_error"]
    assert refuses_writes(node) and node.call("GET", "old") == b"1"
    assert node.call("SHUTDOWN") == "ERR Errors trying to SHUTDOWN. Check logs."
    assert (node.directory / SNAPSHOT).read_bytes() == good
    node.configure(stop_writes_on_bgsave_error="no")
    assert not refuses_writes(node)

    limit_files(node)
    wait_for(node, rdb_last_bgsave_status="ok")
    assert data_files(node) == {SNAPSHOT}
    crash_and_launch(node)
    assert node.call("DBSIZE") == 1002


def test_a_write_that_the_log_has_no_room_for_is_acknowledged_only_once_it_has(start):
    node = start(appendonly="yes", appendfsync="always")
    node.call("SET", "old", 1)
    limit_files(node, 100_000)
    writer = node.connect()
    writer.send("SET", "large", b"x" * 200_000)
    wait_for(node, aof_last_write_status="err", aof_last_bgrewrite_status="err")
    assert refuses_writes(node)
    assert not select.select([writer.socket], [], [], 0)[0]

    limit_files(node)
    assert writer.read() == "OK"
    assert status(node)["aof_last_write_status"] == "ok" and node.call("SET", "new", 1) == "OK"
    crash_and_launch(node)
    assert sorted(node.call("KEYS", "*")) == [b"large", b"new", b"old"]


def test_a_replica_with_a_log_resumes_after_a_restart_and_a_promotion(start, start_replica, primary):
    fill(primary, names("key", 1000))
    replica, heir = start_replica(primary, appendonly="yes"), start_replica(primary)
    wait_for(replica, aof_rewrites=1)
    assert primary.call("WAIT", 3, 1) <= 2 and replica.info()["connected_slaves"] == 0
    fill(primary, names("more", 100))
    crash_and_launch(replica)
    assert_same_data(primary, replica, heir)
    assert (primary.info()["sync_full"], primary.info()["sync_partial_ok"]) == (2, 1)

    heir.call("REPLICAOF", "NO", "ONE")
    replica.call("REPLICAOF", *heir.address)
    fill(heir, names("after", 100))
    replica.catch_up(heir)
    replica.stop()
    launch(replica, "--replicaof", *map(str, heir.address))
    assert_same_data(heir, replica)
    assert (heir.info()["sync_full"], status(replica)["aof_rewrites"]) == (0, 0)


def test_a_full_sync_starts_a_replicas_files_over(start, start_replica, primary):
    primary.call("SET", "first", 1)
    replica, other = start_replica(primary, appendonly="yes", save=RARELY), start()
    wait_for(replica, aof_rewrites=1, rdb_saves=1)
    other.call("SET", "second", 1)
    replica.call("REPLICAOF", *other.address)
    wait_for(replica, aof_rewrites=2, rdb_saves=2)
    crash_and_launch(replica, "--replicaof", "no", "one")
    assert replica.call("KEYS", "*") == [b"second"]


def test_two_nodes_cannot_save_to_one_file(start):
    node = start(save=RARELY)
    result = run_lapsed("--bind", LOOPBACK, "--port", free_port(), "--dir", node.directory)
    assert result.returncode != 0 and f"another node uses {node.directory / SNAPSHOT}" in result.stderr

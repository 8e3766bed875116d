"""A disk that takes writes but fails to sync them: nothing that rests on the sync is reported as done."""

import contextlib
import select

import pytest

from nodes import preloaded, wait_until

BOTH = pytest.mark.parametrize("kind", ["file", "directory"])
CAUSE = "Input/output error"


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return preloaded("failing_sync.c", tmp_path_factory.mktemp("library"))


@contextlib.contextmanager
def failing_syncs(node, kind):
    switch = node.directory / f"{kind}-syncs-fail"
    switch.touch()
    try:
        yield
    finally:
        switch.unlink()


def wait_for(node, **fields):
    wait_until(lambda: node.info("persistence").items() >= fields.items(), fields)


def keys_after_a_crash(node):
    node.kill()
    node.launch()
    node.wait_until_listening()
    wait_for(node, loading=0)
    return sorted(node.call("KEYS", "*"))


@BOTH
def test_a_snapshot_fails_and_is_tried_again(start, binary, kind):
    node = start(binary=binary, save=(3600, 1))
    node.pipeline([("SET", "old", 1), ("SAVE",), ("SET", "new", 1)])
    snapshot = node.directory / "dump.rdb.lapse"
    old = snapshot.read_bytes()
    with failing_syncs(node, kind):
        assert CAUSE in node.call("SAVE")
        assert node.call("SET", "refused", 1).startswith("MISCONF")
        assert (snapshot.read_bytes() == old) == (kind == "file")
    wait_for(node, rdb_last_bgsave_status="ok")
    assert keys_after_a_crash(node) == [b"new", b"old"]


def test_a_write_is_acknowledged_only_by_a_new_log_that_has_been_synced(start, binary):
    node = start(binary=binary, appendonly="yes", appendfsync="always")
    node.call("SET", "old", 1)
    writer = node.connect()
    with failing_syncs(node, "file"):
        writer.send("SET", "new", 1)
        wait_for(node, aof_last_write_status="err", aof_last_bgrewrite_status="err")
        assert CAUSE in node.call("SET", "refused", 1)
        assert not select.select([writer.socket], [], [], 0)[0]
    assert writer.read() == "OK" and node.info("persistence")["aof_rewrites"] == 2
    assert keys_after_a_crash(node) == [b"new", b"old"]


def test_no_write_goes_to_a_log_that_a_failed_rewrite_has_displaced(start, binary):
    node = start(binary=binary, appendonly="yes", appendfsync="always")
    node.call("SET", "old", 1)
    with failing_syncs(node, "directory"):
        node.call("BGREWRITEAOF")
        wait_for(node, aof_last_bgrewrite_status="err")
        assert node.call("SET", "refused", 1).startswith("MISCONF")
    wait_for(node, aof_last_write_status="ok")
    assert node.call("SET", "new", 1) == "OK"
    assert keys_after_a_crash(node) == [b"new", b"old"]


@BOTH
def test_a_node_does_not_vote_on_a_state_file_that_may_not_last(start, binary, kind):
    node = start(binary=binary)
    with failing_syncs(node, kind):
        node.call("PUBLISH", "__sentinel__:hello", "127.0.0.1,26379,id,0,cache,127.0.0.1,6379,0")
        wait_until(lambda: "cannot be a voter" in node.log() and CAUSE in node.log(), "a warning")
        assert node.info()["state_file_failing"] == 1
    wait_until(lambda: not node.info()["state_file_failing"], "the file to be written")


@BOTH
def test_config_rewrite_and_acl_save_report_it(start, binary, kind, tmp_path):
    (tmp_path / "lapse.conf").write_text("hz 10\n")
    (tmp_path / "users.acl").touch()
    node = start(tmp_path / "lapse.conf", binary=binary, aclfile=tmp_path / "users.acl")
    with failing_syncs(node, kind):
        assert node.call("CONFIG", "REWRITE").startswith("ERR")
        assert node.call("ACL", "SAVE").startswith("ERR")
    assert {path.name for path in tmp_path.iterdir()} == {"lapse.conf", "users.acl"}

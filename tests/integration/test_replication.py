"""Syncing, resuming and changing roles."""

import hashlib
from pathlib import Path

import pytest

from data import assert_same_data, contents, fill, names, outlive, writing
from nodes import LOOPBACK, wait_until
from resp import NULL_ARRAY, error_code


def syncs(primary):
    info = primary.info()
    return {"full": info["sync_full"], "resumed": info["sync_partial_ok"]}


def wait_until_link_is_down(replica):
    wait_until(lambda: replica.info()["master_link_status"] == "down", "the link to drop")


def stall_part_way(link, count):
    """Lets so many more bytes down, and returns once they have passed."""
    link.down.allow(count)
    link.heal()
    wait_until(lambda: link.down.allowed_bytes == 0, "the sync to begin")


def test_many_replicas_sync_and_follow(primary, start):
    fill(primary, names("before", 2000), "EX", 1000)
    primary.client(db=15).set("far", "away")
    replicas = [start(replicaof=primary.address) for _ in range(5)]
    fill(primary, names("after", 2000))
    assert_same_data(primary, *replicas)
    assert primary.info()["connected_slaves"] == 5


def test_full_sync_under_writes(primary, start_replica):
    keys = names("key", 30_000)
    fill(primary, keys, value_bytes=200)
    with writing(primary, keys) as replies:
        wait_until(lambda: replies)
        replicas = [start_replica(primary), start_replica(primary)]
    assert_same_data(primary, *replicas)
    assert syncs(primary) == {"full": 2, "resumed": 0}


def test_slow_sync_under_heavy_writes_with_a_small_backlog_finishes_once(start, start_proxy):
    """Over the sync, the writes come to hundreds of times the backlog's size."""
    primary = start(repl_backlog_size="16kb")
    keys = names("key", 20_000)
    fill(primary, keys, value_bytes=1000)
    link = start_proxy(primary)
    link.down.allow(100_000)
    replica = start(replicaof=link.address)
    with writing(primary, keys, value_bytes=1000) as replies:
        for step in range(1, 11):
            wait_until(lambda step=step: len(replies) > step * 3000 and link.down.allowed_bytes == 0)
            assert replica.info()["master_link_status"] == "down"
            link.down.allow(1 << 20)
        link.down.open()
        replica.wait_until_synced()
    assert_same_data(primary, replica)
    assert syncs(primary) == {"full": 1, "resumed": 0}


def test_replica_resumes_after_a_cut_link(primary, link, distant_replica):
    fill(primary, names("before", 1000))
    distant_replica.catch_up(primary)
    link.cut()
    wait_until_link_is_down(distant_replica)
    fill(primary, names("during", 1000))
    assert distant_replica.call("DBSIZE") == 1000
    link.heal()
    assert_same_data(primary, distant_replica)
    assert syncs(primary) == {"full": 1, "resumed": 1}


def test_link_cut_inside_a_transaction_shows_none_of_it_and_then_all(primary, link, distant_replica):
    link.down.allow(150_000)
    primary.pipeline([("MULTI",), *[("APPEND", key, b"x" * 1000) for key in names("key", 300)], ("EXEC",)])
    wait_until(lambda: link.down.allowed_bytes == 0)
    link.cut()
    wait_until_link_is_down(distant_replica)
    assert distant_replica.call("DBSIZE") == 0
    link.down.open()
    link.heal()
    assert_same_data(primary, distant_replica)
    assert syncs(primary) == {"full": 1, "resumed": 1}


def test_new_replica_answers_loading_until_its_first_sync_ends(primary, link, start):
    keys = names("key", 5000)
    fill(primary, keys, value_bytes=1000)
    link.cut()
    replica = start(replicaof=link.address)
    reads = [("GET", keys[0]), ("MGET", *keys[:9]), ("EXISTS", keys[0]), ("KEYS", "*"), ("SCAN", 0), ("DBSIZE",)]
    assert {error_code(reply) for reply in replica.pipeline(reads)} == {"LOADING"}

    stall_part_way(link, 2_000_000)
    assert {error_code(reply) for reply in replica.pipeline(reads)} == {"LOADING"}
    assert "LOADING" in replica.call("EVAL", "return redis.call('GET', KEYS[1])", 1, keys[0])
    assert (replica.info()["loading"], replica.info()["master_link_status"]) == (1, "down")

    link.down.open()
    assert_same_data(primary, replica)
    assert replica.info()["loading"] == 0


def fall_out_of_the_backlog(primary, link, replica, keys):
    fill(primary, keys, value_bytes=1000)
    replica.catch_up(primary)
    link.cut()
    wait_until(lambda: primary.info()["connected_slaves"] == 0)
    primary.call("FLUSHALL")
    fill(primary, names("new", len(keys)), value_bytes=1000)


def test_resyncing_replica_serves_its_old_data(primary, link, distant_replica):
    old = names("old", 5000)
    fall_out_of_the_backlog(primary, link, distant_replica, old)
    before = contents(distant_replica)
    assert len(before) == len(old)
    stall_part_way(link, 4_000_000)
    assert contents(distant_replica) == before

    link.down.open()
    assert_same_data(primary, distant_replica)
    assert syncs(primary) == {"full": 2, "resumed": 0}


def test_resyncing_replica_answers_loading_when_both_do_not_fit(primary, link, start_replica):
    replica = start_replica(link, maxmemory="40mb", buffer_allowance="16mb")
    fall_out_of_the_backlog(primary, link, replica, names("old", 30_000))
    stall_part_way(link, 28_000_000)
    wait_until(lambda: error_code(replica.call("GET", "old:0")) == "LOADING")
    link.down.open()
    assert_same_data(primary, replica)


def test_replica_that_stalls_through_a_burst_needs_no_resync(start, start_proxy, start_replica):
    primary = start(maxmemory="64mb")
    link = start_proxy(primary)
    replica = start_replica(link)
    link.down.close()
    fill(primary, names("key", 10) * 60, value_bytes=100_000)
    link.down.open()
    assert_same_data(primary, replica)
    assert syncs(primary) == {"full": 1, "resumed": 0}
    wait_until(lambda: primary.info()["mem_replication_backlog"] < 2 << 20, "the backlog to shrink")


@pytest.mark.parametrize(
    ("option", "value", "is_syncing", "reason"),
    [
        ("buffer-allowance", "16mb", False, "it has fallen too far behind"),
        ("buffer-allowance", "16mb", True, "its full sync cannot keep up with the writes"),
        ("client-output-buffer-limit", "replica 8mb 0 0", False, "it has fallen too far behind"),
    ],
)
def test_log_says_why_a_replica_is_dropped(primary, link, start, option, value, is_syncing, reason):
    assert primary.call("CONFIG", "SET", option, value) == "OK"
    fill(primary, names("key", 400), value_bytes=100_000)
    if is_syncing:
        link.down.allow(100_000)
    replica = start(replicaof=link.address)
    if is_syncing:
        wait_until(lambda: link.down.allowed_bytes == 0, "the sync to begin")
    else:
        replica.wait_until_synced()
        wait_until(lambda: "has finished its sync" in primary.log())
        link.down.close()

    def write_and_look():
        fill(primary, names("key", 10), value_bytes=100_000)
        return next((line for line in primary.log().splitlines() if reason in line), None)

    line = wait_until(write_and_look, "the replica to be dropped")
    assert f":{replica.port} " in line and line.endswith(f"raise {option}")


def test_sync_that_is_cut_short_starts_over(primary, link, start):
    fill(primary, names("key", 5000), value_bytes=1000)
    link.cut()
    replica = start(replicaof=link.address)
    stall_part_way(link, 2_000_000)
    link.cut()
    primary.call("DEL", *names("key", 2500))
    assert error_code(replica.call("GET", "key:0")) == "LOADING"
    link.down.open()
    link.heal()
    assert_same_data(primary, replica)


def test_restarted_replica_syncs_again(primary, replica):
    fill(primary, names("key", 100))
    replica.restart()
    assert_same_data(primary, replica)


def test_replicaof_replaces_the_data(primary, start):
    node = start()
    node.call("SET", "own", "value")
    primary.call("SET", "theirs", "value")
    assert node.call("REPLICAOF", *primary.address) == "OK"
    assert_same_data(primary, node)
    assert node.call("SLAVEOF", *primary.address).startswith("OK")
    assert error_code(node.call("REPLICAOF", LOOPBACK, "port")) == "ERR"
    assert node.info()["master_link_status"] == "up" and syncs(primary) == {"full": 1, "resumed": 0}


@pytest.mark.skipif(not Path("/etc/hosts").exists(), reason="without /etc/hosts, localhost has no address")
def test_primary_may_be_given_by_name(primary, start):
    primary.call("SET", "key", "value")
    assert_same_data(primary, start(replicaof=("localhost", primary.port)))


def test_promoted_replica_takes_writes_and_expiry_and_others_resume_from_it(primary, replica, start_replica):
    sibling = start_replica(primary)
    primary.configure(active_expire="off")
    fill(primary, names("lasting", 100), "EX", 1000)
    primary.call("SET", "dead", "value", "PX", 50)
    assert primary.call("WAIT", 2, 0) == 2
    outlive(50)

    assert replica.call("REPLICAOF", "NO", "ONE") == "OK"
    wait_until(lambda: replica.call("DBSIZE") == 100, "the new primary to expire the key")
    assert replica.call("SET", "new", "value") == "OK"
    assert 900 < replica.call("TTL", "lasting:0") <= 1000
    for node in [sibling, primary]:
        assert node.call("REPLICAOF", *replica.address) == "OK"
    assert_same_data(replica, sibling, primary)
    assert syncs(replica) == {"full": 0, "resumed": 2}


def test_old_primary_that_wrote_past_the_promotion_resyncs(primary, replica):
    replica.call("REPLICAOF", "NO", "ONE")
    primary.call("SET", "lost", "value")
    replica.call("SET", "kept", "value")
    primary.call("REPLICAOF", *replica.address)
    assert_same_data(replica, primary)
    assert syncs(replica) == {"full": 1, "resumed": 0}


def test_wait_counts_replicas_that_have_the_write(primary, replica, link, distant_replica):
    link.down.close()
    primary.call("SET", "key", "value")
    assert primary.call("WAIT", 1, 0) == 1
    assert replica.call("GET", "key") == b"value"
    assert primary.call("WAIT", 2, 100) == 1
    assert primary.pipeline([("MULTI",), ("WAIT", 2, 0), ("EXEC",)])[-1] == [1]

    waiter = primary.connect()
    waiter.send_bytes(b"INCR counter\r\nWAIT 2 0\r\nINCR counter\r\n")
    assert waiter.read() == 1
    assert primary.call("GET", "counter") == b"1"
    link.down.open()
    assert [waiter.read(), waiter.read()] == [2, 2]
    assert error_code(replica.call("WAIT", 1, 0)) == "ERR"


def test_role_and_info_describe_both_ends(primary, replica):
    primary.call("SET", "key", "value")
    primary.call("WAIT", 1, 0)
    offset, host = primary.info()["master_repl_offset"], LOOPBACK.encode()
    assert offset > 0
    assert primary.call("ROLE") == [b"master", offset, [[host, b"%d" % replica.port, b"%d" % offset]]]
    assert replica.call("ROLE") == [b"slave", host, primary.port, b"connected", offset]
    assert primary.info()["slave0"].startswith(f"ip={LOOPBACK},port={replica.port},state=online,offset={offset},")
    info = replica.info()
    assert (info["role"], info["master_host"], info["master_port"]) == ("slave", LOOPBACK, primary.port)


def test_replica_refuses_every_write_command(replica):
    writes = {name: entry for name, entry in replica.client().command().items() if "write" in entry["flags"]}
    assert writes.keys() >= {"set", "del", "expire", "getex", "flushall", "swapdb"}
    for name, entry in writes.items():
        assert error_code(replica.call(name, *["1"] * (abs(entry["arity"]) - 1))) == "READONLY", name
    assert "READONLY" in replica.call("EVAL", "return redis.call('SET', 'key', 'value')", 0)
    replies = replica.pipeline([("MULTI",), ("SET", "key", "value"), ("EXEC",)])
    assert [error_code(reply) for reply in replies] == [None, "READONLY", "EXECABORT"]


@pytest.mark.parametrize("first_try", [None, "wrong"])
def test_replica_needs_the_password(start, first_try):
    primary = start(requirepass="secret")
    primary.call("SET", "key", "value")
    replica = start(replicaof=primary.address, masterauth=first_try)
    wait_until(lambda: "NOAUTH" in replica.log() or "WRONGPASS" in replica.log(), "the refusal in the log")
    assert error_code(replica.call("GET", "key")) == "LOADING"
    replica.configure(masterauth="secret")
    assert_same_data(primary, replica)
    assert "secret" not in replica.log()


def test_published_messages_reach_subscribers_on_a_replica(primary, replica):
    subscriber = replica.subscribe("news.*")
    primary.call("PUBLISH", "news.today", "hello")
    assert subscriber.read() == [b"pmessage", b"news.*", b"news.today", b"hello"]


def test_replicated_write_breaks_a_watch_on_a_replica(primary, replica):
    replica.call("WATCH", "key")
    primary.call("SET", "key", "value")
    replica.catch_up(primary)
    assert replica.pipeline([("MULTI",), ("GET", "key"), ("EXEC",)])[-1] is NULL_ARRAY


def test_loaded_scripts_reach_replicas(primary, replica, start_replica):
    digest = primary.call("SCRIPT", "LOAD", "return 7")
    assert digest.decode() == hashlib.sha1(b"return 7").hexdigest()
    replica.catch_up(primary)
    assert [node.call("EVALSHA", digest, 0) for node in [replica, start_replica(primary)]] == [7, 7]

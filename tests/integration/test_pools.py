"""What a pool needs when it spreads one application's calls over the nodes: cursors and client ids."""

import itertools
import shutil

import pytest

from nodes import ROOT, wait_until, wait_until_following
from resp import Error

SNAPSHOT, LOG = "dump.rdb.lapse", "appendonly.aof.lapse"
NAMES = {b"name:%d" % n for n in range(1500)}
SCANS = [["SCAN"], ["SSCAN", "set"], ["HSCAN", "hash"], ["ZSCAN", "scores"]]


def add(node, names):
    pairs = [word for name in names for word in (1, name)]
    commands = [("MSET", *pairs[::-1]), ("SADD", "set", *names), ("HSET", "hash", *pairs[::-1])]
    assert not any(isinstance(each, Error) for each in node.pipeline([*commands, ("ZADD", "scores", *pairs)]))


def remove(node, names):
    node.pipeline([("DEL", *names), ("SREM", "set", *names), ("HDEL", "hash", *names), ("ZREM", "scores", *names)])


def scan_in_turn(nodes, command, count=20):
    found, cursor = [], 0
    for node in itertools.cycle(nodes):
        cursor, items = node.call(*command, cursor, "COUNT", count)
        found += items
        if cursor == b"0":
            return found


def assert_cursors_are_shared(nodes, names=NAMES):
    for command in SCANS:
        assert not names - set(scan_in_turn(nodes, command)), command
    assert all(node.info()["shares_cursors"] for node in nodes)


def test_cursors_are_good_down_a_chain_and_after_a_promotion(primary, start_replica):
    add(primary, NAMES)
    middle = start_replica(primary)
    last = start_replica(middle)
    assert_cursors_are_shared([primary, middle, last])

    middle.call("REPLICAOF", "NO", "ONE")
    primary.call("REPLICAOF", *middle.address)
    wait_until_following(middle, [primary, last])
    assert_cursors_are_shared([primary, middle, last, start_replica(primary)])


def test_groups_do_not_share_their_order(start):
    one, other = start(), start()
    for node in [one, other]:
        add(node, NAMES)
    assert set(one.call("SCAN", 0)[1]) != set(other.call("SCAN", 0)[1])


@pytest.mark.parametrize("files", [{"save": (3600, 1)}, {"appendonly": "yes"}], ids=["snapshot", "log"])
def test_cursors_outlast_restarts_from_files(start, start_replica, files):
    primary = start(**files)
    replica = start_replica(primary, **files)
    add(primary, NAMES)
    replica.catch_up(primary)
    wait_until(lambda: not replica.info()["aof_rewrite_in_progress"] and not replica.info()["aof_rewrite_scheduled"])
    cursor, first = primary.call("SCAN", 0, "COUNT", 700)
    for node in [replica, primary]:
        node.restart()
        wait_until(lambda node=node: not node.info()["loading"])
        wait_until(lambda: primary.info()["connected_slaves"])
        replica.catch_up(primary)
    assert primary.info()["sync_full"] == 0
    assert {*first, *primary.call("SCAN", cursor, "COUNT", 5000)[1]} >= NAMES
    assert_cursors_are_shared([primary, replica])


@pytest.mark.parametrize("kept", [30, 1500])
def test_cursors_are_good_where_sizes_and_encodings_differ(primary, start_replica, kept):
    names, passing = set(sorted(NAMES)[:kept]), [b"passing:%d" % n for n in range(1500)]
    add(primary, [*names, *passing])
    remove(primary, passing)
    replica = start_replica(primary)
    assert replica.call("MEMORY", "USAGE", "hash") < primary.call("MEMORY", "USAGE", "hash")
    for command in SCANS:
        assert not names - set(scan_in_turn([primary, replica], command, count=1))


def test_a_full_sync_brings_the_order_of_the_new_primary(start, start_replica):
    replica = None
    for primary in [start(), start(), start()]:
        add(primary, NAMES)
        if replica:
            replica.call("REPLICAOF", *primary.address)
            wait_until_following(primary, [replica])
        replica = replica or start_replica(primary)
        assert replica.call("SMISMEMBER", "set", *NAMES) == [1] * len(NAMES)
        assert_cursors_are_shared([primary, replica])


def test_nodes_that_start_on_files_without_a_secret_agree_after_a_restart(start, tmp_path_factory):
    def start_on_sample(**options):
        directory = tmp_path_factory.mktemp("files")
        shutil.copy(ROOT / "tests/samples/version-1-level-2" / SNAPSHOT, directory)
        return start(dir=directory, save=(3600, 1), **options)

    primary = start_on_sample()
    replica = start_on_sample(replicaof=primary.address)
    replica.wait_until_synced()
    primary.call("FLUSHALL")
    add(primary, NAMES)
    replica.catch_up(primary)
    assert replica.info()["shares_cursors"] == 0
    replica.configure(replica_writes="forward")
    for command in SCANS:
        assert not NAMES - set(scan_in_turn([primary, replica], command))
    replica.restart()
    replica.catch_up(primary)
    assert primary.info()["sync_full"] == 0
    assert_cursors_are_shared([primary, replica])


def test_released_files_give_their_secret(start, tmp_path_factory):
    nodes = []
    for name in [SNAPSHOT, LOG]:
        directory = tmp_path_factory.mktemp("files")
        shutil.copy(ROOT / "tests/samples/version-1-secret" / name, directory)
        nodes.append(start(dir=directory))
        wait_until(lambda: nodes[-1].call("GET", "text") == b"hello")
        add(nodes[-1], NAMES)
    assert_cursors_are_shared(nodes)


def test_members_that_come_in_the_order_of_a_scan_do_not_crowd_a_bucket(primary):
    primary.call("SADD", "set", *range(100_000))
    primary.pipeline(("SADD", "copy", each) for each in primary.call("SSCAN", "set", 0, "COUNT", 2000)[1])
    assert len(primary.call("SSCAN", "copy", 0, "COUNT", 1)[1]) < 200


def test_a_client_id_names_nobody_on_another_node_or_after_a_restart(primary, replica):
    ids = [[node.connect().call("CLIENT", "ID") for _ in range(20)] for node in [primary, replica]]
    replica.restart()
    for _ in range(20):
        replica.connect().send("XREAD", "BLOCK", 0, "STREAMS", "stream", "$")
    for own in ids:
        assert own == sorted(set(own)) and own[0] > 0 and own[-1] < 2**53
        for each in own:
            assert replica.call("CLIENT", "UNBLOCK", each) == 0
            assert isinstance(replica.call("CLIENT", "TRACKING", "ON", "REDIRECT", each), Error)
            assert replica.call("CLIENT", "KILL", "ID", each) == 0

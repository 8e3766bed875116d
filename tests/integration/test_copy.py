"""COPY of a large value, which reaches replicas and the log as one record."""

import pytest

from data import assert_same_data, contents, names
from nodes import wait_until
from resp import Null

MEMBERS = names("member", 3000)
FILLS = {
    "list": [("RPUSH", "source", *MEMBERS)],
    "set": [("SADD", "source", *MEMBERS)],
    "zset": [("ZADD", "source", number, member) for number, member in enumerate(MEMBERS)],
    "hash": [("HSET", "source", member, 1) for member in MEMBERS]
    + [("HEXPIRE", "source", 900, "FIELDS", 1, MEMBERS[0])],
    "stream": [("XADD", "source", "*", "field", member) for member in MEMBERS]
    + [("XGROUP", "CREATE", "source", "group", 0), ("XREADGROUP", "GROUP", "group", "one", "STREAMS", "source", ">")],
}


@pytest.mark.parametrize("kind", FILLS)
def test_a_large_copy_takes_one_record_and_is_the_same_everywhere(start, start_replica, kind):
    primary = start(appendonly="yes")
    replica = start_replica(primary)
    primary.pipeline([*FILLS[kind], ("EXPIRE", "source", 900), ("SET", "copy", "old")])
    before = primary.info()["master_repl_offset"]
    assert primary.pipeline([("COPY", "source", "copy", "REPLACE"), ("COPY", "source", "copy", "DB", 1)]) == [1, 1]
    assert primary.info()["master_repl_offset"] - before < 300
    assert primary.info()["data_feature_level"] == 3
    assert_same_data(primary, replica)
    assert primary.info()["sync_full"] == 1
    expected = contents(primary)
    primary.restart()
    wait_until(lambda: not primary.info()["loading"])
    assert contents(primary) == expected


def test_a_small_copy_does_not_shut_older_nodes_out(primary, replica):
    assert primary.pipeline([("RPUSH", "source", *MEMBERS[:200]), ("COPY", "source", "copy")]) == [200, 1]
    assert_same_data(primary, replica)
    assert primary.info()["data_feature_level"] == 0


def test_a_replica_tells_its_clients_of_the_copy_and_not_of_its_source(primary, replica):
    primary.pipeline([*FILLS["list"], ("SET", "copy", "old")])
    replica.catch_up(primary)
    watchers = {key: replica.connect() for key in ["source", "copy"]}
    for key, watcher in watchers.items():
        watcher.call("WATCH", key)
    replica.configure(notify_keyspace_events="EAn")
    listener = replica.connect()
    listener.call("PSUBSCRIBE", "__keyevent@0__:*")
    primary.pipeline([("COPY", "source", "copy", "REPLACE"), ("DEL", "copy")])
    for event in [b"new", b"copy_to", b"del"]:
        assert listener.read()[2:] == [b"__keyevent@0__:" + event, b"copy"]
    assert [watcher.pipeline([("MULTI",), ("EXEC",)])[1] for watcher in watchers.values()] == [[], Null.RESP2_ARRAY]

"""Replicas of replicas: frames pass down, and reports pass up."""

import pytest

from data import assert_same_data, fill, names, outlive
from nodes import wait_until


@pytest.fixture
def far_replica(start_replica, replica):
    return start_replica(replica, notify_keyspace_events="E$x")


def test_writes_events_messages_and_scripts_reach_the_far_replica(primary, replica, far_replica):
    listener = far_replica.subscribe("*")
    sha = primary.call("SCRIPT", "LOAD", "return redis.call('GET', KEYS[1])")
    primary.call("INCR", "key")
    primary.call("PUBLISH", "news", "hello")
    assert [listener.read()[2:] for _ in range(2)] == [[b"__keyevent@0__:incrby", b"key"], [b"news", b"hello"]]
    assert far_replica.call("EVALSHA", sha, 1, "key") == b"1"
    assert [node.info()["connected_slaves"] for node in (primary, replica)] == [1, 1]


def test_dead_key_read_on_the_far_replica_is_dropped_everywhere(primary, replica, far_replica):
    primary.configure(active_expire="off")
    primary.call("SET", "key", "value", "PX", 50)
    far_replica.catch_up(primary)
    outlive(50)
    assert far_replica.call("GET", "key") is None
    wait_until(lambda: not any(node.call("DBSIZE") for node in (primary, replica, far_replica)), "the key to go")
    assert primary.info()["expired_keys_reported"] == 1


def test_far_replica_gets_the_new_data_when_the_middle_one_changes_primary(start, primary, replica, far_replica):
    other = start()
    fill(primary, names("old", 100))
    fill(other, names("new", 200))
    far_replica.catch_up(primary)
    replica.call("REPLICAOF", *other.address)
    wait_until(lambda: far_replica.call("DBSIZE") == 200, "the new data")
    assert_same_data(other, replica, far_replica)


def test_far_replica_needs_no_new_sync_when_the_middle_one_is_promoted(primary, replica, far_replica):
    fill(primary, names("old", 100))
    far_replica.catch_up(primary)
    replica.call("REPLICAOF", "NO", "ONE")
    fill(replica, names("new", 100))
    assert_same_data(replica, far_replica)
    assert replica.info()["sync_full"] == 1

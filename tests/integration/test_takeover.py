"""LAPSE TAKEOVER, from real servers."""

import itertools
import threading

import pytest

from data import contents, count_present
from nodes import frozen, wait_until
from rdb import SOURCES, start_source
from resp import Error
from sentinels import HELLO


@pytest.fixture
def source(start):
    return start_source(start, "redis-7", repl_diskless_sync_delay=0)


def write_until_refused(connection, prefix, through_script, acknowledged, refusals):
    for number in itertools.count():
        key = f"{prefix}:{number}"
        command = ("EVAL", "return redis.call('SET', KEYS[1], 1)", 1, key) if through_script else ("SET", key, 1)
        if isinstance(reply := connection.call(*command), Error):
            refusals.append(reply)
            return
        acknowledged.append(key)


@pytest.mark.parametrize("name", SOURCES)
def test_no_acknowledged_write_is_lost(start, start_replica, name):
    source = start_source(start, name, repl_diskless_sync_delay=0, requirepass="sesame")
    follower = start_replica(source, masterauth="sesame")
    replica = start_replica(follower)
    acknowledged, refusals = [], []
    writers = [
        threading.Thread(target=write_until_refused, args=(source.connect(), n, n == 0, acknowledged, refusals))
        for n in range(3)
    ]
    for writer in writers:
        writer.start()
    wait_until(lambda: len(acknowledged) > 500, "some writes")

    assert follower.call("LAPSE", "TAKEOVER", "TIMEOUT", 60_000) == "OK"
    for writer in writers:
        writer.join()
    assert ["READONLY" in refusal for refusal in refusals] == [True] * 3
    assert count_present(follower, acknowledged) == len(acknowledged) == source.call("DBSIZE")
    assert follower.call("SET", "after", 1) == "OK"
    wait_until(lambda: replica.call("GET", "after") == b"1", "the replica to resume")
    assert follower.info()["sync_full"] == 1
    assert (replica.info()["slave_priority"], replica.info()["replica_announced"]) == (100, 1)
    assert source.info()["master_port"] == follower.port


def assert_nothing_has_changed(source, follower):
    assert source.call("SET", "still", "writable") == "OK"
    follower.catch_up(source)
    assert follower.info()["role"] == "slave"
    assert contents(follower) == contents(source)


def test_it_refuses_while_a_sentinel_watches(source, start_replica):
    follower = start_replica(source)
    source.connect().call("SUBSCRIBE", HELLO)
    assert "SENTINEL REMOVE" in follower.call("LAPSE", "TAKEOVER", "TIMEOUT", 60_000)
    assert_nothing_has_changed(source, follower)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (("CONFIG", "SET", "replica-read-only", "no"), "replica-read-only"),
        (("ACL", "SETUSER", "default", "-replicaof"), "NOPERM"),
        (("ACL", "SETUSER", "default", "-client|pause"), "NOPERM"),
    ],
)
def test_after_a_failure_the_source_is_writable(source, start_replica, setting, cause):
    follower = start_replica(source)
    assert source.call(*setting) == "OK"
    reply = follower.call("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)
    assert cause in reply and "still the primary" in reply
    assert_nothing_has_changed(source, follower)
    assert source.info()["sync_full"] == 1


def test_it_gives_up_at_its_timeout(source, start_replica):
    follower = start_replica(source)
    with frozen(source):
        assert "in time" in follower.call("LAPSE", "TAKEOVER", "TIMEOUT", 50)
    assert_nothing_has_changed(source, follower)


def test_it_names_the_command_if_it_cannot_undo(source, start_proxy, start_replica):
    proxy = start_proxy(source)
    follower = start_replica(proxy)
    caller = follower.connect()
    proxy.down.close()
    caller.send("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)

    def is_demoted():
        """The replies trickle in, so that the transaction's are still on their way."""
        proxy.down.allow(64)
        return source.info("replication")["role"] == "slave"

    wait_until(is_demoted, "the source to be demoted")
    assert "taking over" in follower.call("REPLICAOF", "NO", "ONE")
    assert "in progress" in follower.call("LAPSE", "TAKEOVER")
    proxy.cut()
    client = f"redis-cli -h 127.0.0.1 -p {proxy.address[1]}"
    advice = f"{client} REPLICAOF NO ONE; {client} CLIENT UNPAUSE"
    assert advice in caller.read() and advice in follower.log()

    proxy.down.open()
    proxy.heal()
    assert source.call("REPLICAOF", "NO", "ONE") == source.call("CLIENT", "UNPAUSE") == "OK"
    assert_nothing_has_changed(source, follower)


def take_over_until_paused(source, proxy, follower):
    """Returns the caller. The replies trickle in, so that those behind the pause are still on their way."""
    caller = follower.connect()
    proxy.down.close()
    caller.send("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)

    def is_paused():
        proxy.down.allow(32)
        return "cmdstat_client|pause" in source.info("commandstats")

    wait_until(is_paused, "the source to be paused")
    return caller


def test_it_names_the_command_if_it_cannot_end_the_pause(source, start_proxy, start_replica):
    proxy = start_proxy(source)
    caller = take_over_until_paused(source, proxy, start_replica(proxy))
    proxy.cut()
    assert f"redis-cli -h 127.0.0.1 -p {proxy.address[1]} CLIENT UNPAUSE" in caller.read()
    assert source.call("CLIENT", "UNPAUSE") == source.call("SET", "key", 1) == "OK"


def test_of_two_takeovers_only_the_first_leads(source, start_proxy, start_replica):
    proxy = start_proxy(source)
    first, second = start_replica(proxy), start_replica(source)
    caller = take_over_until_paused(source, proxy, first)
    assert "another takeover is in progress" in second.call("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)
    proxy.down.open()
    assert caller.read() == "OK"
    assert [node.info()["role"] for node in [first, second, source]] == ["master", "slave", "slave"]


@pytest.mark.parametrize("has_rival", [False, True])
def test_after_a_lost_connection_it_undoes_only_its_own_demotion(source, start_proxy, start_replica, has_rival):
    proxy = start_proxy(source)
    follower, rival = start_replica(proxy), start_replica(source)
    caller = follower.connect()
    proxy.down.close()
    caller.send("LAPSE", "TAKEOVER", "TIMEOUT", 600_000)
    wait_until(lambda: proxy.down.allow(64) or source.info("replication")["role"] == "slave", "the demotion")
    with frozen(follower):
        proxy.cut()
        if has_rival:
            assert source.call("REPLICAOF", *rival.address) == "OK"
        proxy.down.open()
        proxy.heal()
    assert ("still the primary" in caller.read()) != has_rival
    assert source.info("replication")["role"] == ("slave" if has_rival else "master")


def test_it_needs_a_source_that_is_a_primary(start, source, primary, replica, start_replica):
    for node in [primary, replica]:
        assert "does not follow a Redis" in node.call("LAPSE", "TAKEOVER")
    for words in [("TIMEOUT",), ("TIMEOUT", 0), ("TIMEOUT", "soon"), ("NOW", 1)]:
        assert "follow" not in primary.call("LAPSE", "TAKEOVER", *words)
    middle = start_source(start, "redis-7", replicaof=source.address, repl_diskless_sync_delay=0)
    reply = start_replica(middle).call("LAPSE", "TAKEOVER", "TIMEOUT", 60_000)
    assert "a replica itself" in reply and "still the primary" not in reply
    assert middle.info()["master_port"] == source.port

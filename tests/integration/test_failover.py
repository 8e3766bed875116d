"""Failing over under unmodified Sentinels. $SENTINEL names another binary than Debian's."""

import contextlib
import re

import pytest

from data import assert_same_data, count_present, fill, names, outlive
from nodes import LOOPBACK, frozen, wait_for_write, wait_until, wait_until_following
from resp import error_code
from sentinels import GREETING, HELLO, Reconnecting, Writer, crash_and_restart, order

NEVER_DOWN_MS = 60_000


@pytest.mark.parametrize("options", [{}, {"requirepass": "secret", "masterauth": "secret"}], ids=["open", "password"])
def test_killed_primary_is_replaced_and_comes_back_as_a_replica(start_nodes, watch, options):
    old, *replicas = nodes = start_nodes(**options)
    group = watch(*nodes)
    term = old.info()["failover_term"]
    with Writer(group.client()) as writer:
        old.kill()
        new = group.wait_for_primary(replicas)
        writer.wait_for_more()
        old.launch()
        old.wait_until_listening()
        old.control = Reconnecting(old)
        others = [node for node in nodes if node is not new]
        wait_until_following(new, others)
        writer.wait_for_more()
    assert writer.count_lost(new) == 0
    assert_same_data(new, *others)
    assert new.info()["failover_term"] > term


@pytest.mark.parametrize("count", [1, 2])
def test_primary_that_restarts_empty_recovers_from_a_replica(start_nodes, watch, count):
    primary, *replicas = nodes = start_nodes(count)
    group = watch(*nodes, down_after_ms=NEVER_DOWN_MS)
    keys = names("old", 1000)
    fill(primary, keys)
    assert primary.call("WAIT", count, 0) == count
    with Writer(group.client()) if count > 1 else contextlib.nullcontext() as writer:
        crash_and_restart(primary)
        wait_until(lambda: primary.call("GET", keys[0]) == keys[0].ljust(32, b"."), "the data to be back")
        if writer:
            writer.wait_for_more()
    assert count_present(primary, keys) == len(keys)
    assert not writer or writer.count_lost(primary) == 0
    assert_same_data(primary, *replicas)


def test_primary_that_is_cut_off_with_its_client_acknowledges_nothing_that_is_lost(primary, link, start_replica, watch):
    primary.configure(replica_announce_port=link.address[1])
    replicas = [start_replica(link), start_replica(link)]
    group = watch(primary, *replicas, door=link)
    with Writer(primary.client(socket_timeout=0.2), "near") as near, Writer(group.client(), "far") as far:
        link.up.close()
        link.down.close()
        new = group.wait_for_primary(replicas)
        far.wait_for_more()
        wait_until(lambda: any("for want of voters" in error for error in near.errors), "writes to be refused")
        link.up.open()
        link.down.open()
        wait_until_following(new, [primary])
    assert (near.count_lost(new), far.count_lost(new)) == (0, 0)
    assert_same_data(new, *(node for node in group.nodes if node is not new))


def test_primary_that_wakes_from_a_pause_acknowledges_nothing_that_is_lost(start_nodes, watch):
    old, *replicas = nodes = start_nodes()
    group = watch(*nodes)
    with Writer(old.client(), "near") as near, Writer(group.client(), "far") as far:
        with frozen(old):
            new = group.wait_for_primary(replicas)
            far.wait_for_more()
        wait_until(lambda: near.errors, "the old primary to turn its client away")
    wait_until_following(new, [old])
    assert (near.count_lost(new), far.count_lost(new)) == (0, 0)


@pytest.mark.parametrize("count", [1, 3])
def test_planned_switch_loses_no_write_and_needs_no_full_sync(start_nodes, watch, count):
    old, *replicas = nodes = start_nodes(count)
    group = watch(*nodes, down_after_ms=NEVER_DOWN_MS)
    with Writer(group.client()) as writer:
        group.switch()
        new = group.wait_for_primary(replicas)
        others = [node for node in nodes if node is not new]
        wait_until_following(new, others)
        writer.wait_for_more()
    assert writer.count_lost(new) == 0
    assert_same_data(new, *others)
    assert (new.info()["sync_full"], old.info()["sync_full"]) == (0, count)


def test_replica_that_sentinel_has_not_seen_follows_the_new_primary_after_a_switch(voters, start_replica):
    old, new, _ = voters
    unseen = start_replica(old)
    order(new, "NO", "ONE")
    wait_until_following(new, [unseen])
    assert new.info()["sync_full"] == 0


def test_stale_replica_that_is_promoted_catches_up_before_it_leads(voters, start_proxy, start_replica):
    primary = voters[0]
    link = start_proxy(primary)
    stale = start_replica(link)
    link.down.close()
    keys = names("key", 1000)
    fill(primary, keys)
    assert stale.call("DBSIZE") == 0
    primary.kill()
    assert order(stale, "NO", "ONE") == "OK"
    wait_until(lambda: stale.info()["role"] == "master", "the promotion")
    assert count_present(stale, keys) == len(keys)


def test_new_primary_expires_and_evicts_at_once_and_keeps_every_deadline(start_nodes, watch):
    old, *replicas = nodes = start_nodes(maxmemory_policy="allkeys-lru")
    group = watch(*nodes)
    dead, lasting = names("dead", 100), names("lasting", 100)
    fill(old, lasting, "EX", 1000)
    deadlines = old.pipeline(("PEXPIRETIME", key) for key in lasting)
    fill(old, dead, "PX", 500)
    old.kill()
    outlive(500)
    assert [count_present(replica, dead) for replica in replicas] == [0, 0]

    new = group.wait_for_primary(replicas)
    wait_until(lambda: new.call("DBSIZE") == len(lasting), "the dead keys to be reclaimed")
    assert count_present(new, dead) == 0
    assert new.pipeline(("PEXPIRETIME", key) for key in lasting) == deadlines
    assert 900_000 < new.call("PTTL", lasting[0]) < 999_500

    other = next(node for node in replicas if node is not new)
    wait_until_following(new, [other])
    wait_for_write(new, "key", 1)
    new.configure(maxmemory=new.info()["used_memory"] - new.info()["mem_io_threads"] + (2 << 20))
    fill(new, names("large", 600), value_bytes=10_000)
    assert new.info()["evicted_keys"] > 0
    assert_same_data(new, other)


def test_info_says_which_guarantee_is_in_force(start_nodes, watch):
    primary, *replicas = nodes = start_nodes(3)
    assert [primary.info()[name] for name in ["write_acks", "voters", "is_voter"]] == ["async", "", 0]
    watch(*nodes, down_after_ms=NEVER_DOWN_MS)
    term, voters = primary.info()["failover_term"], primary.info()["voters"]
    wait_until(lambda: all(node.info()["voters"] == voters for node in replicas), "all to know the voters")
    assert set(voters.split()) == {f"{LOOPBACK}:{node.port}" for node in nodes if node.info()["is_voter"]}
    assert len(voters.split()) == 3 and primary.info()["is_voter"] and term > 0
    assert {(node.info()["write_acks"], node.info()["failover_term"]) for node in nodes} == {("quorum", term)}

    primary.configure(write_acks="off")
    wait_until(lambda: {node.info()["write_acks"] for node in nodes} == {"async"}, "the rules to end")


def assert_serves_sentinel(node, role, follow):
    """All that a Sentinel asks of a node, ending with the order to follow that address."""
    commands, subscriber, bystander = node.connect(), node.connect(), node.connect()
    pong = commands.call("PING")
    assert pong == "PONG" or error_code(pong) in ("LOADING", "MASTERDOWN")
    assert subscriber.call("SUBSCRIBE", HELLO) == [b"subscribe", HELLO.encode(), 1]
    assert commands.call("PUBLISH", HELLO, GREETING) == 1
    assert subscriber.read() == [b"message", HELLO.encode(), GREETING.encode()]

    info = commands.call("INFO").decode()
    assert re.search(r"\nrun_id:[0-9a-f]{40}\r", info) and f"\nrole:{role}\r" in info
    if role == "slave":
        fields = dict(re.findall(r"\n(\w+):(.*)\r", info.partition("role:slave")[2]))
        assert {"master_host", "master_port", "slave_priority", "slave_repl_offset"} <= fields.keys()
        assert ("master_link_down_since_seconds" in fields) == (fields["master_link_status"] == "down")

    bystander.call("PING")
    kills = [("CLIENT", "KILL", "TYPE", kind) for kind in ["normal", "pubsub"]]
    *queued, replies = commands.pipeline([("MULTI",), ("SLAVEOF", *follow), ("CONFIG", "REWRITE"), *kills, ("EXEC",)])
    assert queued == ["OK", *["QUEUED"] * 4]
    assert replies[0] == "OK" and error_code(replies[1]) == "ERR" and replies[3] == 1
    assert bystander.read_until_closed() == subscriber.read_until_closed() == b""
    assert f"\nmaster_port:{follow[1]}\r" in commands.call("INFO").decode()


def test_primary_and_replica_serve_sentinel(start_nodes, start):
    primary, replica = start_nodes(1)
    assert primary.info()["slave0"].startswith(f"ip={LOOPBACK},port={replica.port},")
    assert_serves_sentinel(replica, "slave", start().address)
    assert_serves_sentinel(primary, "master", replica.address)


def test_replica_serves_sentinel_before_its_first_sync(start, primary, link):
    link.cut()
    replica = start(replicaof=link.address)
    assert error_code(replica.call("GET", "key")) == "LOADING" and replica.info()["slave_priority"] == 0
    assert_serves_sentinel(replica, "slave", primary.address)


def test_node_serves_sentinel_while_it_loads_a_file(primary):
    primary.call("EVAL", "for i = 1, 100000 do redis.call('SET', i, i) end", 0)
    assert primary.call("SAVE") == "OK"
    steps = [("MULTI",), ("SLAVEOF", "NO", "ONE"), ("CONFIG", "REWRITE"), ("CLIENT", "KILL", "TYPE", "pubsub")]

    def ask_in_time():
        crash_and_restart(primary)
        subscriber = primary.connect()
        assert subscriber.call("SUBSCRIBE", HELLO)[0] == b"subscribe"
        replies = primary.connect().pipeline([("PING",), ("PUBLISH", HELLO, GREETING), *steps, ("EXEC",), ("INFO",)])
        return replies if b"\nloading:1\r" in replies[-1] else None

    pong, heard, *queued, done, info = wait_until(ask_in_time, "the questions to arrive before the load ends")
    assert (error_code(pong), heard, queued) == ("LOADING", 1, ["OK", *["QUEUED"] * 3])
    assert (done[0], done[2]) == ("OK", 1)
    assert b"\nrole:master\r" in info and b"\nrun_id:" in info


def test_primary_serves_sentinel_while_it_refuses_writes(voters):
    primary, *replicas = voters
    with frozen(*replicas):
        held = primary.connect()
        held.send("SET", "key", 1)
        wait_until(lambda: error_code(try_write(primary)) == "NOREPLICAS", "writes to be refused")
        assert_serves_sentinel(primary, "master", replicas[0].address)
        assert not held.read_until_closed().startswith(b"+OK")


def try_write(node):
    """The reply to a write, or None if it is held."""
    with node.connect() as connection, contextlib.suppress(TimeoutError):
        connection.socket.settimeout(0.1)
        return connection.call("SET", "key", 1)


def test_restarted_primary_serves_sentinel_while_it_waits_for_voters(voters):
    primary, *replicas = voters
    run_id = primary.info()["run_id"]
    with frozen(*replicas):
        crash_and_restart(primary)
        assert error_code(primary.call("GET", "key")) == "LOADING" and primary.info()["run_id"] != run_id
        assert_serves_sentinel(primary, "master", replicas[0].address)

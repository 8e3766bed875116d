"""FAILOVER, the planned switch where no Sentinel watches."""

import pytest

from data import assert_same_data
from nodes import LOOPBACK, ORACLE, frozen, wait_until, wait_until_following
from resp import error_code
from sentinels import Writer


@pytest.fixture
def start_replica(start_replica):
    """FAILOVER takes only a replica that the primary has heard to be in sync, which is a moment after it is."""

    def start_online(primary, **options):
        node, upstream = start_replica(primary, **options), getattr(primary, "target", primary)
        wait_until(lambda: f"port={node.port},state=online" in upstream.call("INFO", "replication").decode())
        return node

    return start_online


def wait_for_state(node, state):
    wait_until(lambda: node.info()["master_failover_state"] == state, f"the state {state}")


def assert_called_off(primary, replica):
    wait_for_state(primary, "no-failover")
    assert primary.call("SET", "after", 1) == "OK"
    replica.catch_up(primary)
    wait_until(lambda: replica.config("replicaof"), "the replica to give its campaign up")
    assert (primary.info()["role"], replica.info()["role"]) == ("master", "slave")
    assert replica.call("GET", "after") == b"1"


def test_roles_swap_back_and_forth_under_writes(start, start_replica):
    options = {"requirepass": "secret", "masterauth": "secret"}
    old = start(**options)
    new, other = start_replica(old, **options), start_replica(old, **options)
    for turn in range(3):
        with Writer(old.client(), f"turn {turn}") as writer:
            assert old.call("FAILOVER", "TO", *new.address) == "OK"
            wait_until_following(new, [old])
            wait_until(lambda: writer.errors, "the old primary to refuse writes")
        assert all("read only" in error for error in writer.errors)
        assert writer.count_lost(new) == 0
        assert new.call("SET", "turn", turn) == "OK" and old.info()["master_failover_state"] == "no-failover"
        wait_until_following(new, [old])
        assert_same_data(new, old, other)
        old, new = new, old
    assert [node.info()["sync_full"] for node in [new, old]] == [2, 0]


def test_replica_that_is_frozen_is_passed_over(primary, start_replica):
    stuck, sound = start_replica(primary), start_replica(primary)
    with frozen(stuck):
        assert primary.call("SET", "key", 1) == "OK"
        assert primary.call("FAILOVER") == "OK"
        wait_until_following(sound, [primary])


@pytest.mark.parametrize("ending", ["abort", "timeout"])
def test_writes_wait_for_a_lagging_replica_until_it_is_called_off(primary, link, distant_replica, ending):
    link.down.close()
    primary.call("SET", "key", 1)
    waiting = primary.connect()
    assert primary.call("FAILOVER", *(["TIMEOUT", 200] if ending == "timeout" else [])) == "OK"
    waiting.send("INCR", "key")
    if ending == "abort":
        assert primary.call("CLIENT", "UNPAUSE") == "OK"
        assert primary.call("FAILOVER") == "ERR FAILOVER already in progress."
        assert primary.call("REPLICAOF", "NO", "ONE") == "ERR REPLICAOF not allowed while failing over."
        assert (primary.info()["master_failover_state"], primary.call("GET", "key")) == ("waiting-for-sync", b"1")
        assert primary.call("FAILOVER", "ABORT") == "OK"
    assert waiting.read() == 2
    link.down.open()
    assert_called_off(primary, distant_replica)


def force(primary, link, replica):
    """Leaves the invitation on its way, behind a write."""
    link.down.close()
    primary.call("SET", "key", 1)
    assert primary.call("FAILOVER", "TO", *replica.address, "FORCE", "TIMEOUT", 1) == "OK"
    wait_for_state(primary, "failover-in-progress")


def test_force_loses_no_write(primary, link, distant_replica):
    force(primary, link, distant_replica)
    link.down.open()
    wait_until_following(distant_replica, [primary])
    assert distant_replica.call("GET", "key") == b"1"


def test_invitation_that_arrives_after_an_abort_promotes_nobody(primary, link, distant_replica):
    force(primary, link, distant_replica)
    assert primary.call("FAILOVER", "ABORT") == "OK"
    link.down.open()
    wait_until(lambda: "called FAILOVER off" in distant_replica.log(), "the replica to be turned down")
    assert_called_off(primary, distant_replica)


def test_primary_that_has_voted_never_writes_again(primary, link, distant_replica):
    """The link is cut while the vote is on its way."""
    force(primary, link, distant_replica)

    def has_voted():
        link.down.allow(8)
        return "Voted for another node in term" in primary.log()

    wait_until(has_voted, "the vote")
    link.down.close()
    assert error_code(primary.call("FAILOVER", "ABORT")) == "ERR"
    link.cut()
    link.down.open()
    assert error_code(primary.call("SET", "key", 2)) == "READONLY"
    link.heal()
    wait_until(lambda: distant_replica.info()["role"] == "master", "the promotion")
    wait_until_following(distant_replica, [primary])
    assert distant_replica.call("GET", "key") == b"1"


def test_it_moves_all_voters_to_the_new_primary(voters):
    old, other, new = voters
    old.call("SET", "key", 1)
    assert old.call("FAILOVER", "TO", *new.address) == "OK"
    wait_until_following(new, [old, other])
    assert new.call("INCR", "key") == 2
    wait_until(lambda: new.info()["write_acks"] == "quorum", "the voters to agree")


def test_errors_are_those_of_redis(start, start_replica):
    requests = ["ABORT", "ABORT NOW", "TIMEOUT", "TIMEOUT 0", "TIMEOUT x", "TIMEOUT 1 TIMEOUT 1", "TO a", "TO a b"]
    requests += ["FORCE", "FORCE FORCE", "FORCE TIMEOUT 5", f"TO {LOOPBACK} 1 FORCE", f"TO {LOOPBACK} 1", "TO a 70000"]
    commands = [("FAILOVER", *request.split()) for request in requests]

    def errors(**options):
        primary = start(**options)
        alone = primary.pipeline([("FAILOVER",), *commands])
        replica = start_replica(primary, **options)
        return alone, primary.pipeline(commands), replica.pipeline(commands)

    assert errors() == errors(binary=[ORACLE], repl_diskless_sync_delay=0)

"""The drills' plain clients, on real nodes: each count that must be 0 in a drill rises when it should."""

import pytest

from drills.plain import PlainClients
from nodes import wait_until


@pytest.fixture
def start_clients(cleanup):
    def start_on(**nodes):
        clients = PlainClients({name: node.address for name, node in nodes.items()}, print)
        clients.start()
        cleanup.callback(clients.stop)
        return clients

    return start_on


def wait_for_writes(clients, name):
    acknowledged = clients.writers[name].acknowledged
    enough = len(acknowledged) + 10
    wait_until(lambda: len(acknowledged) > enough, f"writes through {name}")


def judge(clients, primary):
    clients.stop()
    return clients.judge(primary.address)


@pytest.mark.parametrize(("reads", "broken"), [("fresh", []), ("local", ["fresh reads were stale"])])
def test_only_local_reads_behind_a_slow_link_are_stale(primary, link, distant_replica, start_clients, reads, broken):
    distant_replica.configure(replica_writes="forward", replica_reads=reads)
    clients = start_clients(primary=primary, replica=distant_replica)
    wait_for_writes(clients, "replica")
    link.down.close()
    wait_for_writes(clients, "primary")
    if reads == "local":
        wait_until(lambda: clients.counts["stale"], "a read behind the closed link")
    link.down.open()
    wait_for_writes(clients, "replica")
    figures = judge(clients, primary)
    assert figures.reads and figures.broken_promises(must_go_unnoticed=False) == broken


def test_writes_that_ran_twice_or_not_at_all_are_counted(primary, start_clients):
    clients = start_clients(primary=primary)
    wait_for_writes(clients, "primary")
    clients.stop()  # or a slow reader might miss a key that is deleted here
    repeated, *lost = clients.writers["primary"].acknowledged[:3]
    primary.call("INCR", repeated)
    primary.call("DEL", *lost)
    figures = judge(clients, primary)
    assert (figures.writes_run_twice, figures.writes_lost) == (1, 2)
    assert figures.broken_promises(False) == ["plain clients' writes were lost", "writes ran twice"]


def test_a_refused_write_must_not_have_run(primary, replica, start_clients):
    clients = start_clients(replica=replica)
    refused = clients.writers["replica"].refused
    wait_until(lambda: refused, "a READONLY")
    assert judge(clients, primary).broken_promises(must_go_unnoticed=True) == ["plain clients noticed a planned switch"]
    assert "writer of replica" in clients.unserved(60)
    primary.call("INCR", refused[0])
    assert judge(clients, primary).broken_promises(must_go_unnoticed=False) == ["refused writes ran"]


def test_closed_connections_are_counted(primary, start_clients):
    clients = start_clients(primary=primary)
    wait_until(lambda: not clients.unserved(60), "every connection to be served")
    killed = primary.call("CLIENT", "KILL", "TYPE", "normal") + primary.call("CLIENT", "KILL", "TYPE", "pubsub")
    wait_until(lambda: clients.counts["closed"] == killed == 4, "each client to notice")
    assert judge(clients, primary).broken_promises(must_go_unnoticed=True) == ["plain clients noticed a planned switch"]

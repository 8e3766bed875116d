"""What operators do to a group with voters: REPLICAOF, copying a directory, moving nodes and replacing them."""

import shutil

import pytest

from nodes import LOOPBACK, free_port, frozen, wait_for_write, wait_until, wait_until_following
from resp import error_code
from sentinels import GREETING, HELLO, crash_and_restart, greet, order


@pytest.fixture
def strangers(start_nodes):
    nodes = start_nodes()
    greet(*nodes)
    nodes[0].call("SET", "key", "theirs")
    return nodes


def move(node):
    """Gives a stopped node another port."""
    node.port = free_port()
    node.address = (LOOPBACK, node.port)
    node.command += ["--port", str(node.port)]


def relaunch(*nodes):
    for node in nodes:
        node.launch()
        node.wait_until_listening()


@pytest.mark.parametrize("has_group", [True, False], ids=["another group", "a node without one"])
def test_only_force_gives_data_up_for_a_strangers(voters, strangers, start, has_group):
    primary, node, _ = voters
    stranger = strangers[0] if has_group else start()
    stranger.call("SET", "key", "theirs")
    primary.call("SET", "key", "ours")
    node.catch_up(primary)
    term = stranger.info()["failover_term"]

    assert node.call("REPLICAOF", *stranger.address) == "OK"
    wait_until(lambda: "REPLICAOF host port FORCE" in node.log(), "the log to name the way")
    assert (node.call("GET", "key"), stranger.call("GET", "key")) == (b"ours", b"theirs")
    assert stranger.info()["failover_term"] == term

    assert node.call("REPLICAOF", *stranger.address, "FORCE") == "OK"
    wait_until_following(stranger, [node])
    assert node.call("GET", "key") == b"theirs" and node.info()["group_id"] == stranger.info()["group_id"]


def test_sentinel_cannot_send_a_voter_to_another_group(voters, strangers):
    voters[0].call("SET", "key", "ours")
    voters[1].catch_up(voters[0])
    assert order(voters[1], *strangers[0].address) == "OK"
    wait_until(lambda: "another group" in voters[1].log(), "it to say so")
    assert (voters[1].call("GET", "key"), strangers[0].call("GET", "key")) == (b"ours", b"theirs")


def test_no_one_is_refused_while_the_primary_works_and_safe_once_it_does_not(voters):
    primary, node, _ = voters
    group = primary.info()["group_id"]
    primary.call("SET", "key", 1)
    error = node.call("REPLICAOF", "NO", "ONE")
    assert error_code(error) == "ERR" and "FAILOVER" in error and "REPLICAOF NO ONE FORCE" in error
    primary.kill()
    wait_until(lambda: node.call("REPLICAOF", "NO", "ONE") == "OK", "the order to be taken")
    wait_for_write(node)
    assert (node.call("GET", "key"), node.info()["group_id"]) == (b"1", group)
    assert node.info()["write_acks"] != "async"


def test_no_one_force_leads_at_once_and_outlasts_the_old_group(voters):
    primary, node, other = voters
    assert node.call("REPLICAOF", "NO", "ONE", "FORCE") == "OK"
    assert (node.call("SET", "key", "alone"), node.info()["write_acks"]) == ("OK", "async")
    assert order(other, *node.address) == "OK"
    wait_until(lambda: "another group" in other.log(), "a member of the old group to be refused")
    assert node.call("GET", "key") == b"alone" and node.info()["group_id"] != primary.info()["group_id"]


def test_without_sentinel_a_transaction_only_detaches_a_replica(primary, replica):
    assert order(replica, "NO", "ONE") == "OK"
    assert [node.call("SET", "key", 1) for node in [replica, primary]] == ["OK", "OK"]


def test_a_connections_name_means_nothing(voters):
    assert voters[1].call("CLIENT", "SETNAME", "sentinel-0123abcd-cmd") == "OK"
    assert error_code(voters[1].call("REPLICAOF", "NO", "ONE")) == "ERR"


@pytest.mark.parametrize("change", [(LOOPBACK, 1), ("NO", "ONE", "FORCE")], ids=["follow", "leave"])
def test_write_before_a_change_of_role_is_not_answered(voters, change):
    primary, *replicas = voters
    with frozen(*replicas), primary.connect() as connection:
        assert connection.pipeline([("MULTI",), ("SET", "key", 1), ("REPLICAOF", *change)])[-1] == "QUEUED"
        connection.send("EXEC")
        assert connection.read_until_closed() == b""


@pytest.mark.parametrize("message", ["hello", GREETING + ",9", GREETING.partition(",")[2], "a,b,c,d,e,f,g,h"])
def test_only_a_real_hello_starts_the_guarantee(start_nodes, message):
    primary, *replicas = nodes = start_nodes()
    listener = replicas[0].subscribe(HELLO)
    primary.call("PUBLISH", HELLO, message)
    assert listener.read()[-1] == message.encode(), "it is replicated as any other message"
    for node in nodes:
        node.call("PUBLISH", HELLO, message)
        node.stop()
        assert not list(node.directory.glob("*.state"))


@pytest.mark.parametrize("scope", ["WRITE", "ALL"])
def test_hello_waits_for_no_pause(primary, scope):
    sentinel = primary.connect()
    assert primary.call("CLIENT", "PAUSE", 600_000, scope) == "OK"
    assert sentinel.call("PUBLISH", HELLO, GREETING) == 0


@pytest.mark.parametrize("original", [0, 1], ids=["of the primary", "of a replica"])
def test_copy_of_a_directory_joins_with_a_new_id(voters, start_replica, tmp_path, original):
    ids = [node.info()["node_id"] for node in voters]
    shutil.copytree(voters[original].directory, tmp_path, dirs_exist_ok=True)
    copy = start_replica(voters[0], dir=tmp_path, replica_priority=50)
    assert copy.info()["node_id"] not in ids and not copy.info()["is_voter"]
    assert [node.info()["node_id"] for node in voters] == ids


@pytest.mark.parametrize("moved", [[0], [0, 1], [1, 2]], ids=str)
def test_group_finds_together_at_new_addresses(voters, moved):
    primary, *replicas = voters
    primary.call("SET", "key", 1)
    for node in voters:
        node.call("CONFIG", "SET", "save", "3600 1")
    for node in voters:
        node.stop()
    for index in moved:
        move(voters[index])
    relaunch(*voters)
    wait_until_following(primary, replicas)
    wait_for_write(primary)  # a replica's link is up before it has saved the term, and counts
    assert primary.call("INCR", "key") == 2
    addresses = {f"{LOOPBACK}:{node.port}" for node in voters}
    wait_until(lambda: set(primary.info()["voters"].split()) == addresses, "the old addresses to go")


def test_primary_that_has_lost_its_disk_and_its_address_recovers_on_replicaof(voters, start):
    old, *replicas = voters
    group = old.info()["group_id"]
    old.call("SET", "key", 1)
    old.kill()
    new = start()
    for node in replicas:
        assert node.call("REPLICAOF", *new.address) == "OK"
    wait_until(lambda: new.call("GET", "key") == b"1", "the data to be back")
    wait_for_write(new)
    assert new.info()["group_id"] == group


def test_replicas_are_replaced_in_turn_as_soon_as_each_is_ready(voters, start):
    primary, *replicas = voters
    for old in replicas:
        old.kill()
        new = start(replicaof=primary.address, http_port=free_port())
        wait_until(lambda node=new: node.fetch("/readyz").status == 200, "the new node to be ready")
        assert new.info()["is_voter"] and f":{old.port}" not in primary.info()["voters"]
    assert primary.call("SET", "key", 1) == "OK"
    primary.kill()
    wait_until(lambda: new.info()["master_link_status"] == "down", "the link to end")
    assert new.fetch("/readyz").status == 200


def test_names_serve_as_addresses(start):
    def start_named(**options):
        return start(replica_announce_ip="localhost", **options)

    old = start_named()
    new, other = [start_named(replicaof=("localhost", old.port)) for _ in range(2)]
    greet(old, new, other)
    assert set(old.info()["voters"].split()) == {f"localhost:{node.port}" for node in [old, new, other]}
    assert old.call("FAILOVER", "TO", *new.address) == "OK"
    wait_until_following(new, [old, other])
    assert other.info()["master_host"] == "localhost"


def test_every_output_names_the_missing_voters(start, start_replica):
    primary = start(http_port=free_port())
    replicas = [start_replica(primary), start_replica(primary)]
    greet(primary, *replicas)
    missing = [f"{LOOPBACK}:{node.port}" for node in replicas]

    def assert_says_why(command, code, status):
        wait_until(lambda: primary.info()["write_acks"] == "no-quorum", "the node to give up waiting")
        error, ready = primary.call(*command), primary.fetch("/readyz")
        assert (error_code(error), ready.status) == (code, status)
        for text in [error, ready.text, primary.log().rpartition("is starting")[2]]:
            assert all(part in text for part in [*missing, "write-acks off"])
        assert primary.info()["missing_voters"].split() == missing
        assert primary.metrics()["lapse_lacks_quorum"] == 1

    for node in replicas:
        node.kill()
    assert_says_why(["SET", "key", 1], "NOREPLICAS", 200)
    crash_and_restart(primary)
    assert_says_why(["GET", "key"], "LOADING", 503)
    primary.configure(write_acks="off")
    wait_for_write(primary)
    assert (primary.fetch("/readyz").text, primary.info()["missing_voters"]) == ("ready\n", "")

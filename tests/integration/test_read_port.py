"""deploy/stack/haproxy.cfg in Debian's HAProxy, with the addresses of local nodes in place of those in the file."""

import contextlib
import re

import pytest

from nodes import LOOPBACK, ORACLE, ROOT, Node, free_port, wait_until
from resp import Connection, error_code

HAPROXY = ROOT / ".cache/haproxy/usr/sbin/haproxy"
BOUND_MS = 2000


@pytest.fixture
def start_haproxy(tmp_path, cleanup):
    """start_haproxy(*nodes) returns the address of the read port."""

    def start_in_front_of(*nodes):
        ports = [node.port for node in nodes] + [free_port() for _ in range(4 - len(nodes))]
        listeners = {"6379": free_port(), "6380": free_port(), "6381": free_port()}
        text = (ROOT / "deploy/stack/haproxy.cfg").read_text().replace("/opt/stack", str(ROOT / "deploy/stack"))
        text = re.sub(r"\$\{NET\}\.1(\d):6379", lambda node: f"{LOOPBACK}:{ports[int(node[1]) - 1]}", text)
        text = re.sub(r"bind :(\d+)", lambda port: f"bind {LOOPBACK}:{listeners[port[1]]}", text)
        text = text.replace("port 9480", f"port {free_port()}")  # for the checks of the single port, which is not used
        (tmp_path / "haproxy.cfg").write_text(text)
        haproxy = Node([HAPROXY, "-f", "haproxy.cfg"], tmp_path, listeners["6380"])
        haproxy.launch()
        cleanup.callback(haproxy.kill)
        return haproxy.address

    return start_in_front_of


def wait_until_reads_go_to(address, *nodes):
    def served_by():
        """HAProxy picks the node with the fewest connections, so several open ones reach all that it uses."""
        with contextlib.suppress(ConnectionError), contextlib.ExitStack() as stack:
            connections = [stack.enter_context(Connection(address)) for _ in range(8)]
            return {int(connection.call("CONFIG", "GET", "port")[1]) for connection in connections}

    wait_until(lambda: served_by() == {node.port for node in nodes}, "HAProxy to use exactly these nodes")


def read(address, key):
    with Connection(address) as connection:
        return connection.call("GET", key)


def test_a_stale_replica_is_dropped_until_it_has_caught_up(primary, replica, link, distant_replica, start_haproxy):
    distant_replica.configure(replica_max_staleness_ms=BOUND_MS)
    reads = start_haproxy(primary, replica, distant_replica)
    wait_until_reads_go_to(reads, replica, distant_replica)

    link.down.close()
    primary.call("SET", "key", "new")
    wait_until_reads_go_to(reads, replica)
    assert error_code(distant_replica.call("GET", "key")) == "MASTERDOWN"

    link.down.open()
    wait_until_reads_go_to(reads, replica, distant_replica)
    assert distant_replica.call("GET", "key") == b"new"


def test_the_primary_serves_reads_while_every_replica_is_stale(primary, link, distant_replica, start_haproxy):
    distant_replica.configure(replica_max_staleness_ms=BOUND_MS)
    reads = start_haproxy(primary, distant_replica)
    wait_until_reads_go_to(reads, distant_replica)

    link.down.close()
    primary.call("SET", "key", "new")
    wait_until_reads_go_to(reads, primary)
    assert read(reads, "key") == b"new"


def test_a_replica_within_its_bound_serves_reads_without_a_primary(primary, replica, start_haproxy):
    replica.configure(replica_max_staleness_ms=600_000)
    primary.call("SET", "key", "old")
    replica.catch_up(primary)
    primary.kill()
    wait_until(lambda: replica.info()["master_link_status"] == "down", "the replica to lose its primary")

    reads = start_haproxy(replica, primary)
    wait_until(lambda: replica.info()["staleness_ms"] > BOUND_MS, "HAProxy's checks to have had their time")
    wait_until_reads_go_to(reads, replica)
    assert read(reads, "key") == b"old"


def test_the_checks_suit_redis_too(start, start_replica, start_haproxy):
    primary = start(binary=[ORACLE], repl_diskless_sync_delay=0)
    replica = start_replica(primary, binary=[ORACLE])
    reads = start_haproxy(primary, replica)
    # HAProxy trusts a node until it has been checked.
    wait_until(lambda: int(re.match(r"calls=(\d+)", replica.info()["cmdstat_dbsize"])[1]) > 3, "a few checks")
    wait_until_reads_go_to(reads, replica)


def test_reads_are_local_although_the_node_reads_fresh(primary, replica, start_haproxy):
    replica.configure(replica_reads="fresh")
    key = "k" * 100_000  # fills HAProxy's buffer before the command that it adds
    primary.call("SET", key, "old")
    replica.catch_up(primary)
    primary.kill()
    reads = start_haproxy(replica, primary)
    wait_until(lambda: int(re.match(r"calls=(\d+)", replica.info()["cmdstat_dbsize"])[1]) > 3, "a few checks")
    assert read(reads, key) == b"old"

"""The two moves of docs/migrating.md, step by step, under a client that keeps writing."""

import redis

from data import contents
from nodes import LOOPBACK, run_lapsed, wait_until
from rdb import fill_with_every_encoding
from sentinels import NAME, Group, Writer


class Repointing:
    """An application that is given the new address once the old one refuses its writes."""

    def __init__(self, old, new):
        self.clients = [old.client(), new.client()]

    def set(self, key, value):
        try:
            self.clients[0].set(key, value)
        except redis.ReadOnlyError:
            self.clients = self.clients[-1:]
            raise

    def close(self):
        """The clients are closed with their nodes."""


def test_a_single_server(start_oracle, start_replica, tmp_path):
    old = start_oracle(requirepass="secret", repl_diskless_sync_delay=0)
    fill_with_every_encoding(old)
    before = contents(old)
    config = tmp_path / "lapse.conf"
    config.write_text("requirepass secret\nmasterauth secret\n")
    assert run_lapsed("--check-config", config).returncode == 0
    assert run_lapsed("--preflight", *old.address, config).returncode == 0

    new = start_replica(old, requirepass="secret", masterauth="secret")
    with Writer(Repointing(old, new)) as writer:
        assert new.call("LAPSE", "TAKEOVER") == "OK"
        writer.wait_for_more()
        old.stop()
        writer.wait_for_more()
    assert writer.count_lost(new) == 0
    assert before.items() <= contents(new).items()


def test_a_group_under_sentinel(start_oracle, start_replica, watch):
    old = start_oracle(repl_diskless_sync_delay=0)
    old_replica = start_oracle(replicaof=old.address)
    old_replica.wait_until_synced()
    group = watch(old, old_replica)
    with Writer(group.client()) as writer:
        new = start_replica(old)
        replicas = [start_replica(new) for _ in range(2)]
        writer.wait_for_more()
        assert "Sentinel" in new.call("LAPSE", "TAKEOVER")

        for sentinel in group.sentinels:
            assert sentinel.call("SENTINEL", "REMOVE", NAME) == "OK"
        assert new.call("LAPSE", "TAKEOVER") == "OK"
        for sentinel in group.sentinels:
            assert sentinel.call("SENTINEL", "MONITOR", NAME, LOOPBACK, new.port, 2) == "OK"
            options = ["down-after-milliseconds", 1000, "failover-timeout", 2000]
            assert sentinel.call("SENTINEL", "SET", NAME, *options) == "OK"
        old.call("CLIENT", "KILL", "TYPE", "normal")
        writer.wait_for_more()
        old.stop()
        old_replica.stop()

        group = Group([new, *replicas], group.sentinels)
        wait_until(lambda: new.info()["write_acks"] == "quorum", "the voters to agree")
        new.kill()
        successor = group.wait_for_primary(replicas)
        writer.wait_for_more()
    assert writer.count_lost(successor) == 0

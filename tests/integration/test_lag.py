"""Lag and staleness between real processes. tests/sim/lag_test.c and position_test.c have the finer cases."""

import runpy
import subprocess
import sys
import time

import pytest
import redis

from nodes import ROOT, frozen, wait_until
from resp import TIMEOUT_S, error_code

EXAMPLE = ROOT / "deploy/examples/read_your_writes.py"


def lag_ms(primary):
    name, value = primary.info("replication")["slave0"].split(",")[-1].split("=")
    assert name == "lag_ms"
    return int(value)


def now_ms():
    return 1000 * time.monotonic()


def test_frozen_replica_lags_by_the_age_of_the_first_write_that_it_missed(primary, replica):
    wait_until(lambda: lag_ms(primary) == 0)
    with frozen(replica):
        before_write = now_ms()
        primary.call("INCR", "counter")
        after_write = now_ms()
        wait_until(lambda: primary.call("INCR", "counter") and now_ms() > after_write + 3000)
        least, shown, most = now_ms() - after_write, lag_ms(primary), now_ms() - before_write
        assert least - 1 <= shown <= 1.01 * most
    wait_until(lambda: lag_ms(primary) == 0)


@pytest.mark.parametrize("busy", ["primary", "replica"])
def test_script_makes_the_replicas_below_it_stale(start, start_replica, busy):
    primary = start(busy_reply_threshold=1)
    replica = start_replica(primary, busy_reply_threshold=1)
    last = start_replica(replica, replica_max_staleness_ms=500)
    primary.call("SET", "key", "value")
    wait_until(lambda: last.call("GET", "key") == b"value")

    node = primary if busy == "primary" else replica
    node.connect().send("EVAL", "while true do end", 0)
    wait_until(lambda: last.info()["staleness_ms"] > 500)
    assert error_code(last.call("GET", "key")) == "MASTERDOWN"
    if node is replica:
        primary.call("SET", "other", "value")
        wait_until(lambda: lag_ms(primary) > 200)
    node.call("SCRIPT", "KILL")
    wait_until(lambda: last.call("GET", "key") == b"value")


def test_replica_that_wakes_past_its_bound_answers_no_read_from_before(primary, link, start_replica):
    replica = start_replica(link, replica_max_staleness_ms=300)
    with frozen(replica):
        link.down.close()
        primary.call("SET", "key", "new")
        wait_until(lambda: lag_ms(primary) > 400)
        replica.control.send("GET", "key")
    assert error_code(replica.control.read()) == "MASTERDOWN"


def test_example_runs_as_its_text_says(primary, replica):
    command = [sys.executable, EXAMPLE, str(primary.port), str(replica.port)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "b'hello'\n"


def test_example_reads_its_own_writes_until_a_failover_loses_one(primary, link, distant_replica, monkeypatch):
    example = runpy.run_path(str(EXAMPLE))
    write, read = example["write"], example["read"]
    old, new = primary.client(), distant_replica.client()
    with monkeypatch.context() as patch:
        patch.setitem(read.__globals__, "PATIENCE_MS", 1000 * TIMEOUT_S)  # or a stall sends a read to the primary
        for number in range(200):
            kept = write(old, "key", number)
            assert read(old, new, "key", kept) == b"%d" % number
    assert [node.info()["keyspace_hits"] for node in (distant_replica, primary)] == [200, 0]

    link.cut()
    lost = write(old, "key", "lost")
    assert read(old, new, "key", lost) == b"lost"

    distant_replica.call("REPLICAOF", "NO", "ONE")
    new.set("further", "x" * 1000)
    primary.call("REPLICAOF", *distant_replica.address)
    primary.catch_up(distant_replica)
    assert read(new, old, "key", kept) == b"199"
    with pytest.raises(redis.ResponseError, match="NOPOSITION"):
        read(new, old, "key", lost)


def test_among_many_replicas_lag_and_wait_still_work(primary, start):
    replicas = [start(replicaof=primary.address) for _ in range(17)]
    for replica in replicas:
        replica.wait_until_synced()

    def lags_ms():
        return [
            int(line.split("lag_ms=")[1]) for line in primary.info("replication").values() if "lag_ms=" in str(line)
        ]

    with frozen(replicas[0]):
        assert primary.pipeline([("SET", "key", 1), ("WAIT", 16, 0)]) == ["OK", 16]
        wait_until(lambda: max(lags_ms()) > 300, "the lag to grow")
    wait_until(lambda: lags_ms() == [0] * 17, "all to have acknowledged")

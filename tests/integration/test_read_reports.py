"""Replicas report the keys that they serve, so that eviction sees those reads."""

import time

import pytest

from data import count_present, fill, names
from nodes import wait_until

HOT = names("hot", 1000)
POLICIES = ["allkeys-lru", "allkeys-lfu", "allkeys-density"]


def received(node):
    return node.info()["read_reports_received"]


def start_chain(start, start_replica, **options):
    primary = start(**options)
    middle = start_replica(primary, **options)
    return primary, middle, start_replica(middle)


def write_cold(node, round_number):
    """Twenty rounds are about as much as 4 MB hold beside the hot keys."""
    fill(node, names(f"cold{round_number}", 400), value_bytes=400)


def read_hot_among_cold_writes(primary, reader, rounds):
    fill(primary, HOT, value_bytes=400)
    for round_number in range(rounds):
        reader.catch_up(primary)
        before = received(primary)
        reader.call("MGET", *HOT)
        wait_until(lambda before=before: received(primary) > before, "a report")
        write_cold(primary, round_number)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("depth", [1, 2])
def test_keys_read_only_on_a_replica_outlast_cold_writes(start, start_replica, policy, depth):
    chain = start_chain(start, start_replica, maxmemory="4mb", maxmemory_policy=policy)
    read_hot_among_cold_writes(chain[0], chain[depth], rounds=40)
    info = chain[0].info()
    assert info["evicted_keys"] > 5000
    assert info["keyspace_hits"] == 0
    assert count_present(chain[0], HOT) >= 950


@pytest.mark.parametrize("policy", POLICIES)
def test_a_promoted_replica_evicts_by_the_reads_that_it_passed_up(start, start_replica, policy):
    primary, middle, leaf = start_chain(start, start_replica, maxmemory="4mb", maxmemory_policy=policy)
    read_hot_among_cold_writes(primary, leaf, rounds=18)
    primary.kill()
    assert middle.call("REPLICAOF", "NO", "ONE") == "OK"
    for round_number in range(18, 25):
        write_cold(middle, round_number)
    assert middle.info()["evicted_keys"] > 1000
    assert count_present(middle, HOT) >= 950


def test_reports_stay_within_the_budget(start, start_replica):
    budget, reads = 50_000, 100 * len(HOT)
    began = time.monotonic()
    primary = start(maxmemory="4mb", maxmemory_policy="allkeys-lfu", repl_reads_budget=budget)
    replica = start_replica(primary)
    fill(primary, HOT)
    replica.catch_up(primary)
    replica.pipeline([("MGET", *HOT)] * 100)

    wait_until(lambda: received(primary) + replica.info()["read_reports_dropped"] == reads, "the last report")
    assert replica.info()["read_reports_sent"] == received(primary)
    assert 0 < received(primary) * (8 + len(HOT[0])) <= budget * (1.1 + time.monotonic() - began)

"""How often and how lately keys were used outlasts a full sync and a restart."""

import itertools
import random

import pytest

from nodes import wait_until

KEYS, HOT_KEYS = 6000, 600
POLICIES = {
    "lru": {"maxmemory_policy": "allkeys-lru"},
    "exact": {"maxmemory_policy": "allkeys-lru", "lru_exact": "yes"},
    "lfu": {"maxmemory_policy": "allkeys-lfu"},
    "density": {"maxmemory_policy": "allkeys-density"},
}


def fill(node):
    """The hot keys were read both most often and last."""
    dump = node.pipeline([("SET", "model", bytes(range(200))), ("DUMP", "model"), ("DEL", "model")])[1]
    for first in range(0, KEYS, HOT_KEYS):
        node.pipeline([("RESTORE", key, 0, dump, "IDLETIME", 30) for key in range(first, first + HOT_KEYS)])
        node.call("MGET", *range(HOT_KEYS))


def evict_to(node, share):
    limit = int(node.info()["used_memory_dataset"] * share)
    node.configure(maxmemory=limit)
    wait_until(lambda: node.info()["used_memory_dataset"] <= limit, "the node to evict")


def hot_keys_after_eviction(node):
    """Chance would keep a third."""
    evict_to(node, 1 / 3)
    return node.call("EXISTS", *range(HOT_KEYS))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(POLICIES, repeat=2)))
def test_promoted_replica_evicts_as_well_as_its_primary(start, start_replica, first, second):
    primary = start(**POLICIES[first])
    fill(primary)
    replica = start_replica(primary, **POLICIES[second])
    replica.call("REPLICAOF", "NO", "ONE")
    assert hot_keys_after_eviction(replica) >= hot_keys_after_eviction(primary) - HOT_KEYS // 20 > HOT_KEYS * 0.9


@pytest.mark.parametrize("policy", POLICIES)
def test_restarted_node_keeps_its_hot_keys(start, policy):
    node = start(**POLICIES[policy])
    fill(node)
    node.call("SAVE")
    node.restart()
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")
    assert hot_keys_after_eviction(node) > HOT_KEYS * 0.95


def test_exact_order_passes_down_a_chain(start, start_replica):
    primary, order = start(**POLICIES["exact"]), random.Random(1).sample(range(KEYS), KEYS)
    primary.pipeline([("SET", key, bytes(200)) for key in range(KEYS)])
    primary.call("MGET", *order)
    last = start_replica(start_replica(primary, **POLICIES["exact"]), **POLICIES["exact"])
    last.call("REPLICAOF", "NO", "ONE")
    for _ in range(2000):  # Eviction samples until the keys are sorted, and every turn takes a step of that.
        last.call("PING")
    evict_to(last, 1 / 2)
    kept = {int(key) for key in last.call("KEYS", "*")}
    assert kept == set(order[-len(kept) :])


def test_uses_under_lru_count_after_a_switch_to_lfu(start):
    node = start(maxmemory_policy="allkeys-lru", lfu_log_factor=0, lfu_decay_time=0)
    node.pipeline([("SET", "key", "value"), *[("GET", "key")] * 20])
    node.configure(maxmemory_policy="allkeys-lfu")
    assert node.call("OBJECT", "FREQ", "key") == 25

"""LAPSE MISSES: the share of reads that would miss with more or less memory."""

import random

import pytest

from nodes import free_port, wait_until

MB = 1 << 20
VALUE = "x" * 1000


def curve(node):
    """{the factor of the present size: the share that would miss}"""
    rows = node.call("LAPSE", "MISSES")
    return {round(size / rows[-1][0] * 4, 2): float(share) for size, share in rows}


def read_through(node, keys, *set_options):
    """Reads the keys, stores those that miss, and returns the share that did."""
    missed = 0
    for start in range(0, len(keys), 50):
        batch = keys[start : start + 50]
        found = node.pipeline([("TOUCH", key) for key in batch])
        absent = [key for key, is_held in zip(batch, found, strict=True) if not is_held]
        node.pipeline([("SET", key, VALUE, *set_options) for key in absent])
        missed += len(absent)
    return missed / len(keys)


def zipf(key_count, count):
    return random.Random(1).choices(range(key_count), [rank**-0.8 for rank in range(1, key_count + 1)], k=count)


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-density", "volatile-lfu"])
def test_it_predicts_caches_of_half_and_twice_the_size(start, policy):
    nodes = {factor: start(maxmemory=int(factor * MB), maxmemory_policy=policy) for factor in (0.5, 1, 2)}
    real = {factor: read_through(node, zipf(4000, 12_000), "EX", 3600) for factor, node in nodes.items()}
    assert real[0.5] > real[2] + 0.15
    predicted = curve(nodes[1])
    assert {factor: predicted[factor] for factor in real} == pytest.approx(real, abs=0.03)


def test_hot_keys_do_not_bias_a_small_sample(start):
    """Whether the two hot keys are sampled is chance, and each makes a third of the reads."""
    node = start(maxmemory="100mb", maxmemory_policy="allkeys-lru")
    for first in range(0, 20_000, 500):
        node.call("MSET", *(word for key in range(first, first + 500) for word in (key, "")))
    info = node.info()
    assert float(info["miss_curve_sampled_share"]) < 0.5
    assert 4000 < info["miss_curve_sampled_keys"] <= 7168
    for first in range(0, 3000, 100):
        node.call("MGET", *(word for key in range(first, first + 100) for word in (key, 0, "absent")))
    assert list(curve(node).values()) == pytest.approx([1 / 3] * 8, abs=0.001)


def test_the_sizes_follow_the_limit_or_else_the_data(start):
    node = start(maxmemory_policy="allkeys-lru")
    read_through(node, list(range(1000)) * 3)
    sizes = [size for size, _ in node.call("LAPSE", "MISSES")]
    assert sizes[3] == pytest.approx(node.info()["used_memory_dataset"], rel=0.05)
    assert curve(node)[0.5] > 0.9
    assert curve(node)[1] == curve(node)[4] == pytest.approx(1 / 3, abs=0.001)

    node.configure(maxmemory=8 * MB)
    assert [size / MB for size, _ in node.call("LAPSE", "MISSES")] == [2, 4, 6, 8, 12, 16, 24, 32]
    assert node.info()["miss_curve_reads"] == 0


@pytest.mark.parametrize("removal", ["delete", "flush", "expiry"])
def test_no_size_saves_a_key_that_was_removed(start, removal):
    node = start(maxmemory=MB, maxmemory_policy="allkeys-lru")
    keys = list(range(2000))
    read_through(node, keys)
    if removal == "expiry":
        node.pipeline([("SET", key, VALUE, "PX", 1) for key in keys])
        wait_until(lambda: not node.call("DBSIZE"), "the keys to expire")
    else:
        node.call(*(("DEL", *keys) if removal == "delete" else ("FLUSHALL",)))
    read_through(node, keys)
    assert curve(node)[4] == 1


def test_a_simulated_miss_stores_only_a_key_that_was_written(start):
    node = start(maxmemory=MB)
    node.pipeline([("SET", "written", 1), ("DEL", "written"), ("MGET", *["written", "never"] * 10)])
    assert curve(node)[1] == 11 / 20


def test_resetstat_forgets_the_reads_but_not_the_keys(start):
    node = start(maxmemory=MB, maxmemory_policy="allkeys-lru", http_port=free_port())
    read_through(node, list(range(1500)))
    node.call("CONFIG", "RESETSTAT")
    assert not any("predicted_miss_ratio" in name for name in node.metrics())
    read_through(node, list(range(1500)))
    assert curve(node)[2] == 0
    assert node.metrics()['lapse_predicted_miss_ratio{memory_factor="0.5"}'] > 0.9


def test_loaded_keys_count_as_held(start):
    node = start(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    read_through(node, list(range(3500)))
    node.call("SAVE")
    node.restart()
    wait_until(lambda: node.call("DBSIZE") == 3500, "the file to load")
    assert read_through(node, list(range(3500))) == 0
    assert curve(node)[1] == 0
    assert curve(node)[0.5] == pytest.approx(0.45, abs=0.07)


def test_reads_miss_until_the_refill_comes(start):
    node = start(maxmemory=MB)
    node.pipeline([("SET", "k", 1), ("DEL", "k"), ("MGET", "k", "k", "k"), ("SET", "k", 1), ("GET", "k")])
    assert curve(node)[1] == 3 / 4


@pytest.mark.parametrize(
    ("key_count", "conclusions"),
    [(1500, [b"More memory would help"]), (200, [b"More memory would not help", b"Half the memory would do"])],
)
def test_the_doctor_draws_conclusions_without_names(start, key_count, conclusions):
    node = start(maxmemory=MB, maxmemory_policy="allkeys-lru")
    read_through(node, [f"secret:{key}" for key in range(key_count)] * 3)
    wait_until(lambda: b"100% of the data has no TTL" in node.call("MEMORY", "DOCTOR"), "the patterns")
    text = node.call("MEMORY", "DOCTOR")
    assert all(each in text for each in conclusions), text
    assert b"secret" not in text


def test_reads_on_a_replica_count(start, start_replica):
    primary = start(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    replica = start_replica(primary)
    primary.pipeline([("SET", key, VALUE) for key in range(3000)])
    replica.catch_up(primary)
    replica.call("TOUCH", *range(4000))
    wait_until(lambda: primary.info()["miss_curve_reads"] == 4000, "the replica's reports")
    wait_until(lambda: curve(primary)[0.25] > 0.7, "the reports of the sampled keys")
    assert curve(primary)[2] == pytest.approx(0.25, abs=0.02)

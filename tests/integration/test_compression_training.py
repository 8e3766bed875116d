"""Training dictionaries, choosing what to compress, and the passes over old values."""

import json
import pickle
import random
import re

import pytest

from nodes import frozen, wait_until

WORDS = [random.Random(number).randbytes(4).hex() for number in range(200)]


def rows(count, shape):
    """Each shape has field names of its own."""
    chance = random.Random(shape)
    fields = [f"{shape}_{chance.randbytes(8).hex()}" for _ in range(20)]
    return [{field: chance.choice(WORDS) for field in fields} for _ in range(count)]


def documents(count=2000, shape="user"):
    return {f"{shape}:{i}": json.dumps(row).encode() for i, row in enumerate(rows(count, shape))}


def noise(count, prefix="noise"):
    chance = random.Random(prefix)
    return {f"{prefix}:{i}": b"\0" + chance.randbytes(700) for i in range(count)}


def put(node, values):
    assert set(node.pipeline(("SET", key, value) for key, value in values.items())) == {"OK"}


def expect_values(node, values):
    assert node.pipeline(("GET", key) for key in values) == list(values.values())


def await_figures(node, **wanted):
    wanted |= {"compression_training_running": 0}
    wait_until(lambda: wanted.items() <= node.info("compression").items(), wanted)
    return node.info("compression")


def put_compressed(node, values):
    put(node, values)
    return await_figures(node, compressed_values=node.call("DBSIZE"), compression_pass_running=0)


def let_ticks_pass(node):
    """Waits until background work has had many turns."""
    expired = node.info("stats")["expired_keys"]
    node.call("SET", "brief", "", "PX", 300)
    wait_until(lambda: node.info("stats")["expired_keys"] > expired, "a key to expire")


@pytest.fixture
def primary(start):
    return start(value_compression="yes")


def test_old_values_are_compressed_unnoticed_and_made_plain_again(start, start_replica):
    primary = start(notify_keyspace_events="KA")
    replica, values = start_replica(primary), documents()
    put(primary, values)
    plain_bytes = primary.info()["used_memory_dataset"]
    events, watcher = primary.subscribe("__keyspace*"), primary.connect()
    watcher.call("WATCH", *values)

    primary.configure(value_compression="yes")
    figures = await_figures(primary, compressed_values=len(values))
    assert figures["compressed_plain_bytes"] == sum(map(len, values.values()))
    assert primary.info()["used_memory_dataset"] - figures["compression_dictionary_bytes"] < plain_bytes / 3
    await_figures(replica, compressed_bytes=figures["compressed_bytes"], compression_attempts=0)
    expect_values(replica, values)

    primary.configure(value_compression="no")
    for node in primary, replica:
        await_figures(node, compressed_values=0, compression_dictionaries=0, compression_dictionary_bytes=0)
        expect_values(node, values)
    assert watcher.pipeline([("MULTI",), ("SET", "first", 1), ("EXEC",)])[-1] == ["OK"]
    assert events.read()[2] == b"__keyspace@0__:first"


def test_each_kind_gets_a_dictionary(primary):
    pickles = {f"row:{i}": pickle.dumps(row) for i, row in enumerate(rows(1000, "row"))}
    pages = {f"page:{i}": b"<html>" + 8 * text for i, text in enumerate(documents(100, "page").values())}
    values = documents(1000) | pickles | pages
    assert put_compressed(primary, values)["compression_dictionaries"] >= 3
    expect_values(primary, values)


def test_it_trains_again_when_the_gain_falls(start):
    primary = start()
    put(primary, documents(3000))  # first, so that the sample is full, and only the gain can call for another
    primary.configure(value_compression="yes")
    await_figures(primary, compressed_values=3000)
    changed = documents(3000, "order")

    def has_recovered():
        put(primary, changed)
        return primary.call("MEMORY", "USAGE", "order:7") < len(changed["order:7"]) / 3

    wait_until(has_recovered, "a dictionary for the new values")
    assert primary.call("MEMORY", "USAGE", "user:7") < len(changed["order:7"]) / 3
    expect_values(primary, documents(3000) | changed)


def test_it_stops_trying_values_that_do_not_shrink(primary):
    alike = {key: b"\0" + value for key, value in documents().items()}
    before = put_compressed(primary, alike)
    both = [each for pair in zip(noise(2000).items(), alike.items(), strict=True) for each in pair]
    put(primary, dict(both))
    after = primary.info("compression")
    assert 8 <= after["compression_misses"] - before["compression_misses"] < 60
    assert after["compressed_values"] == len(alike)


def test_noise_gets_no_dictionary(primary):
    put(primary, noise(2000))
    wait_until(lambda: primary.info()["compression_trainings"], "a training")
    await_figures(primary, compression_dictionaries=0, compression_attempts=0)


def test_turning_it_off_evicts_nothing(primary):
    values = documents(8000)
    put_compressed(primary, values)
    primary.configure(maxmemory="4mb", maxmemory_policy="allkeys-lru")
    passes = primary.info()["compression_passes"]
    primary.configure(value_compression="no")
    wait_until(lambda: primary.info()["compression_passes"] > passes, "a pass")
    figures = primary.info()
    assert 0 < figures["compressed_values"] < len(values) and figures["evicted_keys"] == 0
    assert figures["used_memory"] - figures["mem_not_counted_for_evict"] <= figures["maxmemory"]
    primary.configure(maxmemory=0)
    await_figures(primary, compressed_values=0, compression_dictionaries=0)
    expect_values(primary, values)


def test_a_full_node_that_may_not_evict_gains_room(start):
    node = start()
    put(node, documents(8000))
    node.configure(maxmemory=node.info()["used_memory_dataset"], value_compression="yes")
    await_figures(node, compressed_values=8000)
    put(node, documents(100, "more"))


def test_the_pass_waits_for_a_stalled_replica(primary, replica):
    pages = {f"page:{i}": 100 * text for i, text in enumerate(documents(200).values())}
    put_compressed(primary, pages)
    replica.catch_up(primary)
    with frozen(replica):
        primary.configure(value_compression="no")
        wait_until(lambda: primary.info()["compressed_values"] < len(pages), "the pass to begin")
        let_ticks_pass(primary)
        assert primary.info()["compressed_values"] > len(pages) / 2
    await_figures(replica, compressed_values=0)
    assert primary.info()["sync_full"] == 1


def test_flushall_drops_dictionaries_and_a_training_under_way(primary, replica):
    put_compressed(primary, documents())
    put(primary, {f"row:{i}": pickle.dumps(row) for i, row in enumerate(rows(500, "row"))})
    wait_until(lambda: primary.info()["compression_training_running"] or primary.info()["compression_trainings"] > 1)
    primary.call("FLUSHALL")
    replica.catch_up(primary)
    for node in primary, replica:
        figures = await_figures(node)
        assert figures["compression_dictionaries"] == figures["compression_dictionary_bytes"] == 0
    put_compressed(primary, documents())


def test_a_promoted_replica_carries_on(primary, start_replica):
    replica = start_replica(primary, value_compression="yes")
    put_compressed(primary, documents())
    replica.catch_up(primary)
    replica.call("REPLICAOF", "NO", "ONE")
    wait_until(lambda: replica.info()["compression_passes"], "it to take over")
    replica.call("SET", "new", documents(1)["user:0"])
    await_figures(replica, compressed_values=2001, compression_trainings=0)


def test_the_doctor_says_what_it_would_save(start):
    node = start()
    assert b"compression" not in node.call("MEMORY", "DOCTOR")
    put(node, documents(6000))
    node.call("SELECT", 1)
    put(node, noise(6000))
    assert b"Ask again" in node.pipeline([("MULTI",), ("MEMORY", "DOCTOR"), ("EXEC",)])[-1][0]
    promised_mb = float(re.search(rb"would save about ([\d.]+)M", node.call("MEMORY", "DOCTOR"))[1])
    assert node.info()["compression_dictionaries"] == 0

    node.configure(value_compression="yes")
    figures = await_figures(node, compressed_values=6000)
    assert promised_mb * 2**20 == pytest.approx(figures["compressed_plain_bytes"] - figures["compressed_bytes"], 0.15)
    assert b"compression" not in node.call("MEMORY", "DOCTOR")

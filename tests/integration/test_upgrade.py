"""This build and each earlier release, in one group and on each other's files. tests/releases names and builds them."""

import random
import subprocess

import pytest

from data import assert_same_data, contents, fill, names, writing
from nodes import LAPSED, ROOT, wait_until, wait_until_following
from resp import Error, pairs
from sentinels import NAME, Reconnecting, Writer, greet

MB = 1 << 20
RARELY = (3600, 1)
NO_HISTORY = 3
SCRIPT = "return redis.call('GET', KEYS[1])"

pytestmark = pytest.mark.slow  # they need a second build


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def old(request):
    built = subprocess.run([ROOT / "tests/releases", request.param], capture_output=True, text=True)
    if built.returncode == NO_HISTORY:
        pytest.skip(built.stderr.strip())
    assert built.returncode == 0, built.stderr
    return built.stdout.strip()


@pytest.fixture(params=["old to new", "new to old"])
def binaries(request, old):
    """The one that has the data, and the one that gets it."""
    return ([old], [LAPSED]) if request.param == "old to new" else ([LAPSED], [old])


def change_everything(node, prefix):
    """Makes every kind of record, and leaves each type both small and large."""
    members = names("member", 1000)
    commands = [("SELECT", 3), ("SET", "flushed", 1), ("FLUSHDB",), ("SET", prefix, 1), ("SWAPDB", 3, 4), ("SELECT", 0)]
    for size in [5, 1000]:
        key, some = f"{prefix}:{size}", members[:size]
        scored = [word for score, member in enumerate(some) for word in (score / 3, member)]
        commands += [
            *[("SET", key, "x" * size, "EX", 5000), ("APPEND", key, "+"), ("RENAME", key, f"{key}:string")],
            *[("RPUSH", f"{key}:list", *some), ("LPOP", f"{key}:list"), ("EXPIRE", f"{key}:list", 5000)],
            *[("SADD", f"{key}:set", *some), ("SREM", f"{key}:set", some[0]), ("PFADD", f"{key}:sketch", *some)],
            *[("HSET", f"{key}:hash", *scored), ("ZADD", f"{key}:zset", *scored), ("SET", key, 1), ("DEL", key)],
        ]
    commands += [("PUBLISH", "news", 1), ("SPUBLISH", "news", 1), ("SCRIPT", "FLUSH"), ("SCRIPT", "LOAD", SCRIPT)]
    assert [reply for reply in node.pipeline(commands) if isinstance(reply, Error)] == []


def relaunch(node, binary, *flags):
    """Stops the node, and starts the other binary on its port and its files."""
    node.stop()
    node.command = [str(word) for word in [*binary, *node.command[1:], *flags]]
    if "--io-threads-always-active" in node.command:  # which earlier releases do not know
        at = node.command.index("--io-threads-always-active")
        del node.command[at : at + 2]
    node.launch()
    node.wait_until_listening()
    node.control = Reconnecting(node)
    wait_until(lambda: not node.info()["loading"], "the node to load")


def syncs(node):
    return node.info()["sync_full"], node.info()["sync_partial_ok"]


def wait_until_all_vote(primary, nodes):
    wait_until_following(primary, [node for node in nodes if node is not primary])
    wait_until(lambda: primary.info()["write_acks"] == "quorum", "the voters to agree")
    wait_until(lambda: all(node.info()["is_voter"] for node in nodes), "all to know that they vote")


def test_an_earlier_release_has_no_higher_feature_level(start, old):
    last, this = start(binary=[old]), start()
    assert last.info().get("feature_level", 0) <= this.info()["feature_level"] > 0


@pytest.mark.parametrize("replaced_before_the_switch", [1, 2])
def test_group_changes_release_one_node_at_a_time(start, start_replica, watch, binaries, replaced_before_the_switch):
    before, after = binaries
    primary = start(binary=before, save=RARELY)
    heir, other = (start_replica(primary, binary=before, save=RARELY) for _ in range(2))
    nodes = [heir, other, primary]
    group = watch(primary, heir, other, down_after_ms=60_000)
    change_everything(primary, "first")
    first = contents(primary)

    def replace(node):
        relaunch(node, after, "--replicaof", *primary.address, "--replica-priority", 1 if node is heir else 100)
        wait_until_all_vote(primary, nodes)
        writer.wait_for_more()

    def sentinel_prefers_heir():
        seen = map(pairs, group.sentinels[0].call("SENTINEL", "REPLICAS", NAME))
        return any(each[b"slave-priority"] == b"1" for each in seen) and group.knows_all(group.sentinels[0])

    with Writer(group.client()) as writer:
        for node in nodes[:replaced_before_the_switch]:
            replace(node)
        wait_until(sentinel_prefers_heir, "the Sentinel to see the heir")
        group.switch()
        primary = group.wait_for_primary([heir])
        wait_until_all_vote(primary, nodes)
        writer.wait_for_more()
        for node in nodes[replaced_before_the_switch:]:
            replace(node)
    assert writer.count_lost(primary) == 0
    assert contents(primary).items() >= first.items()
    assert_same_data(*nodes)


def test_replica_of_the_other_release_takes_over_from_a_killed_primary(start, start_replica, watch, binaries):
    primary = start(binary=binaries[0])
    heir = start_replica(primary, binary=binaries[1], replica_priority=1)
    other = start_replica(primary, binary=binaries[0])
    group = watch(primary, heir, other)
    wait_until_all_vote(primary, group.nodes)
    with Writer(group.client()) as writer:
        primary.kill()
        wait_until_following(group.wait_for_primary([heir]), [other])
        writer.wait_for_more()
    assert writer.count_lost(heir) == 0
    assert_same_data(heir, other)


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru", "allkeys-density"])
def test_full_sync_under_writes_and_then_a_resume(start, start_replica, start_proxy, binaries, policy):
    primary, keys = start(binary=binaries[0], maxmemory="1gb", maxmemory_policy=policy), names("key", 2000)
    fill(primary, keys)
    change_everything(primary, "synced")
    link = start_proxy(primary)
    with writing(primary, keys) as replies:
        wait_until(lambda: replies)
        replica = start_replica(link, binary=binaries[1], maxmemory_policy=policy)
    change_everything(primary, "streamed")
    assert_same_data(primary, replica)

    link.cut()
    change_everything(primary, "resumed")
    link.heal()
    assert_same_data(primary, replica)
    assert syncs(primary) == (1, 1)
    assert replica.call("EVALSHA", primary.call("SCRIPT", "LOAD", SCRIPT), 1, "synced:5:string") == b"xxxxx+"


def test_chain_of_alternating_releases_passes_writes_down_and_reports_up(start, start_replica, binaries):
    primary = start(binary=binaries[0], active_expire="off", maxmemory="1gb", maxmemory_policy="allkeys-lru")
    change_everything(primary, "synced")
    middle = start_replica(primary, binary=binaries[1])
    last = start_replica(middle, binary=binaries[0])
    listener = last.subscribe("news")
    change_everything(primary, "streamed")
    assert listener.read()[2:] == [b"news", b"1"]

    primary.call("SET", "brief", 1, "PX", 1)
    last.catch_up(primary)
    wait_until(lambda: not last.call("GET", "brief") and primary.info()["expired_keys_reported"], "the dead key to go")
    wait_until(lambda: last.call("GET", "synced:5:string") and primary.info()["read_reports_received"], "read reports")
    assert_same_data(primary, middle, last)
    assert syncs(primary) == syncs(middle) == (1, 0)


def test_large_values_pass_both_ways(start, start_replica, binaries):
    primary, value = start(binary=binaries[0]), random.Random(1).randbytes(12 * MB)

    def write(key):
        commands = [("SET", key, value), ("APPEND", key, "+"), ("HSET", f"{key}:hash", "field", value[: 3 * MB])]
        commands += [("MULTI",), ("SET", f"{key}:first", value[:MB]), ("RPUSH", f"{key}:list", value[:MB]), ("EXEC",)]
        assert primary.pipeline(commands)[-1] == ["OK", 1]

    write("synced")
    middle = start_replica(primary, binary=binaries[1])
    last = start_replica(middle, binary=binaries[0])
    write("streamed")
    assert_same_data(primary, middle, last)
    assert syncs(primary) == syncs(middle) == (1, 0)


@pytest.mark.parametrize("files", [{"save": RARELY}, {"appendonly": "yes"}], ids=["snapshot", "log"])
def test_each_loads_the_files_of_the_other_and_adds_to_them(start, binaries, files):
    node = start(binary=binaries[0], maxmemory="1gb", maxmemory_policy="allkeys-lru", **files)
    for turn, binary in enumerate(reversed(binaries)):
        wait_until(lambda: not node.info()["aof_rewrite_in_progress"], "the log to begin")
        change_everything(node, f"turn {turn}")
        node.call("SET", f"large {turn}", random.Random(turn).randbytes(3 * MB))
        before = contents(node)
        relaunch(node, binary)
        assert contents(node) == before


def test_replica_resumes_from_the_file_of_the_other_release(start, start_replica, binaries):
    primary = start(binary=binaries[0])
    replica = start_replica(primary, binary=binaries[0], save=RARELY)
    change_everything(primary, "saved")
    replica.catch_up(primary)
    relaunch(replica, binaries[1])
    change_everything(primary, "resumed")
    assert_same_data(primary, replica)
    assert syncs(primary) == (1, 1)


def test_fresh_reads_work_over_older_voters_and_name_an_older_primary(start, start_replica, old):
    primary = start(replica_reads="fresh")
    replicas = [start_replica(primary, binary=[old]) for _ in range(2)]
    greet(primary, *replicas)
    assert primary.pipeline([("SET", "key", 1), ("SETNX", "key", 2), ("GET", "key")]) == ["OK", 0, b"1"]
    assert syncs(primary) == (2, 0)
    below = start_replica(replicas[0])
    below.configure(replica_reads="fresh")
    assert "older release" in below.call("GET", "key")


def test_a_primary_that_cannot_take_forwarded_writes_is_named_as_the_cause(start, start_replica, old):
    primary = start(binary=[old])
    replica = start_replica(primary, replica_writes="forward")
    if primary.call("CONFIG", "GET", "replica-writes"):
        assert replica.call("SET", "key", 1) == "OK"
    else:
        assert "older release" in replica.call("SET", "key", 1) and primary.call("DBSIZE") == 0


def test_nothing_is_compressed_until_an_older_replica_has_been_upgraded(start, start_replica, old):
    primary = start(value_compression="yes")
    replica = start_replica(primary, binary=[old])
    writes = [("SET", key, f'{{"name":"{key}","status":"awaiting shipment"}}' * 15) for key in names("key", 3000)]
    for _ in range(4):
        primary.pipeline(writes)
    assert_same_data(primary, replica)
    assert primary.info()["compressed_values"] == 0 and primary.info()["data_feature_level"] < 3

    relaunch(replica, [LAPSED])
    wait_until(lambda: primary.pipeline(writes) and primary.info()["compressed_values"] == len(writes), "a dictionary")
    assert_same_data(primary, replica)
    start(replicaof=primary.address, binary=[old])
    wait_until(lambda: "the data needs level 3. Upgrade the replica" in primary.log(), "a refusal")

"""Streams as queues: waiting, replicas, restarts, failovers and a full node. The differential tests compare replies."""

import random
import threading

import pytest
import redis

from data import assert_same_data, contents, now_ms, outlive
from nodes import wait_until
from resp import NULL_ARRAY, Error, Push, drain, error_code, pairs


def read(consumer, *options, after=">"):
    return ("XREADGROUP", "GROUP", "workers", consumer, *options, "STREAMS", "jobs", after)


def ids_in(reply):
    return [name for name, _ in reply[0][1]] if isinstance(reply, list) else []


def add_jobs(node, count, value="work"):
    node.call("XGROUP", "CREATE", "jobs", "workers", 0, "MKSTREAM")
    return node.pipeline(("XADD", "jobs", "*", "job", value) for _ in range(count))


def block(node, *command):
    blocked, connection = node.info("clients")["blocked_clients"], node.connect()
    connection.send(*command)
    wait_until(lambda: node.info("clients")["blocked_clients"] > blocked, "the client to block")
    return connection


def test_ids_come_from_the_clock_and_never_go_back(primary):
    before_ms = now_ms(primary)
    ids = [tuple(map(int, name.split(b"-"))) for name in add_jobs(primary, 1000)]
    assert ids == sorted(set(ids))
    assert before_ms <= ids[0][0] <= ids[-1][0] <= now_ms(primary)
    ahead_ms = before_ms + 10**9
    primary.call("XSETID", "jobs", f"{ahead_ms}-{2**64 - 1}")
    assert primary.call("XADD", "jobs", "*", "job", "late") == b"%d-0" % (ahead_ms + 1)


def test_an_entry_wakes_one_consumer_of_a_group_and_every_reader(primary, replica):
    add_jobs(primary, 0)
    replica.catch_up(primary)
    consumers = [block(primary, *read(name, "BLOCK", 0)) for name in ["first", "second"]]
    readers = [block(node, "XREAD", "BLOCK", 0, "STREAMS", "other", "jobs", "$", "$") for node in [primary, replica]]
    [job] = add_jobs(primary, 1)
    assert [ids_in(each.read()) for each in [consumers[0], *readers]] == [[job]] * 3
    assert primary.info("clients")["blocked_clients"] == 1
    assert add_jobs(primary, 1) == ids_in(consumers[1].read())
    assert primary.call(*read("first", "BLOCK", 1)) == NULL_ARRAY
    assert_same_data(primary, replica)


def test_an_entry_costs_no_records_for_the_consumers_that_go_on_waiting(primary, replica):
    def bytes_for_a_job():
        before = primary.info("replication")["master_repl_offset"]
        add_jobs(primary, 1)
        return primary.info("replication")["master_repl_offset"] - before

    add_jobs(primary, 0)
    block(primary, *read("alone", "BLOCK", 0))
    alone_bytes = bytes_for_a_job()
    for number in range(30):
        block(primary, *read(number, "BLOCK", 0))
    assert bytes_for_a_job() < 2 * alone_bytes


@pytest.mark.parametrize(
    ("loss", "code"),
    [
        ("DEL jobs", "NOGROUP"),
        ("PEXPIRE jobs 1", "NOGROUP"),
        ("RENAME jobs other", "NOGROUP"),
        ("FLUSHALL", "NOGROUP"),
        ("SWAPDB 0 1", "NOGROUP"),
        ("XGROUP DESTROY jobs workers", "NOGROUP"),
        ("SET jobs text", "WRONGTYPE"),
    ],
)
@pytest.mark.usefixtures("either_7_4")
def test_a_waiting_consumer_learns_that_its_group_is_gone(either, loss, code):
    add_jobs(either, 0)
    consumer = block(either, *read("only", "BLOCK", 0))
    reader = block(either, "XREAD", "BLOCK", 0, "STREAMS", "jobs", "$")
    either.call(*loss.split())
    assert error_code(consumer.read()) == code
    either.call("DEL", "jobs")
    assert add_jobs(either, 1) == ids_in(reader.read())


def test_a_reader_is_answered_although_its_timeout_has_gone_out_of_range(primary):
    reader = block(primary, "XREAD", "BLOCK", 2**63 - 1 - now_ms(primary) - 2000, "STREAMS", "jobs", "$")
    outlive(2000)
    add_jobs(primary, 1)
    assert reader.read() == "ERR timeout is out of range"


def test_only_a_change_to_the_entries_fails_a_watch_or_invalidates(either):
    [job] = add_jobs(either, 1)
    client = either.connect(3)
    client.call("CLIENT", "TRACKING", "ON")

    def disturbs(*commands):
        client.pipeline([("XLEN", "jobs"), ("WATCH", "jobs")])
        either.pipeline(commands)
        is_invalidated = any(isinstance(each, Push) for each in drain(client))
        assert (client.pipeline([("MULTI",), ("EXEC",)])[1] != []) == is_invalidated
        return is_invalidated

    assert not disturbs(read("new"), ("XACK", "jobs", "workers", job), ("XGROUP", "CREATE", "jobs", "more", 0))
    assert not disturbs(("XTRIM", "jobs", "MAXLEN", 5), ("XDEL", "jobs", "1-1"))
    assert disturbs(("XDEL", "jobs", job))
    assert disturbs(("XADD", "jobs", "*", "job", "more"))


def test_rights_go_by_the_real_keys_whatever_a_consumer_is_called(primary):
    primary.call("ACL", "SETUSER", "app", "+@stream", "~jobs", "~>")
    assert primary.call("ACL", "DRYRUN", "app", *read("streams")) == "OK"
    request = ("XREADGROUP", "GROUP", "streams", "jobs", "NOACK", "STREAMS", "secret", ">")
    assert b"'secret' key" in primary.call("ACL", "DRYRUN", "app", *request)


def test_a_name_over_the_limit_is_refused_and_one_within_it_is_replicated(primary, replica):
    add_jobs(primary, 1)
    assert "at most 4096 bytes" in primary.call(*read("n" * 4097))
    assert "at most 4096 bytes" in primary.call("XGROUP", "CREATE", "jobs", "n" * 4097, 0)
    assert ids_in(primary.call(*read("n" * 4096)))
    assert_same_data(primary, replica)


LONG_GROUP, LONG_CONSUMERS = "g" * 4096, ["c" * 4095 + end for end in "12"]


def test_long_names_do_not_swell_the_records_of_many_pending_entries(start, start_replica):
    def bytes_for(*commands):
        before = primary.info("replication")["master_repl_offset"]
        assert not any(isinstance(reply, Error) for reply in primary.pipeline(commands))
        return primary.info("replication")["master_repl_offset"] - before

    primary = start(appendonly="yes")
    replica = start_replica(primary)
    jobs, (first, second) = add_jobs(primary, 2000), LONG_CONSUMERS
    primary.call("XGROUP", "CREATE", "jobs", LONG_GROUP, 0)
    primary.call("XREADGROUP", "GROUP", LONG_GROUP, first, "COUNT", 10, "STREAMS", "jobs", ">")
    assert primary.info()["data_feature_level"] == 2
    primary.pipeline(("XGROUP", "CREATECONSUMER", "jobs", LONG_GROUP, number) for number in range(600))
    for command in [
        ("XREADGROUP", "GROUP", LONG_GROUP, first, "STREAMS", "jobs", ">"),
        ("XCLAIM", "jobs", LONG_GROUP, second, 0, *jobs[::2]),
        ("COPY", "jobs", "copy"),
        ("RESTORE", "restored", 0, primary.call("DUMP", "jobs")),
        ("XACK", "jobs", LONG_GROUP, *jobs[:1500]),
    ]:
        assert bytes_for(command) < 2 << 20, command[0]
    counts = primary.call("XPENDING", "jobs", LONG_GROUP)[3]
    assert counts == [[name.encode(), b"250"] for name in LONG_CONSUMERS]
    assert_same_data(primary, replica)
    expected = contents(primary)
    primary.restart()
    wait_until(lambda: primary.info("persistence")["loading"] == 0, "the data to load")
    assert contents(primary) == expected


def test_a_small_stream_with_long_names_is_undone_and_synced_in_pieces(start, start_replica):
    primary, (first, second) = start(script_max_memory="4mb"), LONG_CONSUMERS
    jobs = add_jobs(primary, 500)
    primary.call("XGROUP", "CREATE", "jobs", LONG_GROUP, 0)
    primary.call("XREADGROUP", "GROUP", LONG_GROUP, first, "STREAMS", "jobs", ">")
    expected = contents(primary)
    script = """
        redis.call('XCLAIM', 'jobs', ARGV[1], ARGV[2], 0, ARGV[3])
        redis.call('XGROUP', 'DESTROY', 'jobs', ARGV[1])
        string.rep('x', 2^30)"""
    assert error_code(primary.call("EVAL", script, 0, LONG_GROUP, second, jobs[7])) == "OOM"
    assert contents(primary) == expected
    assert_same_data(primary, start_replica(primary))


def test_an_exact_trim_passes_a_node_whose_deleted_entry_is_beyond_the_next_node(start):
    node = start(stream_node_max_entries=2)
    node.pipeline([("XADD", "jobs", 1, "a", 1), ("XADD", "jobs", 9, "a", 1), ("XADD", "jobs", 10, "a", 1)])
    node.pipeline([("XGROUP", "CREATE", "jobs", "workers", 0), read("first", "COUNT", 1), read("first", "NOACK")])
    assert node.call("XTRIM", "jobs", "MAXLEN", 0, "ACKED") == 2
    assert node.call("XSETID", "jobs", 1) == "OK"
    node.pipeline(("XADD", "jobs", number, "a", 1) for number in [2, 3, 4, 5])
    assert node.call("XTRIM", "jobs", "MINID", 5) == 4
    assert [name for name, _ in node.call("XRANGE", "jobs", "-", "+")] == [b"5-0"]


def test_trims_with_acked_remove_the_oldest_entries_that_no_group_needs(start):
    def needless():
        entries = [name for name, _ in node.call("XRANGE", "jobs", "-", "+")]
        unread, pending = set(), set()
        for group in map(pairs, node.call("XINFO", "GROUPS", "jobs")):
            unread |= {name for name, _ in node.call("XRANGE", "jobs", b"(" + group[b"last-delivered-id"], "+")}
            pending |= {row[0] for row in node.call("XPENDING", "jobs", group[b"name"], "-", "+", 1000)}
        return entries, [name for name in entries if name not in unread | pending]

    node, chance = start(stream_node_max_entries=3, script_max_memory="1mb"), random.Random(1)
    undone = (
        "redis.call('XDEL', 'jobs', ARGV[1]) redis.call('XTRIM', 'jobs', 'MAXLEN', 0, 'ACKED') string.rep('x', 2^30)"
    )
    entries = add_jobs(node, 5)
    for _ in range(600):
        group, consumer, some = (
            chance.choice(["workers", "others"]),
            chance.randrange(3),
            chance.choices([*entries, 1], k=3),
        )
        common = [("XADD", "jobs", "*", "a", 1), ("XACK", "jobs", group, *some)]
        common += [("XREADGROUP", "GROUP", group, consumer, "COUNT", 2, "STREAMS", "jobs", ">")]
        rare = [("XGROUP", "DESTROY", "jobs", "others"), ("XGROUP", "CREATE", "jobs", "others", 0)]
        rare += [("XGROUP", "DELCONSUMER", "jobs", group, consumer), ("XGROUP", "SETID", "jobs", group, some[0])]
        node.pipeline([common[0], *chance.choices([*common * 6, *rare, *[("EVAL", undone, 0, some[0])] * 3], k=3)])
        entries, removable = needless()
        kept = chance.choice([0, max(len(entries) - 1, 0), len(entries)])
        removed = removable[: len(entries) - kept]
        assert node.call("XTRIM", "jobs", "MAXLEN", kept, "ACKED") == len(removed)
        entries = [name for name in entries if name not in removed]
        assert [name for name, _ in node.call("XRANGE", "jobs", "-", "+")] == entries


def test_an_entry_of_many_fields_or_a_large_one_reads_back(primary, replica):
    entries = [[b"%d" % (number - 300) for number in range(2 * count)] for count in [256, 257]] + [[b"f", b"v" * 2**21]]
    ids = primary.pipeline(("XADD", "jobs", "*", *words) for words in entries)
    assert primary.call("XRANGE", "jobs", "-", "+") == [list(each) for each in zip(ids, entries, strict=True)]
    assert_same_data(primary, replica)


@pytest.mark.parametrize("options", [{"save": "3600 1"}, {"appendonly": "yes"}], ids=["snapshot", "log"])
def test_a_restart_keeps_groups_and_pending_entries(start, options):
    node = start(**options)
    jobs = add_jobs(node, 3000, "w" * 100)
    node.pipeline([read("first", "COUNT", 1000), read("second", "COUNT", 1000), read("second", "COUNT", 5, after=0)])
    node.pipeline([("XACK", "jobs", "workers", *jobs[500:1500:2]), ("XDEL", "jobs", *jobs[::7])])
    node.pipeline([("XTRIM", "jobs", "MINID", jobs[250]), ("XGROUP", "CREATE", "empty", "idle", "$", "MKSTREAM")])
    expected = contents(node)
    node.restart()
    wait_until(lambda: node.info("persistence")["loading"] == 0, "the data to load")
    assert contents(node) == expected


def test_a_stopped_script_leaves_the_queue_as_it_was(start_nodes):
    primary, replica = start_nodes(replicas=1, script_max_memory="4mb")
    jobs = add_jobs(primary, 500)
    primary.call(*read("first", "COUNT", 200))
    expected = contents(primary)
    script = """
        redis.call('XACKDEL', 'jobs', 'workers', 'IDS', 1, ARGV[1])
        redis.call('XAUTOCLAIM', 'jobs', 'workers', 'second', 0, 0)
        redis.call('XREADGROUP', 'GROUP', 'workers', 'third', 'STREAMS', 'jobs', '>')
        redis.call('XTRIM', 'jobs', 'MAXLEN', 150)
        redis.call('XGROUP', 'DESTROY', 'jobs', 'workers')
        while true do redis.call('XADD', 'jobs', '*', 'job', ('w'):rep(1000)) end"""
    assert error_code(primary.call("EVAL", script, 0, jobs[3])) == "OOM"
    assert contents(primary) == expected
    assert_same_data(primary, replica)


def fill_to_the_limit(node, value):
    jobs = []
    while not any(isinstance(reply, Error) for reply in jobs[-1:]):
        jobs += add_jobs(node, 2000, value)
    assert error_code(jobs[-1]) == "OOM"
    return [job for job in jobs if not isinstance(job, Error)]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_full_node_can_be_drained(start, in_transaction):
    node = start(maxmemory="2mb")
    jobs, done = fill_to_the_limit(node, "w" * 200), []

    def run(*commands):
        return node.pipeline([("MULTI",), *commands, ("EXEC",)])[-1] if in_transaction else node.pipeline(commands)

    while batch := ids_in(run(read(f"worker {len(done)}", "COUNT", 500))[0]):
        claiming = ("XCLAIM", "jobs", "workers", "other", 0, batch[0], "JUSTID")
        finishing = run(claiming, ("XACK", "jobs", "workers", *batch), ("XDEL", "jobs", *batch[1:], "0-1"))
        assert finishing == [batch[:1], len(batch), len(batch) - 1]
        done += batch
    assert done == jobs
    assert run(("XTRIM", "jobs", "MAXLEN", 0))[0] > 0
    assert not isinstance(add_jobs(node, 1)[0], Error)


def test_pending_entries_exceed_the_limit_by_at_most_half_of_the_allowance(start):
    limit_bytes, allowance_bytes = 2 << 20, 16 << 20
    node = start(maxmemory=limit_bytes, buffer_allowance=allowance_bytes)
    groups = [f"group {number}" for number in range(20)]
    node.pipeline(("XGROUP", "CREATE", "jobs", group, 0, "MKSTREAM") for group in groups)
    jobs = fill_to_the_limit(node, "w" * 200)
    reads = [("XREADGROUP", "GROUP", group, "only", "STREAMS", "jobs", ">") for group in groups]
    for each in [("CLIENT", "REPLY", "OFF"), *reads[:-1]]:
        node.control.send(*each)
    assert node.call("CLIENT", "REPLY", "ON") == "OK"
    assert "Acknowledge some first" in node.call(*reads[-1])
    assert node.call("MEMORY", "USAGE", "jobs") < limit_bytes + allowance_bytes // 2 + 10_000
    assert node.call("XACK", "jobs", groups[0], *jobs) == len(jobs)
    assert ids_in(node.call("XREADGROUP", "GROUP", groups[-1], "only", "COUNT", 2, "STREAMS", "jobs", ">")) == jobs[:2]


def test_a_queue_can_be_drained_after_the_limit_was_lowered_far_below_it(start):
    node = start(buffer_allowance="16mb")
    jobs = add_jobs(node, 100, "w" * 100_000)
    node.call("CONFIG", "SET", "maxmemory", "1mb")
    assert ids_in(node.call(*read("first", "COUNT", 2))) == jobs[:2]


def test_a_failover_delivers_no_acknowledged_entry_again_and_loses_no_pending_one(start_nodes, watch):
    primary, *replicas = start_nodes()
    jobs = set(add_jobs(primary, 3000))
    group = watch(primary, *replicas)
    client, delivered, tried, acknowledged = group.client(), [], set(), set()
    is_halfway, may_finish = threading.Event(), threading.Event()

    def consume():
        """It acknowledges every other entry, and goes on through the crash."""
        while len(delivered) < 2000 or not may_finish.is_set():
            try:
                reply = client.xreadgroup("workers", "first", {"jobs": ">"}, count=2, block=50)
                batch = ids_in(list(reply) or None)
                delivered.extend(batch)
                tried.update(batch[:1])
                if batch:
                    client.xack("jobs", "workers", batch[0])
                    acknowledged.add(batch[0])
            except (redis.RedisError, OSError):
                if may_finish.wait(0.01):
                    return
            if len(delivered) >= 500:
                is_halfway.set()

    thread = threading.Thread(target=consume, daemon=True)
    thread.start()
    try:
        assert is_halfway.wait(60)
        primary.kill()
        promoted = group.wait_for_primary(replicas)
        wait_until(lambda: len(delivered) >= 2000, "the consumer to go on")
    finally:
        may_finish.set()
    thread.join()

    pending = {name for name, *_ in promoted.call("XPENDING", "jobs", "workers", "-", "+", len(jobs))}
    unread = set(ids_in(promoted.call(*read("second"))))
    assert len(set(delivered)) == len(delivered)
    assert not acknowledged & (pending | unread)
    assert not set(delivered) & unread
    assert jobs - tried <= pending | unread
    assert pairs(promoted.call("XINFO", "GROUPS", "jobs")[0])[b"entries-read"] == len(jobs)


def test_approximate_trims_with_a_rule_keep_enough_and_obey_their_limit(primary):
    jobs = add_jobs(primary, 1000)
    primary.call(*read("first", "COUNT", 600))
    primary.call("XACK", "jobs", "workers", *jobs[:50], *jobs[51:500])
    assert primary.call("XTRIM", "jobs", "MAXLEN", "~", 0, "LIMIT", 70, "ACKED") == 70
    assert primary.call("XTRIM", "jobs", "MAXLEN", "~", 0, "ACKED") == 499 - 70
    assert [name for name, _ in primary.call("XRANGE", "jobs", "-", "+")] == [jobs[50], *jobs[500:]]
    assert 0 < primary.call("XTRIM", "jobs", "MAXLEN", "~", 250, "DELREF") <= 501 - 250
    assert primary.call("XPENDING", "jobs", "workers")[0] == 0


def test_a_reader_on_a_replica_gets_the_entries_that_a_full_sync_brings(start, start_replica):
    old, new = start(), start()
    replica = start_replica(old)
    reader = block(replica, "XREAD", "BLOCK", 0, "STREAMS", "jobs", "$")
    jobs = add_jobs(new, 2)
    replica.call("REPLICAOF", *new.address)
    assert ids_in(reader.read()) == jobs

"""`default-ttl` and `max-ttl`."""

import shutil

import pytest

from data import assert_same_data, fill, names
from nodes import ROOT, wait_until
from rdb import start_source
from resp import drain, error_code
from sentinels import crash_and_restart

DAY = 86400


def run(node, *lines):
    return node.pipeline(line.split() for line in lines)


def ttls(node, *keys):
    """In whole thousands of seconds, so that a slow machine changes nothing."""
    return [ttl if ttl < 0 else round(ttl, -3) for ttl in node.pipeline(("TTL", key) for key in keys)]


def wait_until_loaded(node):
    wait_until(lambda: not node.info("persistence")["loading"], "the node to load")


def test_the_first_rule_of_each_kind_counts_from_the_next_write(primary, replica):
    run(primary, "SET a:old 1", "SET a:read 1")
    primary.configure(default_ttl="a:x* 1000 a:* 2000 c:* 9000", max_ttl="c:* 5000 m:* 6000 m:* 1000")
    run(primary, "SET a:x 1", "HSET a:h f v", "SET a:own 1 EX 7000", "SET b 1", "GET a:read", "SET a:read 2 NX")
    assert ttls(primary, "a:x", "a:h", "a:own", "b", "a:old", "a:read") == [1000, 2000, 7000, -1, -1, -1]
    run(primary, "INCR a:old", "XADD c:s * f v", "SET m:long 1 EX 9000", "SET m:short 1 EX 2000", "SADD m:none x")
    assert ttls(primary, "a:old", "c:s", "m:long", "m:short", "m:none") == [2000, 5000, 6000, 2000, 6000]
    run(
        primary,
        "PERSIST m:short",
        "EXPIRE m:none 99000",
        "COPY b a:copy",
        "SORT m:none ALPHA STORE a:l",
        "RENAME b a:b",
    )
    assert ttls(primary, "m:short", "m:none", "a:copy", "a:l", "a:b") == [6000, 6000, 2000, 2000, 2000]
    assert_same_data(primary, replica)
    primary.configure(default_ttl="", max_ttl="")
    assert run(primary, "SET a:x 1", "TTL a:x") == ["OK", -1]


def test_rules_wait_for_the_end_of_a_script_or_transaction(start):
    node = start(default_ttl="* 2000", notify_keyspace_events="KA")
    subscriber = node.subscribe("__keyspace@0__:s")
    assert node.call("EVAL", "redis.call('INCR', 's') return redis.call('TTL', 's')", 0) == -1
    assert [each[-1] for each in drain(subscriber)] == [b"incrby", b"expire"]
    assert run(node, "MULTI", "INCR t", "TTL t", "SWAPDB 0 1", "EXEC", "SELECT 1")[-2] == [1, -1, "OK"]
    assert ttls(node, "s", "t") == [2000, 2000]


def test_a_blocked_command_is_covered(start):
    node = start(default_ttl="to 2000")
    blocked = node.connect()
    blocked.send("BLMOVE", "from", "to", "LEFT", "LEFT", 0)
    wait_until(lambda: node.info()["blocked_clients"])
    node.call("RPUSH", "from", "x")
    assert blocked.read() == b"x" and ttls(node, "to") == [2000]


def test_a_rate_limiter_keeps_its_window(start):
    node = start(default_ttl="* 2000", max_ttl="capped 3000")
    assert run(node, "INCR a", "INCRBY a 99999999999", "EXPIRE a 5000 NX", "INCR a", "EXPIRE a 9000 NX")[2::2] == [1, 0]
    assert run(node, "INCR b", "EXPIRE b 1000 GT", "EXPIRE b 5000 LT", "EXPIRE b 9000 LT")[1:] == [0, 1, 0]
    assert run(node, "INCR capped", "EXPIRE capped 9000 NX", "EXPIRE capped 9000 NX")[1:] == [1, 0]
    assert run(node, "INCR c", "SET c 1 EX 2000", "EXPIRE c 9000 NX")[-1] == 0
    assert run(node, "INCR d", "RENAME d e", "EXPIRE e 5000 NX")[-1] == 1
    run(node, "INCR f", "INCREX f EX 5000 ENX", "INCREX f EX 9000 ENX")
    assert ttls(node, "a", "b", "capped", "f") == [5000, 5000, 3000, 5000]


def test_a_rollback_restores_the_mark(start):
    node = start(default_ttl="* 2000", maxmemory=1 << 20)
    node.call("INCR", "a")
    assert "OOM" in node.call("EVAL", "redis.call('EXPIRE', 'a', 9) redis.call('SETRANGE', 'large', 2e8, 'x')", 0)
    assert node.call("EXPIRE", "a", 5000, "NX") == 1


def write_marked(node):
    run(node, "INCR a", "INCR a", "HSET h f v", "XADD x * f v", "SETRANGE large 900000 x", "SET own 1 EX 2000")


def assert_marked(node):
    assert node.pipeline(("EXPIRE", key, DAY, "NX") for key in ("a", "h", "x", "large", "own")) == [1, 1, 1, 1, 0]


def test_the_mark_holds_through_a_failover(start, start_replica):
    primary = start(default_ttl="* 2000")
    streamed = start_replica(primary)
    write_marked(primary)
    for replica in streamed, start_replica(primary):
        replica.catch_up(primary)
        replica.call("REPLICAOF", "NO", "ONE")
        assert_marked(replica)


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_the_mark_holds_through_a_restart_and_loaded_keys_get_no_ttl(start, appendonly):
    node = start(default_ttl="* 2000", appendonly=appendonly, appendfsync="always")
    write_marked(node)
    node.configure(default_ttl="")
    run(node, "SET lasting 1", "SAVE")
    crash_and_restart(node)
    wait_until_loaded(node)
    assert_marked(node)
    assert ttls(node, "lasting") == [-1]


@pytest.mark.parametrize("name", ["dump.rdb.lapse", "appendonly.aof.lapse"])
def test_the_sample_files_keep_their_marks(start, tmp_path, name):
    shutil.copy(ROOT / "tests/samples/version-1-rule-ttls" / name, tmp_path)
    node = start(dir=tmp_path)
    wait_until_loaded(node)
    assert run(node, "EXPIRE ruled 1000 NX", "EXPIRE own 1000 NX") == [1, 0]


def test_rules_add_up_in_a_file_and_survive_a_rewrite(start, tmp_path):
    path = tmp_path / "lapse.conf"
    path.write_text("default-ttl a:* 1000\ndefault-ttl b:* 2000\n")
    node = start(path)
    assert node.config("default-ttl") == "a:* 1000 b:* 2000"
    rules = r"{a}:[^x]\** 3000 é? 4000"
    node.configure(default_ttl=rules, max_ttl="* 5000")
    for wrong in "a", "a 0", "a 1 b", "a 1.5", "a 9999999999", "#a 1", 'a"b 1', "a\nb 1", "a 1 " * 300:
        assert error_code(node.call("CONFIG", "SET", "default-ttl", wrong)) == "ERR", wrong
    assert node.call("CONFIG", "REWRITE") == "OK"
    node.restart()
    assert (node.config("default-ttl"), node.config("max-ttl")) == (rules, "* 5000")


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_full_node_keeps_its_limit(start, policy):
    node = start(default_ttl="* 2000", maxmemory=1 << 20, maxmemory_policy=policy)
    replies = node.pipeline(("SET", key, "v" * 95) for key in names("key", 12_000))
    assert (error_code(replies[-1]) == "OOM") == (policy == "noeviction")
    info = node.info()
    assert info["used_memory"] - info["mem_not_counted_for_evict"] <= (1 << 20) + 1024
    assert info["rule_ttls_given"] == replies.count("OK")


def test_rules_give_no_ttl_far_over_the_limit_and_count_that(start):
    node = start(buffer_allowance=4 << 20)
    keys = [b"%08d" % number for number in range(5000)]
    fill(node, keys, value_bytes=4096 - 16)  # eight more bytes take each to the next size class
    node.configure(maxmemory=node.info()["used_memory_dataset"] + 8192, default_ttl="* 2000")
    # Only a script that has written may go on writing past the limit.
    assert (
        node.call("EVAL", "for _, key in ipairs(KEYS) do redis.call('SETBIT', key, 0, 1) end", len(keys), *keys) is None
    )
    skipped = ttls(node, *keys).count(-1)
    info = node.info()
    assert 0 < skipped < len(keys)
    assert (info["rule_ttls_given"], info["rule_ttls_skipped"]) == (len(keys) - skipped, skipped)
    assert error_code(node.call("EXPIRE", keys[-1], 2000)) == "OOM"
    node.configure(maxmemory=0)
    node.call("SETBIT", keys[-1], 0, 0)
    assert (ttls(node, keys[-1]), node.info()["rule_ttls_skipped"]) == ([2000], skipped)


def test_rules_leave_a_followed_redis_alone_until_the_takeover(start, start_replica):
    source = start_source(start, "redis-7", repl_diskless_sync_delay=0)
    run(source, "SET synced 1", "SET synced:long 1 EX 9000")
    follower = start_replica(source, default_ttl="* 2000", max_ttl="* 3000")
    run(source, "SET plain 1", "SET long 1 EX 9000", "MULTI", "INCR grouped", "HSET last f v", "EXEC")
    wait_until(lambda: follower.call("EXISTS", "last"), "the writes to arrive")
    keys = ["synced", "synced:long", "plain", "long", "grouped", "last"]
    assert ttls(follower, *keys) == [-1, 9000, -1, 9000, -1, -1]
    assert follower.call("REPLICAOF", "NO", "ONE") == "OK"
    assert run(follower, "INCR plain", "INCR long") == [2, 2]
    assert ttls(follower, *keys) == [-1, 9000, 2000, 3000, -1, -1]

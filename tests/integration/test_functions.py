"""Libraries as a part of the data, and functions under the budgets of scripts. differential/ compares their answers."""

import pytest

from data import assert_same_data, fill, names
from nodes import wait_for_write, wait_until, wait_until_following
from rdb import library_payload, start_source
from resp import Error, Push, error_code, pairs
from sentinels import Reconnecting

MB = 1 << 20
COUNTERS = """#!lua name=counters
local calls = 0
redis.register_function('add', function(keys, args) return redis.call('INCRBY', keys[1], args[1]) end)
redis.register_function('calls', function() calls = calls + 1 return calls end)
redis.register_function('spin', function(keys) redis.call('SET', keys[1], 1) while true do end end)
server.register_function{
    function_name = 'read', description = 'Reads a key', flags = {'no-writes'},
    callback = function(keys) return server.call('GET', keys[1]) end,
}"""


def library(name, body="return 1", prelude=""):
    """It has one function, of its own name."""
    return f"#!lua name={name}\n{prelude} redis.register_function('{name}', function(keys, args) {body} end)"


def load(node, *codes):
    replies = node.pipeline(("FUNCTION", "LOAD", "REPLACE", code) for code in codes)
    assert [reply for reply in replies if isinstance(reply, Error)] == []


def libraries(node):
    return sorted([*each[:5], sorted(each[5]), *each[6:]] for each in node.call("FUNCTION", "LIST", "WITHCODE"))


def restart(node):
    node.restart()
    wait_until(lambda: not node.info()["loading"], "the node to load")


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_loads_calls_dumps_and_restores(primary, replica, protocol):
    client = primary.client(protocol=protocol)
    assert client.function_load(COUNTERS) == b"counters"
    assert client.fcall("add", 1, "n", 5) == 5
    dumped = client.function_dump()
    assert client.function_delete("counters") and client.function_list() == []
    assert client.function_restore(dumped)
    replica.catch_up(primary)
    assert replica.client(protocol=protocol).fcall_ro("read", 1, "n") == b"5"


def test_libraries_reach_a_chain_by_sync_and_by_stream(primary, start_replica):
    load(primary, COUNTERS, library("gone"), *(library(f"large{i}", prelude=" " * 700_000) for i in range(3)))
    middle = start_replica(primary)
    last = start_replica(middle)
    assert libraries(last) == libraries(primary)
    assert last.call("FCALL", "read", 1, "n") is None

    load(primary, COUNTERS.replace("server.call('GET', keys[1])", "'replaced'"), library("new"))
    primary.pipeline([("FUNCTION", "DELETE", "gone"), ("FLUSHALL",), ("SCRIPT", "FLUSH")])
    last.catch_up(primary)
    assert libraries(last) == libraries(middle) == libraries(primary) and len(libraries(last)) == 5
    assert last.call("FCALL", "read", 1, "n") == b"replaced"
    for command in [("FCALL", "add", 1, "n", 1), ("FUNCTION", "FLUSH"), ("FUNCTION", "LOAD", library("local"))]:
        assert error_code(last.call(*command)) == "READONLY"


def test_a_full_sync_replaces_the_libraries_of_a_replica(start, primary):
    other = start()
    load(primary, library("same", "return 'new'"))
    load(other, library("same", "return 'old'"), library("own"))
    assert other.call("FCALL", "same", 0) == b"old"
    other.call("REPLICAOF", *primary.address)
    other.wait_until_synced()
    other.call("REPLICAOF", "NO", "ONE")
    assert libraries(other) == libraries(primary)
    assert other.call("FCALL", "same", 0) == b"new"


@pytest.mark.parametrize("options", [{"save": (3600, 1)}, {"appendonly": "yes"}], ids=["snapshot", "log"])
def test_libraries_survive_a_restart(start, options):
    node = start(**options)
    load(node, COUNTERS, library("gone"))
    restart(node)
    node.call("FUNCTION", "DELETE", "gone")
    load(node, library("new"))
    expected = libraries(node)
    restart(node)
    assert libraries(node) == expected and len(expected) == 2
    assert node.call("FCALL", "add", 1, "n", 2) == 2
    assert node.info()["data_feature_level"] >= 2


def test_an_acknowledged_library_survives_a_failover(start_nodes, watch):
    old, *replicas = nodes = start_nodes()
    group = watch(*nodes)
    load(old, COUNTERS)
    assert old.call("FCALL", "add", 1, "n", 1) == 1
    old.kill()
    new = group.wait_for_primary(replicas)
    wait_for_write(new, "key", 1)
    assert group.client().fcall("add", 1, "n", 1) == 2
    old.launch()
    old.wait_until_listening()
    old.control = Reconnecting(old)
    wait_until_following(new, [old])
    assert old.call("FCALL_RO", "read", 1, "n") == b"2"


@pytest.mark.parametrize("name", ["redis-7", "redis-8", "valkey-9.1"])
def test_libraries_move_to_and_from_other_servers(start, primary, name):
    peer = start_source(start, name)
    load(peer, COUNTERS.replace("server.", "redis."), library("other", prelude=" " * 1000))
    assert primary.call("FUNCTION", "RESTORE", peer.call("FUNCTION", "DUMP")) == "OK"
    assert peer.call("FUNCTION", "RESTORE", primary.call("FUNCTION", "DUMP"), "FLUSH") == "OK"
    peer.call("SAVE")
    imported = start(dir=peer.directory)
    wait_until(lambda: not imported.info()["loading"], "the import")
    assert libraries(imported) == libraries(primary) == libraries(peer) and len(libraries(peer)) == 2
    assert [node.call("FCALL", "add", 1, "n", 3) for node in [imported, primary, peer]] == [3] * 3
    assert imported.info()["data_feature_level"] >= 2


def test_restore_moves_a_function_between_libraries_or_changes_nothing(primary, replica):
    load(primary, library("a"), library("b"))
    before = libraries(primary)
    takes_b, gives_it_up = (
        library("b", "return 2").replace("name=b", "name=a"),
        library("c").replace("name=c", "name=b"),
    )
    for codes in [[takes_b], [gives_it_up, library("d", prelude="x = 1")]]:
        assert error_code(primary.call("FUNCTION", "RESTORE", library_payload(*codes), "REPLACE")) == "ERR"
        assert libraries(primary) == before
    assert primary.call("FUNCTION", "RESTORE", library_payload(takes_b, gives_it_up), "REPLACE") == "OK"
    assert primary.call("FCALL", "b", 0) == 2
    replica.catch_up(primary)
    assert libraries(replica) == libraries(primary) and replica.info()["number_of_functions"] == 2


def test_a_killed_function_leaves_no_trace(start, start_replica):
    node = start(busy_reply_threshold=1, script_max_time_ms=0)
    replica = start_replica(node)
    load(node, COUNTERS)
    caller = node.connect()
    caller.send("FCALL", "spin", 1, "written")
    wait_until(lambda: error_code(node.call("DBSIZE")) == "BUSY", "BUSY")
    assert "FUNCTION KILL" in node.call("SCRIPT", "KILL")
    running = pairs(pairs(node.call("FUNCTION", "STATS"))[b"running_script"])
    assert (running[b"name"], running[b"command"]) == (b"spin", [b"FCALL", b"spin", b"1", b"written"])
    assert node.call("FUNCTION", "KILL") == "OK"
    assert "undone" in caller.read()
    assert node.pipeline([("GET", "written"), ("FCALL", "add", 1, "n", 1)]) == [None, 1]
    assert node.info()["scripts_killed"] == 1
    assert_same_data(node, replica)

    caller.send("EVAL", "while true do end", 0)
    wait_until(lambda: error_code(node.call("DBSIZE")) == "BUSY", "BUSY")
    assert all("SCRIPT KILL" in node.call("FUNCTION", name) for name in ["KILL", "STATS"])
    node.call("SCRIPT", "KILL")


def test_local_variables_outlast_scripts_but_not_a_stopped_function(start):
    node = start(script_max_memory="40mb")
    load(node, COUNTERS, library("large", "return #('x'):rep(17e6)"))
    assert node.call("FCALL", "calls", 0) == 1
    assert error_code(node.call("EVAL", "return ('x'):rep(1e8)", 0)) == "OOM"
    assert node.pipeline([("SCRIPT", "FLUSH"), ("FCALL", "large", 0), ("FCALL", "calls", 0)]) == ["OK", 17e6, 2]
    node.configure(script_max_time_ms=10)
    assert "script-max-time-ms" in node.call("FCALL", "spin", 1, "written")
    node.configure(script_max_time_ms=0)
    assert node.pipeline([("FCALL", "calls", 0), ("EXISTS", "written")]) == [1, 0]


def test_what_libraries_keep_is_counted_and_bounded(start):
    node = start(script_max_memory="4mb")
    idle_bytes = node.info()["used_memory_scripts"]
    load(node, library("hoard", "kept[#kept + 1] = args[1]:rep(1e5)", prelude="local kept = {}" + " " * MB))
    assert node.info()["used_memory_scripts"] - idle_bytes > node.info()["used_memory_functions"] > MB
    heap_bytes = []
    for number in range(10, 60):
        assert node.call("FCALL", "hoard", 0, number) is None
        heap_bytes.append(node.info()["used_memory_vm_functions"])
    assert MB < max(heap_bytes) < 5 * MB
    assert "script-max-memory" in node.call("FUNCTION", "LOAD", library("greedy", prelude="local s = ('x'):rep(1e7)"))
    node.call("FUNCTION", "FLUSH")
    assert node.info()["used_memory_scripts"] == idle_bytes


def test_libraries_have_limits(primary):
    assert "over 8388608 bytes" in primary.call("FUNCTION", "LOAD", library("long", prelude=" " * 8 * MB))
    assert "over 1024 bytes" in primary.call("FUNCTION", "LOAD", library("n" * 1025))
    same_name = "redis.register_function('F', function() end)"
    assert "already exists" in primary.call("FUNCTION", "LOAD", library("f", prelude=same_name))

    def described(name):
        fields = f"function_name = '{name}', description = ('x'):rep(1000):rep(35000), callback = function() end"
        return library_payload(f"#!lua name={name}\nredis.register_function{{{fields}}}")

    first, again, other = primary.pipeline(("FUNCTION", "RESTORE", described(name), "REPLACE") for name in "aab")
    assert first == again == "OK" and "64 MB" in other
    assert primary.info()["number_of_libraries"] == 1


def test_a_full_node_takes_a_library_and_judges_its_functions_as_scripts(start):
    node = start(maxmemory="2mb", maxmemory_policy="noeviction")
    keys = names("key", 100)
    fill(node, keys, value_bytes=10_000)
    node.configure(maxmemory=node.info()["used_memory_dataset"] + 5000)
    drain = (
        "{function_name = 'drain', flags = {'allow-oom'}, callback = function(k) return redis.call('DEL', k[1]) end}"
    )
    load(node, COUNTERS + " " * MB + "redis.register_function" + drain)
    node.configure(maxmemory="500kb")
    assert error_code(node.call("FCALL", "add", 1, "n", 1)) == "OOM"
    assert node.pipeline([("FCALL", "read", 1, "n"), ("FCALL", "drain", 1, keys[0])]) == [None, 1]
    assert node.call("DBSIZE") == len(keys) - 1


def test_a_function_acts_for_its_caller(primary):
    load(primary, COUNTERS, library("peek", "return redis.call('GET', args[1])"))
    primary.pipeline([("ACL", "SETUSER", "user", "on", "nopass", "+@all", "~n"), ("SET", "n", 1)])
    primary.configure(notify_keyspace_events="E$")
    listener, user = primary.subscribe("__keyevent*"), primary.connect(3)
    user.pipeline([("AUTH", "user", ""), ("CLIENT", "TRACKING", "ON")])
    assert "ACL failure" in user.call("FCALL", "peek", 0, "secret")
    assert user.call("FCALL_RO", "read", 1, "n") == b"1"
    primary.call("FCALL", "add", 1, "n", 1)
    assert user.read() == Push([b"invalidate", [b"n"]])
    assert listener.read()[2:] == [b"__keyevent@0__:incrby", b"n"]


def test_a_pause_of_writes_holds_only_functions_that_may_write(primary):
    load(primary, COUNTERS)
    writer = primary.connect()
    primary.call("CLIENT", "PAUSE", 600_000, "WRITE")
    writer.send("FCALL", "add", 1, "n", 1)
    wait_until(lambda: primary.info()["blocked_clients"] == 1, "the writer to wait")
    assert primary.call("FCALL", "read", 1, "n") is None
    primary.call("CLIENT", "UNPAUSE")
    assert writer.read() == 1

"""Scripts: their commands, the sandbox and the budgets. Conversions and libraries are compared with Redis's in
differential/test_script_answers.py and test_lua_language.py, and pinning is in test_pinning.py."""

import hashlib
import random
import re
from pathlib import Path

import pytest

from data import assert_same_data, contents, fill, names
from nodes import LAPSED, wait_until
from resp import Error, encode, error_code

MB = 1 << 20
FOR_EVER = "while true do end"
SPARSE = "local t = {" + "".join(f"[2^{n}] = 1, " for n in range(30)) + "} "  # whose length is 2^29
WRITE = "redis.call('SET', 'written', 1) "


def sha1(text):
    return hashlib.sha1(text.encode()).hexdigest()


def run(node, script, *arguments):
    return node.call("EVAL", script, 0, *arguments)


def memory_bytes(node, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1]) * 1024


def start_slow_script(node, script):
    """Returns the connection that waits for the script, once the node has turned busy."""
    connection = node.connect()
    connection.send("EVAL", script, 0)
    wait_until(lambda: error_code(node.call("GET", "probe")) == "BUSY", "BUSY")
    return connection


def test_script_is_known_by_its_sha1_until_flushed(primary):
    loaded, evaluated = "return {KEYS[1], ARGV[1]}", "return 2"
    assert primary.call("SCRIPT", "LOAD", loaded) == sha1(loaded).encode()
    assert run(primary, evaluated) == 2
    assert error_code(run(primary, "return (")) == "ERR"
    assert primary.call("SCRIPT", "EXISTS", sha1(loaded), sha1(evaluated), sha1("return ("), "x") == [1, 1, 0, 0]
    assert primary.call("EVALSHA", sha1(loaded).upper(), 1, "key", b"\0\xff") == [b"key", b"\0\xff"]
    assert primary.call("SCRIPT", "FLUSH") == "OK"
    assert error_code(primary.call("EVALSHA", sha1(loaded), 0)) == "NOSCRIPT"


def test_scripts_reach_old_and_new_replicas_and_outlast_a_promotion(primary, replica, start_replica):
    reader, writer = "return redis.call('GET', 'written')", WRITE + "return 1"
    primary.call("SCRIPT", "LOAD", reader)
    run(primary, writer)
    replica.catch_up(primary)
    for node in [replica, start_replica(primary)]:
        assert node.call("EVALSHA", sha1(reader), 0) == b"1"
        assert error_code(node.call("EVALSHA", sha1(writer), 0)) == "READONLY"
        assert error_code(run(node, "#!lua\nreturn 1")) == "READONLY"
    node.call("REPLICAOF", "NO", "ONE")
    assert node.call("EVALSHA", sha1(writer), 0) == 1

    primary.call("SCRIPT", "FLUSH")
    replica.catch_up(primary)
    assert error_code(replica.call("EVALSHA", sha1(reader), 0)) == "NOSCRIPT"


def test_generated_scripts_do_not_pile_up(primary):
    primary.call("SCRIPT", "LOAD", "return 'kept'")
    padding = "x" * 20_000
    assert primary.pipeline(("EVAL", f"return {n}, '{n}{padding}'", 0) for n in range(3000)) == list(range(3000))
    assert primary.info()["used_memory_lua"] < 30 * MB
    assert primary.call("EVALSHA", sha1("return 'kept'"), 0) == b"kept"


def test_set_repl_cannot_make_a_replica_differ(primary, replica):
    assert run(primary, "redis.set_repl(redis.REPL_NONE) " + WRITE) is None
    replica.catch_up(primary)
    assert replica.call("GET", "written") == b"1"


def test_select_and_setresp_last_for_one_script(primary):
    run(primary, "redis.call('SELECT', 3) redis.setresp(3) " + WRITE)
    assert run(primary, "return redis.call('GET', 'written') == false") == 1
    primary.call("SELECT", 3)
    assert run(primary, "return redis.call('GET', 'written')") == b"1"


def test_time_stands_still(primary):
    before, after = run(primary, "local t = redis.call('TIME') for i = 1, 1e6 do end return {t, redis.call('TIME')}")
    assert before == after


def test_log_message_stays_on_one_line(primary):
    run(primary, r"redis.log(redis.LOG_WARNING, 'first\nsecond', 7) redis.log(redis.LOG_DEBUG, 'too quiet')")
    assert re.search("first.+second 7", primary.log())
    assert "too quiet" not in primary.log()


def test_shebang_may_be_typed_on_windows(primary):
    assert "read-only scripts" in run(primary, "\ufeff#!lua\tflags=no-writes\r\n" + WRITE)


def test_full_node_refuses_the_first_growing_write_only(start):
    node = start(maxmemory="2mb")
    assert run(node, "for i = 1, 3000 do redis.call('SET', i, ARGV[1]) end return 1", "x" * 1000) == 1
    assert run(node, "return #redis.call('GET', 1) + redis.call('DEL', 2)") == 1001
    assert error_code(run(node, WRITE)) == "OOM"
    assert error_code(run(node, "#!lua\nreturn 1")) == "OOM"
    assert run(node, "#!lua flags=no-writes\nreturn 1") == 1
    assert node.call("GET", "written") is None
    assert run(node, "#!lua flags=allow-oom\n" + WRITE + "return 1") == 1


# The sandbox.


def test_nothing_leads_out_of_the_sandbox(primary):
    hidden = "io debug jit ffi package require module dofile loadfile print getfenv setfenv newproxy json"
    for name in hidden.split():
        assert f"nonexistent global variable '{name}'" in run(primary, f"return {name}")
        assert f"nonexistent global variable '{name}'" in run(primary, f"return loadstring('return {name}')()")
    assert run(primary, "return {next(os) == 'clock', next(os, 'clock') == nil}") == [1, 1]
    assert run(primary, "return {type(string.dump), type(('').dump), type(table.move)}") == [b"nil"] * 3


def test_bytecode_is_refused(primary):
    # An empty function, as Lua 5.1 dumps it on a 64-bit machine.
    bytecode = b"\x1bLuaQ\0\1\4\x08\4\x08\0" + bytes(16) + b"\0\0\2\2\1\0\0\0\x1e\0\x80\0" + bytes(20)
    for text in [bytecode, b"#!lua\n" + bytecode, "\ufeff".encode() + bytecode]:
        assert "Error compiling" in run(primary, text)
        assert "Error compiling" in primary.call("SCRIPT", "LOAD", text)
    for loader in ["loadstring(ARGV[1])", "load(function() return table.remove(ARGV) end)"]:
        assert b"unexpected symbol" in run(primary, f"return select(2, {loader})", bytecode)


def test_chunk_keeps_its_name_through_collections_while_it_is_parsed(primary):
    script = """
        for i = 1, 2000 do
            collectgarbage('step', i % 7)
            local pieces = {("local _ = 'x%d' "):format(i):rep(i % 50) .. 'error("a")'}
            local chunk = load(function() collectgarbage('step') return table.remove(pieces) end, '=name' .. i)
            collectgarbage('step')
            assert(select(2, pcall(chunk)) == 'name' .. i .. ':1: a')
        end
    """
    assert run(primary, script) is None


def test_extreme_arguments_stay_in_bounds(primary):
    assert run(primary, "return {bit.tohex(65535, -2^31), bit.tohex(65535, 2^31)}") == [b"0000FFFF"] * 2
    assert run(primary, "return select('#', unpack({1}, -2^31, -2^31), unpack({1}, 2^31 - 1, 2^31 - 1))") == 2
    assert run(primary, "return (''):rep(2^31 - 1)") == b""
    assert run(primary, "local s = ('='):rep(1e6) return loadstring('return [' .. s .. '[a]' .. s .. ']')()") == b"a"


def test_long_strings_that_differ_little_do_not_collide(primary):
    """Otherwise this takes hours, and ends at the time limit."""
    script = "local t = {} for i = 1e6, 1.1e6 do t[#t + 1] = ARGV[1] .. i .. '.' end return #t"
    assert run(primary, script, "x" * 1000) == 100_001


def test_shared_tables_cannot_be_changed(primary):
    tables = "_G redis cjson cmsgpack struct bit math string table coroutine getmetatable('') getmetatable('').__index"
    tables += " getmetatable(_G)"
    changes = ["t.x = 1", "t.call = nil", "rawset(t, 'x', 1)", "setmetatable(t, nil)", "table.insert(t, 1)"]
    for table in tables.split():
        for change in changes:
            assert "Attempt to modify a readonly table" in run(primary, f"local t = {table} {change}"), (table, change)
    assert "readonly table" in run(primary, "loadstring('x = 1')()")
    assert "readonly table" in run(primary, "coroutine.wrap(function() x = 1 end)()")


@pytest.mark.parametrize(
    ("change", "probe"),
    [
        ("pcall(function() select(2, pairs(math)).pi = 3 end)", "tostring(math.pi)"),
        ("KEYS[1] = 'left' setmetatable(ARGV, {__index = function() return 1 end})", "{KEYS[1] or 0, ARGV[1]}"),
        ("cjson.encode_number_precision(2) assert(cjson.encode(1.234) == '1.2')", "cjson.encode(1.234)"),
        ("cjson.decode_max_depth(1)", "cjson.decode('[[1]]')"),
        ("collectgarbage('setpause', 1e6)", "collectgarbage('setpause', 200)"),
    ],
)
def test_one_script_leaves_nothing_for_the_next(primary, change, probe):
    before = run(primary, f"return {probe}")
    assert not isinstance(before, Error)
    assert run(primary, change) is None
    assert run(primary, f"return {probe}") == before


def test_random_seed_lasts_for_one_script(primary):
    seed, draw = "math.randomseed(7) ", "return math.random(1e6)"
    seeded, following = zip(*[(run(primary, seed + draw), run(primary, draw)) for _ in range(2)], strict=True)
    assert seeded == (266445, 266445)
    assert following == (396465, 840486)


def test_bad_values_get_an_error(primary):
    for script, message in [
        ("local t = {} t[1] = t return t", "may nest 1000"),
        ("local t = {} t.map = {[t] = t} return t", "may nest 1000"),
        ("local t = {} t[1] = t cjson.encode(t)", "excessive nesting"),
        ("cjson.decode(('['):rep(1e5))", "too many nested"),
        ("cjson.encode_sparse_array(false, 0) cjson.encode({[2e9] = 1})", "the text would be over"),
        (r"cmsgpack.unpack(('\145'):rep(1e5))", "nests more than 1000"),
        (r"cmsgpack.unpack('\221\255\255\255\255')", "Missing bytes"),
        (r"struct.unpack('bc0', '\255')", "too short"),
        ("struct.pack('i0', 1)", "integral size"),
        ("error({})", "unknown error"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("coroutine.yield()", "yield"),
        ("unpack({}, 0, 2^31 - 1)", "too many results"),
        ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("string.find(('a'):rep(3e5), ('a?'):rep(3e5))", "pattern too complex"),
        ("string.gsub('', ('.-'):rep(3e5), '')", "pattern too complex"),
        ("for _ in string.gfind('', ('a*'):rep(3e5)) do end", "pattern too complex"),
        ("assert(loadstring('return [' .. ('='):rep(9e6)))", "longer than"),
        ("assert(load(function() return ('x'):rep(1e5) end))", "longer than"),
        ("return " + "(" * 1000, "too many syntax levels"),
        ("--" + "x" * 8 * MB, "longer than"),
    ]:
        reply = run(primary, script)
        assert error_code(reply) == "ERR" and message in reply, script[:80]


# Budgets.


def test_killed_script_leaves_no_trace(start, start_replica):
    primary = start(lua_time_limit=10, notify_keyspace_events="KEA")
    replica = start_replica(primary)
    fill(primary, names("key", 6), "EX", 1000)
    before, listener, watcher = contents(primary), primary.subscribe("*"), primary.connect()
    watcher.call("WATCH", "key:0")
    writes = ["SET key:0 new", "APPEND key:1 +", "DEL key:2", "RENAME key:3 key:4", "PERSIST key:5", "INCR fresh"]
    writes += ["PUBLISH channel early", "SWAPDB 0 1", "FLUSHALL", "SET last 1"]
    script = "".join(f"redis.call({str(write.split())[1:-1]}) " for write in writes)

    assert error_code(primary.call("SCRIPT", "KILL")) == "NOTBUSY"
    caller = start_slow_script(primary, script + FOR_EVER)
    assert primary.call("SCRIPT", "KILL") == "OK"
    assert "killed by user" in caller.read()

    assert contents(primary) == before
    assert_same_data(primary, replica)
    assert watcher.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1] == ["PONG"]
    primary.call("PUBLISH", "channel", "late")
    assert listener.read()[-1] == b"late"
    assert primary.info()["scripts_killed"] == 1


def test_slow_script_keeps_its_place_in_the_pipeline_while_others_are_refused(start):
    node = start(busy_reply_threshold=1)
    caller = node.connect()
    script = "repeat until redis.call('INFO', 'errorstats'):find('errorstat_BUSY:count=2') "
    script += "redis.call('SET', KEYS[1], ARGV[1]) return ARGV[1]"
    caller.send_bytes(encode("PING") + encode("EVAL", script, 1, "key", "a") + encode("GET", "key"))
    wait_until(lambda: error_code(node.call("ECHO", "x" * 100_000)) == "BUSY", "BUSY")
    caller.send("ECHO", "sent later")
    assert error_code(node.call("ECHO", "x" * 100_000)) == "BUSY"  # the second refusal ends the script
    assert [caller.read() for _ in range(4)] == ["PONG", b"a", b"a", b"sent later"]


@pytest.mark.parametrize("encoding", [encode, lambda *words: " ".join(f'"{word}"' for word in words).encode() + b"\n"])
def test_slow_script_is_logged_with_its_own_words(start, encoding):
    node = start(busy_reply_threshold=1, slowlog_log_slower_than=1000)
    caller = node.connect()
    words = ["EVAL", "while true do end", "1", "key"]
    caller.send_bytes(encoding(*words))
    other = node.connect()

    def refusal():
        other.send_bytes(encoding("MSET", *["other"] * 200))
        return error_code(other.read())

    wait_until(lambda: refusal() == "BUSY", "BUSY")
    node.call("SCRIPT", "KILL")
    caller.read()
    assert [word.encode() for word in words] in [entry[3] for entry in node.call("SLOWLOG", "GET")]


def test_node_outlives_a_caller_that_leaves_during_its_script(start):
    node = start(busy_reply_threshold=1)
    start_slow_script(node, WRITE + FOR_EVER).close()
    assert error_code(node.call("GET", "written")) == "BUSY"
    assert node.call("SCRIPT", "KILL") == "OK"
    assert node.call("GET", "written") is None


def test_stopped_script_undoes_only_its_own_part_of_a_transaction(start, start_replica):
    primary = start(script_max_time_ms=10)
    replica = start_replica(primary)
    commands = [("INCR", "n"), ("EVAL", "while true do redis.call('INCR', 'n') end", 0), ("INCR", "n")]
    first, stopped, last = primary.pipeline([("MULTI",), *commands, ("EXEC",)])[-1]
    assert (first, error_code(stopped), last) == (1, "ERR", 2)
    assert_same_data(primary, replica)


def test_node_can_be_stopped_during_a_script(start):
    node = start(busy_reply_threshold=10, script_max_time_ms=0)
    start_slow_script(node, WRITE + FOR_EVER)
    node.stop()


@pytest.mark.parametrize(
    "script",
    [
        FOR_EVER,
        f"while true do pcall(function() {FOR_EVER} end) end",
        f"return pcall(function() {FOR_EVER} end)",
        f"xpcall(function() {FOR_EVER} end, function() {FOR_EVER} end)",
        f"xpcall(error, function() {FOR_EVER} end)",
        f"while true do coroutine.resume(coroutine.create(function() {FOR_EVER} end)) end",
        f"table.sort({{1, 2}}, function() {FOR_EVER} end)",
        "for i = 1, 1 / 0 do end",
        "local function f() return f() end f()",
        "local f = coroutine.wrap(function() while true do coroutine.yield() end end) while true do f() end",
        "local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(99)",
        "string.find(('a'):rep(99), ('a*'):rep(30) .. 'b')",
        "string.gsub(('('):rep(1e6), '%b()', '')",
        "string.match(('a'):rep(1e6), '[' .. ('b'):rep(1e6) .. 'a]*')",
        "string.gsub(('a'):rep(1e6), '', ('%0'):rep(1e6))",
        SPARSE + "table.remove(t, 1)",
        SPARSE + "table.foreachi(t, getmetatable)",
        "table.insert({}, -2e9, 1)",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end cjson.encode(t)",
        "local t = {} for i = 1, 9 do t[i] = t end cmsgpack.pack(t)",
    ],
)
def test_no_script_outlasts_its_time(start, script):
    node = start(script_max_time_ms=30)
    node.call("SCRIPT", "LOAD", "return 1")
    assert "script-max-time-ms" in run(node, WRITE + script)
    node.configure(script_max_time_ms=0)
    assert node.call("GET", "written") is None
    assert node.call("EVALSHA", sha1("return 1"), 0) == 1


@pytest.mark.parametrize(
    "script",
    [
        "local t = {} while true do t[#t + 1] = {} end",
        "local t = {} while true do t[#t + 1] = 1 end",
        "local s = 'x' while true do pcall(function() s = s .. s end) end",
        "pcall(string.rep, 'x', 2e9)",
        "coroutine.wrap(function() local t = {} while true do t = {t} end end)()",
        "local t = {('x'):rep(1000)} for i = 1, 60 do t = {t, t} end return t",
        "local t = {('x'):rep(1000)} for i = 1, 16 do t = {t, t} end cjson.new().encode(t)",
        "loadstring(('a = function() end '):rep(2e5))",
        "local t = {} while true do t[#t + 1] = cjson.decode('[' .. ('[],'):rep(5000) .. '1]') end",
        "cjson.decode('[' .. ('[],'):rep(1e6) .. '1]')",
        "local t = {('x'):rep(1000)} for i = 2, 9 do t[i] = t end cmsgpack.pack(t)",
        "local s = ('x'):rep(1e6) while true do redis.call('SET', 'same', s) end",
        "redis.pcall('SETRANGE', 'large', 2e7, 'x')",
    ],
)
def test_script_that_allocates_without_end_fails_alone(start, script):
    node = start(script_max_memory="8mb")
    before = memory_bytes(node, "VmHWM")
    assert "OOM Script needed over 8388608 bytes" in run(node, WRITE + script)
    assert node.call("DBSIZE") == 0
    assert memory_bytes(node, "VmHWM") - before < 100 * MB
    assert run(node, "return 1") == 1
    assert node.info()["scripts_over_budget"] == 1


@pytest.mark.parametrize("stack_bytes", [MB, 8 * MB])
def test_recursion_through_libraries_is_stopped(start, stack_bytes):
    node = start(binary=["prlimit", f"--stack={stack_bytes}", LAPSED])
    for script in [
        "local function f() string.gsub('a', 'a', f) end f()",
        "local t = {} setmetatable(t, {__index = function() string.gsub('a', 'a', t) end}) return t.a",
        "local function f() assert(load(f)) end f()",
        "local function f() coroutine.wrap(f)() end f()",
        "tostring(setmetatable({}, {__tostring = tostring}))",
    ]:
        reply = run(node, script)
        assert "C stack" in reply, script


def test_garbage_does_not_count_against_the_budget(start):
    node = start(script_max_memory="8mb")
    script = "local kept = {} for i = 1, 6e3 do kept[i] = ARGV[1] .. i end "
    script += "for i = 1, 1e5 do local dropped = ARGV[1] .. -i end return #kept"
    assert run(node, script, "x" * 1000) == 6000


def test_writing_past_maxmemory_stops_at_the_budget_and_is_undone(start):
    node = start(maxmemory="10mb", maxmemory_policy="allkeys-lru")
    fill(node, names("key", 1000))
    before = contents(node)
    reply = run(node, "for i = 1, 1e6 do redis.call('SET', i, ARGV[1]) end", "x" * 1000)
    assert f"OOM Script needed over {64 * MB} bytes" in reply
    assert contents(node) == before
    assert node.info()["evicted_keys"] == 0


def test_script_that_is_stopped_while_it_decodes_leaks_nothing(start):
    node = start(script_max_time_ms=1)

    def allocated_bytes_after(rounds):
        for _ in range(rounds):
            reply = run(node, "while true do cjson.decode(ARGV[1]) end", "[" + "1," * 200_000 + "1]")
            assert "script-max-time-ms" in reply
        node.call("MEMORY", "PURGE")
        return node.info()["allocator_allocated"]

    before = allocated_bytes_after(2)
    assert allocated_bytes_after(30) - before < 4 * MB


@pytest.mark.parametrize("megabytes", [8, 200])
def test_heap_is_given_back_after_a_large_script(primary, megabytes):
    before = memory_bytes(primary, "VmRSS")
    script = "local t = {} for i = 1, ARGV[1] * 1000 do t[i] = ARGV[2] .. i end return #t"
    assert run(primary, script, megabytes, "x" * 1000) == megabytes * 1000
    assert primary.info()["used_memory_lua"] < MB
    if primary.info()["allocator_allocated"]:  # a sanitizer keeps what is freed
        wait_until(lambda: memory_bytes(primary, "VmRSS") - before < 30 * MB, "the memory to be given back")


def test_numbers_become_the_text_that_printf_gives(primary):
    chance = random.Random(1)
    numbers = [0.0, -0.0, 1e-4, 1e-5, 0.1 + 0.2, 1e10 - 0.0001, 1e10 + 0.5, 1e10 + 0.0001, 1e14 - 1, 1e14, -1e14, 1 / 3]
    numbers += [
        chance.randrange(-(10**digits), 10**digits) / 10**point for digits in range(1, 17) for point in range(7)
    ]
    script = (
        "local n = tonumber(ARGV[1]) return {tostring(n), 'n' .. n, cjson.encode(n), ('%d %s.'):format(n, ARGV[1])}"
    )
    for number in numbers:
        text, given = b"%.14g" % number, repr(number).encode()
        assert primary.call("EVAL", script, 0, given) == [text, b"n" + text, text, b"%d %s." % (number, given)]


def test_a_returned_array_ends_at_its_first_gap_and_yields_to_a_tag(either):
    filled = "local t = {} for i = 1, 16 do t[i] = i end "
    assert either.call("EVAL", filled + "t[4] = nil return {t, 7}", 0) == [[1, 2, 3], 7]
    assert either.call("EVAL", filled + "t.other = 1 return t", 0) == list(range(1, 17))
    assert either.call("EVAL", filled + "t.ok = 'fine' return t", 0) == "fine"


def test_numbers_are_sorted_and_a_stray_string_among_them_is_an_error(either):
    chance = random.Random(1)
    numbers = [0, 0, 1e300, -1e300, *(chance.randrange(-400, 400) / 4 for _ in range(300))]
    filled = "local t = {} for i, word in ipairs(ARGV) do t[i] = tonumber(word) or word end table.sort(t) "
    assert either.call("EVAL", filled + "return table.concat(t, ' ')", 0, *numbers).split() == [
        b"%.14g" % number for number in sorted(numbers)
    ]
    assert "attempt to compare" in either.call("EVAL", filled, 0, *numbers, "word")

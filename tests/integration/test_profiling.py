"""MONITOR, SLOWLOG, COMMANDLOG, LATENCY, and the statistics of commands and errors."""

import re

from nodes import wait_until
from resp import encode, pairs

SLOW_SCRIPT = ["EVAL", "local sum = 0 for i = 1, 2e7 do sum = sum + i end", 0]


def figures(node, field):
    return {name: float(value) for name, value in re.findall(r"([\w.]+)=([\d.]+)", node.info()[field])}


def monitoring(node):
    monitor = node.connect()
    assert monitor.call("MONITOR") == "OK"
    return monitor


def traced(monitor):
    return re.fullmatch(r"\d{10}\.\d{6} (.*)", re.sub(r"127\.0\.0\.1:\d+", "peer", monitor.read()))[1]


def test_monitor_shows_scripts_and_transactions_but_no_passwords(either):
    either.pipeline([["GET", "a"]] * 1000)
    monitor = monitoring(either)
    either.pipeline([["GET", b'"\\\r\n\t\a\b\0\xff '], ["CONFIG", "GET", "port"], ["AUTH", "default", "secret"]])
    either.pipeline([["SELECT", 2], ["MULTI"], ["EVAL", "redis.call('incr', 'a')", 0], ["EXEC"]])
    either.call("HELLO", 2, "AUTH", "default", "secret", "SETNAME", "me")
    assert [traced(monitor) for _ in range(8)] == [
        r'[0 peer] "GET" "\"\\\r\n\t\a\b\x00\xff "',
        '[0 peer] "AUTH" "(redacted)" "(redacted)"',
        '[2 peer] "SELECT" "2"',
        '[2 peer] "MULTI"',
        '''[2 peer] "EVAL" "redis.call('incr', 'a')" "0"''',
        '[2 lua] "incr" "a"',
        '[2 peer] "EXEC"',
        '[2 peer] "HELLO" "2" "AUTH" "(redacted)" "(redacted)" "SETNAME" "me"',
    ]
    assert monitor.call("RESET") == "RESET"
    either.call("GET", "a")
    assert monitor.call("PING") == "PONG"


def test_a_command_that_waited_counts_once(primary):
    monitor, waiter = monitoring(primary), primary.connect()
    waiter.send("BZPOPMIN", "queue", 0)
    assert '"BZPOPMIN"' in traced(monitor)
    primary.pipeline([["ZADD", "queue", 1, "job"], ["PING"]])
    assert [traced(monitor).split()[2] for _ in range(2)] == ['"ZADD"', '"PING"']
    assert figures(primary, "cmdstat_bzpopmin")["calls"] == 1


def test_a_monitor_that_does_not_read_is_closed(start):
    node = start(buffer_allowance="16mb")
    monitoring(node)
    wait_until(lambda: node.call("SET", "a", "x" * 1_000_000) and node.info()["connected_clients"] == 1)


def test_the_slow_log_trims_and_redacts(either):
    either.pipeline([["GET", "a"]] * 1000)
    either.call("CLIENT", "SETNAME", "me")
    either.configure(slowlog_max_len=4, slowlog_log_slower_than=0)
    either.pipeline([["GET", "k" * 130], ["MULTI"], ["DEL", *range(40)], ["EXEC"]])
    either.call("CONFIG", "SET", "maxclients", 99, "masterauth", "secret")
    entries = either.call("SLOWLOG", "GET", -1)
    assert [entry[3] for entry in entries] == [
        [b"CONFIG", b"SET", b"maxclients", b"99", b"masterauth", b"(redacted)"],
        [b"DEL", *(b"%d" % i for i in range(30)), b"... (10 more arguments)"],
        [b"MULTI"],
        [b"GET", b"k" * 128 + b"... (2 more bytes)"],
    ]
    assert entries[0][0] == entries[3][0] + 3
    assert entries[0][4:] == [b"127.0.0.1:%d" % either.control.socket.getsockname()[1], b"me"]
    either.configure(slowlog_log_slower_than=-1)
    assert either.pipeline([["SLOWLOG", "RESET"], SLOW_SCRIPT, ["SLOWLOG", "LEN"]])[-1] == 0


def test_the_command_logs_are_those_of_valkey(primary, start_oracle):
    def session(node):
        node.configure(commandlog_request_larger_than=100, commandlog_reply_larger_than=100)
        node.configure(commandlog_large_request_max_len=3, commandlog_execution_slower_than=-1)
        node.call("COMMANDLOG", "RESET", "slow")  # on a loaded machine, any command so far may have been slow
        node.pipeline([["SET", size, "x" * size] for size in [10, 71, 72, 73, 92, 93, 94, 100_000]])
        node.pipeline([["GET", size] for size in [10, 92, 93, 94, 100_000]])
        node.pipeline([["AUTH", "x" * 100], ["NOSUCH", "x" * 100]])
        node.configure(commandlog_reply_larger_than=-1)
        for kind in ["slow", "LARGE-REQUEST", "large-reply"]:
            yield [[each[0], *each[2:4]] for each in node.call("COMMANDLOG", "GET", -1, kind)]
        node.configure(commandlog_large_reply_max_len=1)
        for line in ["RESET large-request", "LEN large-request", "GET 1 x", "GET -2 slow", "LEN x", "RESET", "GET 1"]:
            yield node.call("COMMANDLOG", *line.split())
        node.configure(commandlog_execution_slower_than=0, commandlog_slow_execution_max_len=1)
        yield (
            node.config("slowlog-max-len"),
            node.call("COMMANDLOG", "GET", 5, "slow")[0][3],
            node.call("SLOWLOG", "LEN"),
        )

    assert list(session(primary)) == list(session(start_oracle("valkey-9.1")))


def test_a_transaction_s_large_requests_are_logged_as_they_come_and_its_reply_whole(primary):
    large = ["SET", "a", "x" * 2_000_000]
    primary.pipeline([["MULTI"], large, ["GET", "a"], ["EXEC"], ["MULTI"], ["ACL", "SETUSR", large[2]], ["DISCARD"]])
    [request], [reply] = (primary.call("COMMANDLOG", "GET", -1, kind) for kind in ["large-request", "large-reply"])
    assert (request[2], request[3][0]) == (len(encode(*large)), b"SET")
    assert reply[2] > 2_000_000 and reply[3] == [b"EXEC"]


def test_sampling_misses_no_bulky_command(start):
    node = start(slowlog_log_slower_than=1000)
    node.pipeline([["HGET", "a", "f"], ["HSET", "a", "f", 1]] * 1000)
    node.pipeline([["HSET", "large", "f", b"x" * 60_000_000], ["HGET", "large", "f"]])
    logged = [entry[3][:2] for entry in node.call("SLOWLOG", "GET", -1)]
    assert [b"HSET", b"large"] in logged and [b"HGET", b"large"] in logged


def test_latency_notes_spikes(either):
    either.configure(latency_monitor_threshold=2)
    either.call(*SLOW_SCRIPT)
    [(when, latest_ms, worst_ms)] = [event[1:] for event in either.call("LATENCY", "LATEST") if event[0] == b"command"]
    assert 2 <= latest_ms <= worst_ms
    assert [when, latest_ms] in either.call("LATENCY", "HISTORY", "command")
    assert either.call("LATENCY", "GRAPH", "command").startswith(b"command - ")
    assert b"command: " in either.call("LATENCY", "DOCTOR")
    either.configure(latency_monitor_threshold=0)
    assert either.call("LATENCY", "RESET", "command", "nothing") == 1
    assert either.call("LATENCY", "HISTORY", "command") == []


def test_histograms_count_every_call(either):
    either.pipeline([["GET", "a"]] * 5000 + [SLOW_SCRIPT])
    histograms = {name: pairs(each) for name, each in pairs(either.call("LATENCY", "HISTOGRAM", "GET", "eval")).items()}
    assert histograms[b"get"][b"calls"] == histograms[b"get"][b"histogram_usec"][-1] == 5000
    took_us = figures(either, "cmdstat_eval")["usec"]
    bound_us, count = histograms[b"eval"][b"histogram_usec"]
    least_us = min(took_us, 1_000_000)  # Redis's histograms end at a second
    assert count == 1 and least_us / 2 < bound_us < took_us * 2.1
    either.configure(latency_tracking_info_percentiles="0.5 100")
    assert figures(either, "latency_percentiles_usec_eval").keys() == {"p0.5", "p100"}
    assert least_us * 0.99 <= figures(either, "latency_percentiles_usec_eval")["p100"] <= took_us * 1.13


def test_calls_and_errors_are_counted_until_reset(either):
    either.pipeline([["SET", "a", "x"], ["GET", "a"], ["INCR", "a"], ["INCR"], ["NOSUCH"], ["EVALSHA", "f" * 40, 0]])
    either.pipeline([["MULTI"], ["INCR", "a"], ["EXEC"], ["EVAL", "redis.call('INCR', 'a')", 0]])
    either.call("EVAL", "return redis.error_reply('MINE went wrong')", 0)
    incr = figures(either, "cmdstat_incr")
    assert (incr["calls"], incr["rejected_calls"], incr["failed_calls"]) == (3, 1, 3)
    assert figures(either, "cmdstat_eval")["failed_calls"] == 2
    errors = {"errorstat_ERR": "count=5", "errorstat_NOSCRIPT": "count=1", "errorstat_MINE": "count=1"}
    assert either.info("errorstats") == errors
    assert either.info()["total_error_replies"] == 7
    assert "cmdstat_incr" not in either.info("default")

    assert either.call("CONFIG", "RESETSTAT") == "OK"
    info = either.info()
    assert (info["total_error_replies"], info["keyspace_hits"], info["total_commands_processed"]) == (0, 0, 1)
    assert [name for name in info if "stat_" in name] == ["cmdstat_config|resetstat"]


def test_made_up_error_codes_are_bounded_and_stay_text(primary):
    primary.pipeline(["EVAL", "return {err = ARGV[1]}", 0, f"#A:{i} wrong"] for i in range(200))
    assert list(primary.info("errorstats")) == [f"errorstat__A_{i}" for i in range(128)]
    assert primary.info()["total_error_replies"] == 200


def test_monitor_escapes_every_byte_wherever_it_lies(either):
    escapes = dict(zip(b'"\\\n\r\t\a\b', '"\\nrtab', strict=True))
    monitor = monitoring(either)
    for byte in range(256):
        shown = f"\\{escapes[byte]}" if byte in escapes else chr(byte) if 32 <= byte <= 126 else f"\\x{byte:02x}"
        either.call("MGET", *(b"a" * at + bytes([byte]) + b"z" * (16 - at) for at in range(17)))
        assert traced(monitor) == '[0 peer] "MGET"' + "".join(
            f' "{"a" * at}{shown}{"z" * (16 - at)}"' for at in range(17)
        )


def test_a_histogram_is_shown_once_however_often_it_is_named(primary):
    primary.pipeline([["GET", "a"], ["CLIENT", "ID"], ["CLIENT", "GETNAME"]])
    reply = primary.call("LATENCY", "HISTOGRAM", "client|id", "get", "nothing", "CLIENT", "GET")
    assert sorted(reply[::2]) == [b"client|getname", b"client|id", b"get"]


def test_the_allocators_count_follows_a_large_write_at_once(primary):
    replies = primary.pipeline([["INFO", "memory"], ["SETRANGE", "large", 16 << 20, "x"], ["INFO", "memory"]])
    before, after = (int(re.search(rb"allocator_allocated:(\d+)", reply)[1]) for reply in replies[::2])
    assert after - before >= 8 << 20 or primary.is_sanitized

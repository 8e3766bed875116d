"""What the comparison with Redis does not reach: long inputs, whole scans, limits, and COMMAND."""

import random

import pytest

from resp import Error, Set, pairs


def longest_common_length(first, second):
    row = [0] * (len(second) + 1)
    for byte in first:
        above, row = row, [0]
        for j, other in enumerate(second):
            row.append(above[j] + 1 if byte == other else max(above[j + 1], row[j]))
    return row[-1]


@pytest.mark.parametrize("length", [63, 64, 65, 128, 300])
def test_lcs_agrees_with_the_textbook_table(primary, length):
    chance = random.Random(length)
    first, second = (bytes(chance.choices(b"\0ab\xff", k=count)) for count in (200, length))
    primary.call("MSET", "first", first, "second", second)
    common = primary.call("LCS", "first", "second")
    assert len(common) == longest_common_length(first, second) == primary.call("LCS", "first", "second", "LEN")
    for whole in map(iter, (first, second)):
        assert all(byte in whole for byte in common)


def test_lcs_takes_long_strings_up_to_its_limit(primary):
    primary.call("MSET", "long", "ab" * 8000, "too long", "ab" * 9000)
    assert primary.call("LCS", "long", "long", "LEN") == 16000
    assert "transient memory for LCS exceeds" in primary.call("LCS", "too long", "too long")


def test_a_scan_in_small_steps_finds_every_match(primary):
    primary.pipeline([("SET", f"{kind}:{number}", "x") for kind in ("user", "page") for number in range(500)])
    cursor, found, steps = None, [], 0
    while cursor != b"0":
        cursor, page = primary.call("SCAN", cursor or 0, "MATCH", "user:*")
        found += page
        steps += 1
    assert sorted(found) == sorted(f"user:{number}".encode() for number in range(500))
    assert steps > 30


@pytest.mark.parametrize(
    "command",
    [
        ("SETRANGE", "new", 5_000_000, "x"),
        ("COPY", "held", "new"),
        ("SETBIT", "new", 40_000_000, 1),
        ("BITFIELD", "new", "SET", "u8", "#5000000", 1),
        ("BITOP", "NOT", "new", "held"),
    ],
)
def test_a_short_request_cannot_grow_the_data_past_the_limit(start, command):
    node = start(maxmemory="4mb")
    assert node.call("SET", "held", "x" * 3_000_000) == "OK"
    assert node.call(*command).code == "OOM"
    assert node.call("DBSIZE") == 1


def test_command_describes_every_command_once(primary):
    names = [description[0] for description in primary.call("COMMAND")]
    assert len(set(names)) == primary.call("COMMAND", "COUNT")
    assert list(pairs(primary.call("COMMAND", "DOCS"))) == names
    assert {b"config|get", *names} <= set(primary.call("COMMAND", "LIST"))


def test_command_info_gives_arity_flags_keys_and_categories(primary):
    mset, unknown, subcommand = primary.call("COMMAND", "INFO", "MSET", "get|x", "config|GET")
    assert mset[:7] == [b"mset", -3, ["write", "denyoom"], 1, -1, 2, ["@write", "@string", "@slow"]]
    assert unknown is None
    assert subcommand[6] == ["@admin", "@slow", "@dangerous"]


def test_command_getkeys_picks_the_keys(primary):
    assert primary.call("COMMAND", "GETKEYS", "MSET", "a", 1, "b", 2) == [b"a", b"b"]
    assert primary.call("COMMAND", "GETKEYS", "EVAL", "return 1", 2, "a", "b", "c") == [b"a", b"b"]
    assert primary.call("COMMAND", "GETKEYS", "EVAL", "return 1", 2, "a") == []
    assert primary.call("COMMAND", "GETKEYS", "PING") == Error("ERR The command has no key arguments")


@pytest.mark.parametrize("direction", [1, -1])
def test_lrem_and_lpos_cross_the_leaves_of_a_long_list(primary, replica, direction):
    elements = random.Random(1).choices([b"x", b"kept"], k=100_000)
    primary.call("RPUSH", "list", *elements)
    matches = [position for position, element in enumerate(elements) if element == b"x"][::direction]
    assert primary.call("LPOS", "list", "x", "RANK", 3 * direction, "COUNT", 0) == matches[2:]
    assert primary.call("LREM", "list", 40_000 * direction, "x") == 40_000
    removed = set(matches[:40_000])
    replica.catch_up(primary)
    assert replica.call("LRANGE", "list", 0, -1) == [each for at, each in enumerate(elements) if at not in removed]


def test_command_answers_in_each_connections_protocol(primary):
    old, new = primary.connect(), primary.connect(3)
    for connection, flags_type in (new, Set), (old, list), (new, Set):
        rows = connection.call("COMMAND")
        assert {type(row[2]) for row in rows} == {flags_type}
        assert connection.call("COMMAND", "INFO", *(row[0] for row in rows)) == rows


def test_echo_returns_large_messages_in_order(primary):
    messages = [b"a" * 200_000, b"small", b"b" * 300_000]
    echoes = [["ECHO", message] for message in messages]
    assert primary.pipeline(echoes) == messages
    assert primary.pipeline([["MULTI"], *echoes, ["EXEC"]])[-1] == messages
    assert primary.call("EVAL", "return redis.call('ECHO', ARGV[1])", 0, messages[0]) == messages[0]

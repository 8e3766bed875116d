"""What the differential test cannot see of sorted sets: the spelling of every score, and the memory limit."""

import random
import struct

import pytest

from data import names
from resp import error_code


def scores(chance):
    for exponent in range(-323, 309):
        yield from [f"1e{exponent}", f"-1.5e{exponent}", f"1.234567e{exponent}"]
    for exponent in range(-1074, 1024):
        yield repr(2.0**exponent)
    for _ in range(10_000):
        yield repr(struct.unpack("d", chance.randbytes(8))[0])
        yield repr(chance.random() * 10 ** chance.randrange(-9, 25))
        yield f"{chance.uniform(-1, 1) * 10 ** chance.randrange(16):.{chance.randrange(8)}f}"
    yield from ["inf", "-inf", "-0", "-0.0", "5.", ".5", "-.5", ".", "-", "-.", "1.2.3", "1-", "007", 2**62, 2**53 + 1]


def test_scores_are_read_and_spelled_as_in_redis(start, start_oracle):
    oracle, node = start_oracle(), start()
    commands = [("ZINCRBY", "scores", score, name) for name, score in enumerate(scores(random.Random(1)))]
    replies = zip(commands, oracle.pipeline(commands), node.pipeline(commands), strict=True)
    assert [(command, expected, actual) for command, expected, actual in replies if expected != actual] == []


def test_negative_zero_is_stored_as_zero(start):
    node = start()
    node.call("ZADD", "set", "-0", "member")
    assert node.call("ZSCORE", "set", "member") == b"0"


def fill_sorted_set(node, key, members):
    node.pipeline(("ZADD", key, score, member) for score, member in enumerate(members))


def data_bytes(node):
    info = node.info()
    return info["used_memory"] - info["mem_not_counted_for_evict"]


@pytest.mark.parametrize("name_bytes", [1, 20, 40, 300])
@pytest.mark.parametrize(
    "command",
    [
        "ZUNIONSTORE result 3 source source source",
        "ZINTERSTORE result 2 source source WEIGHTS 0.1 0.2",
        "ZDIFFSTORE result 2 source absent",
        "ZRANGESTORE result source 0 999",
    ],
)
def test_a_result_is_stored_only_if_it_fits(start, command, name_bytes):
    node = start()
    fill_sorted_set(node, "source", [name.ljust(name_bytes) for name in names("m", 5000)])
    before = data_bytes(node)
    count = node.call(*command.split())
    needed = data_bytes(node) - before
    node.call("DEL", "result")

    node.call("CONFIG", "SET", "maxmemory", before + needed * 19 // 20)
    assert error_code(node.call(*command.split())) == "OOM"
    node.call("CONFIG", "SET", "maxmemory", before + needed * 5 // 4)
    assert node.call(*command.split()) == count


def test_a_small_result_of_large_sets_needs_little_room(start):
    node = start()
    fill_sorted_set(node, "left", [*names("left", 5000), "both"])
    fill_sorted_set(node, "right", [*names("right", 5000), "both"])
    node.call("CONFIG", "SET", "maxmemory", data_bytes(node) + 4096)
    assert node.call("ZINTERSTORE", "result", 2, "left", "right") == 1

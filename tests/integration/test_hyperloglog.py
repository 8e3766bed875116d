"""Sketches that come from Redis or go to it, and strings that only look like one."""

import random

import pytest

from data import assert_same_data, names
from nodes import ORACLE
from resp import error_code

SPARSE_HEADER = b"HYLL\1\0\0\0" + b"\0" * 7 + b"\x80"
DENSE_HEADER = b"HYLL\0\0\0\0" + b"\0" * 7 + b"\x80"


@pytest.mark.parametrize("count", [0, 1, 1000, 1700, 200_000])
def test_sketch_has_the_bytes_and_the_estimate_of_redis(start, primary, replica, count):
    oracle = start(binary=[ORACLE], save="")
    for node in oracle, primary:
        node.call("PFADD", "own", *names("element", count))
    replica.catch_up(primary)
    assert replica.call("PFCOUNT", "own") == oracle.call("PFCOUNT", "own") == primary.call("PFCOUNT", "own")
    assert primary.call("GET", "own") == oracle.call("GET", "own")
    assert_same_data(primary, replica)


def test_dense_sketch_takes_any_number_of_elements_at_once_as_in_redis(start, primary):
    commands = [("PFADD", "own", *names("element", 5000))]
    for count in range(1, 100):
        commands += [("PFADD", "own", *names(f"of {count}", count))] * 2 + [("GET", "own")]
    assert primary.pipeline(commands) == start(binary=[ORACLE], save="").pipeline(commands)


@pytest.mark.parametrize("seed", range(4))
def test_changes_to_any_runs_give_the_bytes_of_redis(start, primary, seed):
    """Some runs of zeros lie side by side, which no command writes. Each of their bytes can look like a start."""
    oracle, draw, runs, left = start(binary=[ORACLE], save=""), random.Random(seed), b"", 16384
    value = 1
    while left:
        may_be_zeros = value or draw.random() < seed / 10
        value = 0 if may_be_zeros and draw.random() < 0.7 else draw.randint(1, 3)
        count = min(left, draw.randint(1, 4 if value else draw.choice([64, 128, 300])))
        left -= count
        if value:
            runs += bytes([0x80 | (value - 1) << 2 | count - 1])
        else:
            runs += bytes([count - 1]) if count <= 64 else (0x4000 | count - 1).to_bytes(2, "big")
    commands = [("SET", "runs", SPARSE_HEADER + runs), ("PFADD", "dense", *names("element", 5000))]
    for name in names(f"seed {seed}", 200):
        commands += [("PFADD", "runs", name), ("PFCOUNT", "runs"), ("GET", "runs")]
    for sources in ["runs"], ["runs", "dense"]:
        commands += [("PFCOUNT", "merged", *sources), ("PFMERGE", "merged", *sources), ("GET", "merged")]
    assert primary.pipeline(commands) == oracle.pipeline(commands)


@pytest.mark.parametrize(
    "runs",
    [b"", b"\x7f", b"\x7f\xfe", b"\x7f\xff\x80", b"\x7f\xfe\x83", b"\x7f\xff" * 200_000 + b"\x83"],
    ids=["none", "cut off", "too few", "too many", "across the end", "past 32 bits"],
)
def test_runs_that_do_not_add_up_are_refused(primary, runs):
    primary.call("SET", "bad", SPARSE_HEADER + runs)
    for command in ["PFCOUNT bad", "PFCOUNT bad other", "PFMERGE other bad", "PFMERGE bad other"]:
        assert error_code(primary.call(*command.split())) == "INVALIDOBJ"
    assert error_code(primary.call("PFADD", "bad", *names("element", 5000))) == "INVALIDOBJ"
    assert primary.call("MGET", "bad", "other") == [SPARSE_HEADER + runs, None]


def test_pfcount_writes_nothing_in_a_read_only_script(primary):
    primary.call("PFADD", "key", "a", "b")
    before = primary.call("GET", "key")
    assert primary.call("EVAL_RO", "return redis.call('PFCOUNT', 'key')", 0) == 2
    assert primary.call("GET", "key") == before


def test_registers_past_what_a_hash_can_give_still_count(primary):
    primary.call("SET", "full", DENSE_HEADER + b"\xff" * 12288)
    assert primary.call("PFCOUNT", "full") == 2**63 - 1


def test_damaged_sketches_get_an_answer_or_an_error(primary, replica):
    chance, codes = random.Random(1), set()
    for _ in range(300):
        primary.call("DEL", "key")
        primary.call("PFADD", "key", *names("element", chance.choice([1, 50, 1600, 2000])))
        length = primary.call("STRLEN", "key")
        primary.call("SETRANGE", "key", chance.randint(0, length), chance.randbytes(chance.randint(1, 3)))
        commands = [("PFCOUNT", "key"), ("PFADD", "key", *names("more", 100)), ("PFMERGE", "union", "key")]
        codes.update(map(error_code, primary.pipeline(commands)))
    assert codes == {None, "WRONGTYPE", "INVALIDOBJ"}
    assert_same_data(primary, replica)

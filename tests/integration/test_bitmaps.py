"""Bitmaps that span many vectors. The differential tests have mostly short ones."""

import random

import pytest

from data import assert_same_data

LENGTHS = [0, 1, 63, 64, 255, 256, 257, 8190, 8191, 8192, 20_001, 1_100_000]


@pytest.fixture
def both(primary, start_oracle):
    """Runs a command on Lapse and on Redis, and returns the reply that they share."""
    oracle = start_oracle("redis-8")

    def call(*command):
        reply = primary.call(*command)
        is_same = reply == oracle.call(*command)
        assert is_same, command
        return reply

    return call


def test_bitop_of_sources_of_different_lengths(both, primary, replica):
    draw = random.Random(1)
    for length in LENGTHS:
        both("SET", length, draw.randbytes(length))
    for logic in ["AND", "OR", "XOR", "NOT", "ONE", "ANDOR", "DIFF", "DIFF1"] * 8:
        sources = draw.choices([*LENGTHS, "absent", "result"], k=1 if logic == "NOT" else draw.randint(2, 5))
        both("BITOP", logic, "result", *sources)
        both("GET", "result")
    both("BITOP", "NOT", "result", LENGTHS[-1])
    assert_same_data(primary, replica)


def test_counts_and_searches_from_any_bit(both):
    draw = random.Random(2)
    both("SET", "bits", b"".join(part * 1500 + draw.randbytes(40) for part in [b"\0", b"\xff"] * 2))
    for _ in range(300):
        first, last = sorted(draw.randrange(8 * 6200) for _ in range(2))
        both("BITCOUNT", "bits", first, last, "BIT")
        both("BITPOS", "bits", draw.randrange(2), first, last, "BIT")

"""Commands that take many members at once, at sizes and with contents that the comparison with Redis does not reach."""

import random

import pytest

from data import assert_same_data
from resp import pairs


def texts(draw, count):
    """Many are equal, or differ only in length, in a NUL, or after a long common start."""
    starts = [b"", b"1", b"seven..", b"fourteen......", b"p" * 200]
    return [draw.choice(starts) + bytes(draw.choices(b"\x000a\xff", k=draw.randrange(4))) for _ in range(count)]


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
def test_sort_breaks_ties_at_any_depth_and_keeps_the_order_of_equals(primary, direction):
    draw = random.Random(1)
    elements = texts(draw, 10_000)
    ids = [b"%d" % i for i in draw.sample(range(10**6), len(elements))]
    weights = dict(zip(ids[:9000], elements, strict=False))
    primary.call("RPUSH", "texts", *elements)
    primary.call("RPUSH", "ids", *ids)
    primary.call("MSET", *(word for each, text in weights.items() for word in (b"w:" + each, text)))
    for arguments, source, key in [
        (["texts", "ALPHA"], elements, None),
        (["texts", "BY", "absent:*"], elements, None),
        (["ids"], ids, int),
        (["ids", "BY", "w:*", "ALPHA"], ids, lambda each: (each in weights, weights.get(each, b""))),
    ]:
        expected = sorted(source, key=key, reverse=direction == "DESC")
        assert primary.call("SORT", *arguments, direction) == expected
        for first in 0, 4321, 9995:
            assert primary.call("SORT", *arguments, direction, "LIMIT", first, 10) == expected[first : first + 10]


@pytest.mark.parametrize("count", [100, 3000])
def test_long_pushes_pops_and_copies_reach_a_replica(primary, start_replica, count):
    replica = start_replica(primary)
    draw = random.Random(count)
    lengths = [0, 1, 5, 31, 32, 33] * 10 + [223, 224, 1024, 1025]
    elements = [
        draw.choice([b"%d" % draw.randint(-(2**63), 2**40), draw.randbytes(draw.choice(lengths))]) for _ in range(count)
    ]
    primary.call("RPUSH", "list", *elements[count // 2 :])
    primary.call("LPUSH", "list", *reversed(elements[: count // 2]))
    assert primary.call("COPY", "list", "copy") == 1
    assert primary.call("RPOP", "list", count - 10) == elements[:9:-1]
    primary.call("EVAL", "return redis.call('LTRIM', KEYS[1], 7, -40)", 1, "copy")
    assert primary.call("LRANGE", "copy", 0, -1) == elements[7:-39]
    assert_same_data(primary, replica)


@pytest.mark.parametrize("count", [20, 2000])
@pytest.mark.parametrize("repeated", [0, 1])
def test_a_new_hash_takes_the_last_value_of_each_field(primary, start_replica, count, repeated):
    replica = start_replica(primary)
    fields = [(b"%d" % (i % (count - repeated)), b"v%d" % i * (i % 50)) for i in range(count)]
    assert primary.call("HSET", "hash", *(word for pair in fields for word in pair)) == count - repeated
    assert primary.call("HLEN", "hash") == count - repeated
    assert pairs(primary.call("HGETALL", "hash")) == dict(fields)
    assert_same_data(primary, replica)

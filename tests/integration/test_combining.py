"""Unions, intersections and differences, around each size at which they are computed or stored in another way."""

import itertools
import random

import pytest

SIZES = [1, 6, 7, 40, 128, 129, 512, 513, 2500]
SPELLINGS = {
    "integers": lambda number: b"%d" % ((number - 900) * 7 ** (number % 18)),
    "mixed": lambda number: [b"%d", b"0%d", b"name:%d", b"%0130d", b"%0300d"][number % 5] % number,
    # Names that only their length tells apart, and that differ in several distant places.
    "alike": lambda number: (
        b"\0" * number if number < 90 else b"........".join(b"%c" % bit for bit in b"%s" % bin(number).encode())
    ),
}


def in_any_order(reply):
    return sorted(reply) if isinstance(reply, list) else reply


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_results_are_those_of_redis(start, start_oracle, spelling):
    oracle, node, chance = start_oracle(), start(), random.Random(1)

    def check(*command, arrange=lambda reply: reply):
        assert arrange(node.call(*command)) == arrange(oracle.call(*command)), command[:6]

    names = {}
    for size, copy in itertools.product(SIZES, "ab"):
        names[size] = [SPELLINGS[spelling](number) for number in chance.sample(range(2 * size), size)]
        scores = [chance.choice([0, 1, -1.5, "inf", "-inf", chance.randrange(-999, 999) / 8]) for _ in range(size)]
        check("SADD", f"s{copy}{size}", *names[size])
        check("ZADD", f"z{copy}{size}", *itertools.chain(*zip(scores, names[size], strict=True)))

    pairs = [(size, size) for size in SIZES] + chance.sample(list(itertools.permutations(SIZES, 2)), 20)
    for first, second in pairs:
        sets, sorted_sets = [f"sa{first}", f"sb{second}"], [f"za{first}", chance.choice("zs") + f"b{second}"]
        for operation in "INTER", "UNION", "DIFF":
            third = chance.choice([[], [f"sa{chance.choice(SIZES)}"]])
            check(f"S{operation}STORE", "result", *sets, *third)
            check("SMEMBERS", "result", arrange=in_any_order)
            check("SINTERCARD", 2, "result", sets[0])
            check("SREM", "result", *names[second])
            weights = [] if operation == "DIFF" else ["WEIGHTS", chance.choice([0, 1, -2]), 1]
            check(f"Z{operation}STORE", "result", 2, *sorted_sets, *weights)
            check("ZREM", "result", *names[second][:20])
            check("ZADD", "result", 0.5, "added")
            check("ZRANGE", "result", 0, -1)
        check("SINTER", *sets, arrange=in_any_order)
        check("SINTERCARD", 2, *sets, "LIMIT", chance.randrange(1, first + 1))
        check("SMISMEMBER", sets[0], *names[second], *names[second][:3])
        check("ZMSCORE", sorted_sets[0], *names[second])


def test_a_result_may_replace_its_source_and_reaches_a_replica(start, start_replica):
    primary = start()
    replica = start_replica(primary)
    for size in 3, 3000:
        names = [b"%040d" % number for number in range(size)]
        primary.call("SADD", "key", *names)
        assert primary.call("SUNIONSTORE", "key", "key", "key") == size
        assert primary.call("ZUNIONSTORE", "key", 2, "key", "key") == size
        assert primary.call("ZRANGESTORE", "key", "key", 1, -1) == size - 1
        assert primary.call("WAIT", 1, 0) == 1
        for node in primary, replica:
            assert node.call("ZRANGE", "key", 2, 2, "BYSCORE") == names[1:]
        primary.call("DEL", "key")

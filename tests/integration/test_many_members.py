"""Commands on many members at once, around each size at which they are computed or stored in another way."""

import collections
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


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_many_members_for_a_new_key_may_repeat(start, start_oracle, spelling):
    oracle, node, chance = start_oracle(), start(), random.Random(2)
    for size in SIZES:
        names = [SPELLINGS[spelling](chance.randrange(2 * size)) for _ in range(size)]
        points = [(chance.uniform(-9, 9), chance.uniform(-9, 9), name) for name in names]
        commands = [
            ("FLUSHALL",),
            ("SADD", "set", *names),
            ("SMISMEMBER", "set", *names[:5], 7),
            ("ZADD", "sorted", *itertools.chain(*((chance.randrange(9), name) for name in names))),
            ("GEOADD", "map", *itertools.chain(*points)),
            *(("ZRANGE", key, 0, -1, "WITHSCORES") for key in ["sorted", "map"]),
            ("ZREMRANGEBYRANK", "sorted", size // 4, size // 2),
            ("ZMSCORE", "sorted", *names),
        ]
        assert node.pipeline(commands) == oracle.pipeline(commands), size


@pytest.mark.parametrize(
    "numbers",
    [range(100, 400), range(-200, 300), range(-600, -200), range(2**63 - 90, 2**63), range(32700, 33100)],
    ids=str,
)
def test_a_small_set_finds_its_integers_whatever_their_widths(start, numbers):
    node, chance = start(), random.Random(3)
    members = set(chance.sample(numbers, 60))  # few enough to stay small with text among them
    node.call("SADD", "set", *members)
    for text in None, "ab", "a":  # as wide as an integer may be
        if text:
            node.call("SADD", "set", text)
        for number in chance.sample(numbers, 20):
            assert node.call("SREM" if number in members else "SADD", "set", number) == 1
            members ^= {number}
        assert node.pipeline(("SISMEMBER", "set", each) for each in numbers) == [each in members for each in numbers]
        assert node.call("SISMEMBER", "set", int.from_bytes(b"ab", "little")) == 0
        assert [int(each) for each in node.call("SMEMBERS", "set") if not each.isalpha()] == sorted(members)
        assert set(node.call("SRANDMEMBER", "set", -4000)) == set(node.call("SMEMBERS", "set"))


@pytest.mark.parametrize("spelling", ["integers", "mixed"])
def test_popping_many_removes_just_those(start, start_replica, spelling):
    primary = start()
    replica = start_replica(primary)
    for size, popped in [(3, 2), (40, 9), (500, 499), (2500, 100), (2500, 400), (2500, 2490)]:
        names = set(map(SPELLINGS[spelling], range(size)))
        primary.pipeline([("DEL", "set"), ("SADD", "set", *names)])
        taken = primary.call("SPOP", "set", popped)
        assert len(names & set(taken)) == len(taken) == popped
        assert primary.call("WAIT", 1, 0) == 1
        for node in primary, replica:
            assert sorted(node.call("SMEMBERS", "set")) == sorted(names - set(taken))
            assert node.call("SMISMEMBER", "set", *names) == [name not in taken for name in names]


def test_popping_many_favours_no_member(start):
    node = start()
    replies = node.pipeline([("SADD", "set", *range(10)), ("SPOP", "set", 3)] * 3000)
    counts = collections.Counter(itertools.chain(*replies[1::2]))
    assert len(counts) == 10
    assert all(720 < count < 1080 for count in counts.values())  # seven standard deviations

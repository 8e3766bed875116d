"""Random tracking options, reads and writes give the same replies and invalidations as in Redis."""

import pytest

from differential.grammar import Generator
from differential.test_against_redis import SEEDS
from differential.variation import typed, unordered
from nodes import ORACLE
from resp import Error, Push, drain, pairs

# NOLOOP is only with BCAST, and there is no SWAPDB: in those Lapse tells more than Redis does.
READER = [
    "CLIENT TRACKING ON [OPTIN | OPTOUT] [OPTIN | PREFIX key | REDIRECT not_positive]",
    "CLIENT TRACKING ON BCAST [PREFIX key] [PREFIX key] [NOLOOP]",
    "CLIENT TRACKING OFF ; FLUSHALL",  # or else Redis remembers what was read
    "CLIENT (CACHING YES | CACHING NO | GETREDIR | TRACKINGINFO)",
    "CLIENT CACHING (YES | NO) ; GET key",
    *["(GET | STRLEN | TYPE) key", "(MGET | EXISTS | TOUCH) key..."] * 2,
    "SET key value",
]
WRITER = ["SET key value [EX seconds]", "DEL key", "INCR key", "PERSIST key", "RENAME key key", "MSET key value"]


def outcome(actor, reader, commands):
    """The replies, with the keys of all invalidations apart, since those may be grouped in any way."""
    for command in commands:
        actor.send(*command)
    received = drain(actor) + drain(reader)
    replies = [reply for reply in received if not isinstance(reply, Push)]
    if isinstance(replies[0], Error) and "overlaps" in replies[0]:
        replies = [Error("overlaps")]  # with any of several
    if [word.upper() for word in commands[0][1:]] == [b"TRACKINGINFO"]:
        replies = [[unordered(part) if isinstance(part, list) else part for part in pairs(replies[0]).values()]]
    told = {key for push in received if isinstance(push, Push) and isinstance(push[1], list) for key in push[1]}
    return typed(replies), told


@pytest.mark.parametrize("seed", SEEDS)
def test_same_invalidations(start, seed):
    sides = [(node.connect(3), node.connect(3)) for node in [start(binary=[ORACLE], save=""), start()]]
    generator = Generator(f"tracking {seed}")
    for _ in range(2000):
        is_writer = generator.chance.random() < 0.4
        commands = generator.commands(generator.chance.choice(WRITER if is_writer else READER))
        expected, actual = (outcome(side[is_writer], side[0], commands) for side in sides)
        assert actual == expected, commands

"""Clients that really block: both servers must wake the same ones, with the same replies and events."""

import select

import pytest

from differential.families import END
from differential.grammar import Generator
from differential.test_against_redis import OPTIONS, SEEDS
from differential.variation import typed
from nodes import wait_until
from resp import drain

WAITERS, STEPS = 6, 400
KEY = "(1 | 2 | 3)"
WAITS = [
    f"(BLPOP | BRPOP | BZPOPMIN | BZPOPMAX) {KEY}... 0 !",
    f"BLMOVE {KEY} {KEY} {END} {END} 0 !",
    f"BRPOPLPUSH {KEY} {KEY} 0 !",
    f"BLMPOP 0 2 {KEY} {KEY} {END} [COUNT 2] !",
    f"BZMPOP 0 2 {KEY} {KEY} (MIN | MAX) [COUNT 2] !",
]
CHANGE = f"""(RPUSH {KEY} list_item... | LPUSH {KEY} list_item | ZADD {KEY} small list_item | SET {KEY} 1 | DEL {KEY}...
    | RENAME {KEY} {KEY} | COPY {KEY} {KEY} DB 0 REPLACE | MOVE {KEY} 0 | SELECT (0 | 0 | 1) | FLUSHALL
    | DEL 3 ; ZUNIONSTORE 3 1 {KEY})"""
CHANGES = [f"{CHANGE} !", f"MULTI ; {CHANGE} ; {CHANGE} ; {CHANGE} ; EXEC"]


class Side:
    def __init__(self, node, protocol):
        self.node, self.writer = node, node.connect(protocol)
        self.waiters = [node.connect(protocol) for _ in range(WAITERS)]
        self.ids = [waiter.call("CLIENT", "ID") for waiter in self.waiters]
        self.listener = node.subscribe("__keyspace*")
        self.unanswered = set()

    def is_blocked(self, number):
        return b" flags=b " in self.node.call("CLIENT", "LIST", "ID", self.ids[number])

    def wait(self, number, command):
        waiter = self.waiters[number]
        waiter.send(*command)
        wait_until(lambda: self.is_blocked(number) or select.select([waiter.socket], [], [], 0)[0])
        self.unanswered.add(number)

    def outcome(self):
        answered = sorted(number for number in self.unanswered if not self.is_blocked(number))
        self.unanswered.difference_update(answered)
        return [[number, self.waiters[number].read()] for number in answered] + drain(self.listener)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("protocol", [2, 3])
def test_same_clients_are_woken(start, start_oracle, protocol, seed):
    oracle = start_oracle(**OPTIONS)
    expected, actual = sides = [Side(node, protocol) for node in (oracle, start(**OPTIONS))]
    generator = Generator(f"waiters {protocol} {seed}")
    for _ in range(STEPS):
        number = generator.chance.randrange(2 * WAITERS)
        is_wait = number < WAITERS and number not in expected.unanswered
        commands = generator.commands(generator.chance.choice(WAITS if is_wait else CHANGES))
        print(number if is_wait else "writer", commands)
        if is_wait:
            for side in sides:
                side.wait(number, commands[0])
        else:
            assert actual.writer.pipeline(commands) == expected.writer.pipeline(commands)
        due, got = expected.outcome(), actual.outcome()
        assert typed(got) == typed(due), f"expected {due}\nbut got {got}"

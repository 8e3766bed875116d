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

# Redis also wakes waiters in vain. That reorders them on their other keys, shows them another key's wrong type, and
# announces misses. So a group's consumers wait for one key each, and a reader of two for those of no other type.
STREAM_WAITS = [
    f"XREAD [COUNT 1] BLOCK 0 STREAMS ({KEY} (dollar | id) | 1 2 dollar dollar) !",
    *[f"XREADGROUP GROUP G consumer [COUNT 1] [NOACK] BLOCK 0 STREAMS {KEY} undelivered !"] * 2,
]
STREAM_CHANGE = f"""(XADD {KEY} next_id F 1 | XADD {KEY} [MAXLEN 0] next_id F 2 | XGROUP CREATE {KEY} G 0 MKSTREAM
    | XGROUP CREATE {KEY} G dollar MKSTREAM | (DEL {KEY} | XGROUP DESTROY {KEY} G | RENAME (1 | 2) {KEY} | SET 3 1))"""
LINES = {
    "pops": (WAITS, CHANGES),
    "streams": (STREAM_WAITS, [f"{STREAM_CHANGE} !", f"MULTI ; {STREAM_CHANGE} ; {STREAM_CHANGE} ; EXEC"]),
}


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
@pytest.mark.parametrize("name", LINES)
def test_same_clients_are_woken(start, start_oracle, name, protocol, seed):
    waits, changes = LINES[name]
    options = OPTIONS | ({"notify_keyspace_events": "KEAn"} if name == "streams" else {})
    oracle = start_oracle(**options)
    expected, actual = sides = [Side(node, protocol) for node in (oracle, start(**options))]
    generator = Generator(f"waiters {protocol} {seed}")
    for _ in range(STEPS):
        number = generator.chance.randrange(2 * WAITERS)
        is_wait = number < WAITERS and number not in expected.unanswered
        commands = generator.commands(generator.chance.choice(waits if is_wait else changes))
        print(number if is_wait else "writer", commands)
        if is_wait:
            for side in sides:
                side.wait(number, commands[0])
        else:
            assert actual.writer.pipeline(commands) == expected.writer.pipeline(commands)
        due, got = expected.outcome(), actual.outcome()
        assert typed(got) == typed(due), f"expected {due}\nbut got {got}"

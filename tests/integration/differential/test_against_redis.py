"""The runs. $SEEDS picks them, as in SEEDS=7 or SEEDS=1-100, and $ORACLE names another redis-server."""

import collections
import os
import re

import pytest

from compressible import COMPRESSING, RecordGenerator, compressed_count, train
from data import contents
from differential.families import FAMILIES, UNLIKE_7_0
from differential.grammar import Generator
from differential.variation import (
    is_about_a_read,
    settle,
    settle_contents,
    settle_events,
    settle_subscriber_replies,
    typed,
    unordered,
)
from nodes import ORACLE
from resp import drain

SEED_BOUNDS = os.environ.get("SEEDS", "1").split("-")
SEEDS = range(int(SEED_BOUNDS[0]), int(SEED_BOUNDS[-1]) + 1)
ROUNDS, LINES_PER_ROUND, REPLICA_LINES_PER_ROUND = 25, 60, 8
COMPRESSED_ROUNDS = 6
# On a busy machine any command can be slow, so the slow log is off.
OPTIONS = {"notify_keyspace_events": "KEAnm", "slowlog_log_slower_than": -1}
# Only the count of entries ends a stream's node, since the servers pack them into different sizes.
OPTIONS |= {"stream_node_max_entries": 3, "stream_node_max_bytes": 0}


class Client:
    """A connection that remembers what it has queued, to know what each reply inside EXEC's answers."""

    def __init__(self, node, protocol):
        self.connection = node.connect(protocol)
        self.queued = []

    def run(self, command):
        reply, name = self.connection.call(*command), command[0].upper()
        if reply == "QUEUED":
            self.queued.append(command)
            return reply
        if name == b"MULTI" and reply == "OK":
            self.queued = []
        if name == b"EXEC" and isinstance(reply, list) and len(reply) == len(self.queued):
            return type(reply)(map(settle, reply, self.queued))
        return settle(reply, command)


class Side:
    """A node, and the connections that drive and observe it."""

    def __init__(self, node, protocol):
        self.node = node
        self.clients = {name: Client(node, protocol) for name in ["first", "second", "reader"]}
        self.subscriber = node.connect(protocol)
        self.listener = node.connect(protocol)
        self.listener.call("PSUBSCRIBE", "__key*__:*")

    def run(self, actor, commands):
        replies = [self.reply_to(actor, command) for command in commands]
        events = settle_events(self.events(), commands)
        return {"replies": replies, "events": events, "messages": unordered(drain(self.subscriber))}

    def reply_to(self, actor, command):
        if actor != "subscriber":
            return self.clients[actor].run(command)
        self.subscriber.send(*command)
        return settle_subscriber_replies(drain(self.subscriber), command)

    def events(self):
        return [event[2:] for event in drain(self.listener)]

    def contents(self):
        return settle_contents(contents(self.node))


def with_those_drawn_in(family):
    return [family, *(each for name in family.with_families for each in with_those_drawn_in(FAMILIES[name]))]


def judged_by(oracle_name, families):
    return [family for family in families if family.oracle in ("redis-7", oracle_name)]


def comparable(lines, oracle_name):
    unlike = UNLIKE_7_0 if oracle_name == "redis-7" else []
    return [syntax for syntax in lines if not any(part in syntax for part in unlike)]


def lines_of(family, oracle_name):
    """(actor, syntax) for each line. No actor means either ordinary client."""
    own = comparable(family.creates + family.writes + family.reads, oracle_name)
    return [(None, syntax) for syntax in own] + [("subscriber", syntax) for syntax in family.subscriber]


def shorten(value):
    text = re.sub(r"(.)\1{19,}", lambda run: f"<{len(run[0])} times {run[1]}>", repr(value))
    return text if len(text) < 1000 else text[:1000] + "..."


class Comparison:
    def __init__(self, oracle, primary, replica, seed):
        self.oracle, self.primary, self.replica = oracle, primary, replica
        self.seed = seed
        self.history = collections.deque(maxlen=25)
        self.events_due_on_replica = []

    def story(self):
        lines = (f"  {actor}> {shorten(command)}" for actor, command in self.history)
        return "\n".join([f"With SEEDS={self.seed}, after", *lines])

    def expect(self, what, expected, actual):
        if typed(expected) == typed(actual):
            return
        same = 0
        while typed(expected[same : same + 1]) == typed(actual[same : same + 1]):
            same += 1
        difference = f"  expected {shorten(expected[same:][:8])}\n  but got  {shorten(actual[same:][:8])}"
        pytest.fail(f"{self.story()}\nLapse differs in {what}, from item {same} on:\n{difference}", pytrace=False)

    def run(self, side, actor, commands):
        self.history += [(actor, command) for command in commands]
        try:
            expected, actual = self.oracle.run(actor, commands), side.run(actor, commands)
        except OSError as error:
            error.add_note(self.story())
            raise
        for what in expected:
            self.expect(f"the {what}", expected[what], actual[what])
        if side is self.primary:
            self.events_due_on_replica += [event for event in actual["events"] if not is_about_a_read(event)]

    def check_data(self):
        """A replica announces what its primary did, where Redis's announces how it was told."""
        self.replica.node.catch_up(self.primary.node)
        self.expect("the replica's events", self.events_due_on_replica, self.replica.events())
        self.events_due_on_replica = []
        expected = self.oracle.contents()
        self.expect("the primary's data", expected, self.primary.contents())
        self.expect("the replica's data", expected, self.replica.contents())


def start_judge(start_oracle, name):
    """The family's oracle, and the name of the release that it has turned out to be."""
    assert ORACLE.exists(), f"there is no {ORACLE}: tests/run installs it"
    oracle_name = FAMILIES[name].oracle
    oracle = start_oracle(oracle_name, **OPTIONS)
    return oracle, "redis-7.4" if oracle_name == "redis-7" and not oracle.is_redis_7_0 else oracle_name


def compare(comparison, name, oracle_name, generator, rounds):
    chance = generator.chance
    families = judged_by(oracle_name, with_those_drawn_in(FAMILIES[name]))
    lines = [line for family in families for line in lines_of(family, oracle_name)]
    creating = [(None, syntax) for family in judged_by(oracle_name, FAMILIES.values()) for syntax in family.creates]
    reads = [syntax for family in families for syntax in comparable(family.reads, oracle_name)]
    for _ in range(rounds):
        for _ in range(LINES_PER_ROUND):
            actor, syntax = chance.choice(creating if chance.random() < 0.2 else lines)
            actor = actor or chance.choice(["first", "first", "first", "second"])
            comparison.run(comparison.primary, actor, generator.commands(syntax))
        comparison.check_data()
        for syntax in chance.choices(reads, k=REPLICA_LINES_PER_ROUND) if reads else []:
            comparison.run(comparison.replica, "reader", generator.commands(syntax))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("name", FAMILIES)
def test_same_replies_events_and_data(start, start_replica, start_oracle, name, protocol, seed):
    oracle, oracle_name = start_judge(start_oracle, name)
    primary = start(**OPTIONS)
    replica = start_replica(primary, **OPTIONS)
    comparison = Comparison(*(Side(node, protocol) for node in [oracle, primary, replica]), seed)
    compare(comparison, name, oracle_name, Generator(f"{name} {protocol} {seed}"), ROUNDS)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_same_with_compression(start, start_replica, start_oracle, name, seed):
    """Each round starts with compressed strings or fields under most keys, so that every family meets them."""
    oracle, oracle_name = start_judge(start_oracle, name)
    primary = start(**OPTIONS, **COMPRESSING)
    replica = start_replica(primary, **OPTIONS, **COMPRESSING)
    train(primary)
    replica.catch_up(primary)
    protocol = 2 + (seed + len(name)) % 2
    comparison = Comparison(*(Side(node, protocol) for node in [oracle, primary, replica]), seed)
    generator, most_held = RecordGenerator(f"{name} {seed}"), 0
    for number in range(COMPRESSED_ROUNDS):
        comparison.run(comparison.primary, "reader", generator.commands("MSET" + " key record" * 12 + " !"))
        for _ in range(6 if number % 2 else 0):
            line = "DEL key ; HSET same" + " field record" * generator.chance.choice([3, 30]) + " !"
            comparison.run(comparison.primary, "reader", generator.commands(line))
        most_held = max(most_held, compressed_count(primary))
        compare(comparison, name, oracle_name, generator, rounds=1)
    assert most_held > 0
